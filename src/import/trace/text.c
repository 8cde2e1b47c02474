/* Records as text: for messages, and as the listing of a trace. */
#include <string.h>

#include "import/trace/record.h"

enum { MAX_TRACED_OPERANDS = 6 };

static const char *type_text(kr_arena *arena, const kr_tensor *tensor)
{
    return kr_format(arena, "%s%s", kr_dtype_name(tensor->dtype),
                     kr_open_shape_text(arena, tensor->shape));
}

/* A tensor that has an entry among `names` goes by that, and any other by its type. */
static void print_argument(kr_text *text, kr_argument x, const kr_table *names)
{
    switch (x.kind) {
    case KR_ARGUMENT_NONE: kr_text_append(text, "none"); break;
    case KR_ARGUMENT_TRUTH: kr_text_append(text, x.as.integer ? "true" : "false"); break;
    case KR_ARGUMENT_INTEGER: kr_text_append(text, "%lld", (long long)x.as.integer); break;
    case KR_ARGUMENT_REAL: {
        const char *digits = kr_format(text->arena, "%.7g", x.as.real);
        kr_text_append(text, "%s%s", digits, strpbrk(digits, ".en") ? "" : ".0");
        break;
    }
    case KR_ARGUMENT_WORD:
        kr_text_append(text, "\"%s\"", kr_printable(text->arena, x.as.word));
        break;
    case KR_ARGUMENT_TENSOR: {
        const char *name = kr_pointer_map_get(names, x.as.tensor);
        kr_text_append(text, "%s", name ? name : type_text(text->arena, x.as.tensor));
        break;
    }
    case KR_ARGUMENT_FUNCTION: {
        const char *path = x.as.function->model.path;
        kr_text_append(text, "%s", path ? kr_printable(text->arena, path) : "a function");
        break;
    }
    case KR_ARGUMENT_LIST:
        kr_text_append(text, "[");
        for (int i = 0; i < x.count; i++) {
            kr_text_append(text, "%s", i ? ", " : "");
            print_argument(text, x.as.items[i], names);
        }
        kr_text_append(text, "]");
    }
}

const char *kr_argument_text(kr_arena *arena, kr_argument argument)
{
    kr_text text = {arena};
    print_argument(&text, argument, &(kr_table){0});
    return kr_text_string(&text);
}

const char *kr_bounds_text(kr_arena *arena, kr_range sizes)
{
    if (sizes.low == sizes.high)
        return kr_format(arena, "%lld", (long long)sizes.low);
    return kr_format(arena, "from %lld to %lld", (long long)sizes.low, (long long)sizes.high);
}

/* Without the folders, which are no business of a written model's. */
const char *kr_record_name(kr_arena *arena, const kr_record *record)
{
    const char *file = record->location.file;
    if (!file)
        return record->op ? record->op->name : "tensor";
    const char *slash = strrchr(file, '/');
    return kr_format(arena, "%s:%d", slash ? slash + 1 : file, record->location.line);
}

static void print_location(kr_text *text, const char *lead, kr_location at)
{
    if (at.file)
        kr_text_append(text, "\n  %s %.250s:%d%s%.160s", lead, kr_printable(text->arena, at.file),
                       at.line, *at.text ? ": " : "", kr_printable(text->arena, at.text));
}

const char *kr_record_traceback(kr_arena *arena, const kr_record *record)
{
    kr_text text = {arena};
    print_location(&text, "at", record->location);
    for (int i = 0, traced = 0; i < record->arguments.count; i++) {
        kr_argument argument = record->arguments.as.items[i];
        kr_tensors operands = {0};
        kr_collect_tensors(arena, &operands, argument);
        for (int j = 0; j < operands.count && traced++ < MAX_TRACED_OPERANDS; j++)
            print_location(&text,
                           kr_format(arena, "%s`%s` is the %s from",
                                     argument.kind == KR_ARGUMENT_LIST ? "one of " : "",
                                     record->op->parameters[i].name,
                                     type_text(arena, operands.items[j])),
                           operands.items[j]->record->location);
    }
    return kr_text_string(&text);
}

static void print_record(kr_text *text, const kr_record *record, kr_table *names)
{
    kr_arena *arena = text->arena;
    for (int i = 0; i < record->result_count; i++) {
        const char *name = kr_format(arena, "t%zu", names->count);
        kr_pointer_map_set(arena, names, &record->results[i], (void *)name);
        kr_text_append(text, "%s%s: %s", i ? ", " : "", name,
                       type_text(arena, &record->results[i]));
    }
    kr_text_append(text, " = %s(", record->op ? record->op->name : "constant");
    for (int i = 0; record->op && i < record->arguments.count; i++) {
        const kr_op_parameter *parameter = &record->op->parameters[i];
        if (record->arguments.as.items[i].kind == KR_ARGUMENT_NONE)
            continue;
        kr_text_append(text, "%s", i ? ", " : "");
        if (parameter->fallback)
            kr_text_append(text, "%s=", parameter->name);
        print_argument(text, record->arguments.as.items[i], names);
    }
    kr_text_append(text, ")  # %s\n", kr_printable(arena, kr_record_name(arena, record)));
}

static bool never(void *argument, const kr_tensor *tensor)
{
    (void)argument, (void)tensor;
    return false;
}

kr_records kr_listed_records(kr_arena *arena, const kr_function *function)
{
    kr_argument both[] = {function->inputs, function->outputs};
    return kr_records_behind(arena, kr_list_of(2, both), never, NULL);
}

void kr_print_trace(kr_text *text, const kr_function *function)
{
    kr_table names = {0};
    kr_records order = kr_listed_records(text->arena, function);
    for (int i = 0; i < order.count; i++)
        print_record(text, order.items[i], &names);
    kr_text_append(text, "return ");
    print_argument(
        text, function->model.path ? kr_as_function_((kr_function *)function) : function->outputs,
        &names);
    kr_text_append(text, "\n");
}
