#include "import/trace/record.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/slabs.h"

enum { MAX_LIST_DEPTH = 4 };

struct kr_allocation {
    struct kr_allocation *next;
    alignas(max_align_t) char payload[];
};

static void *allocate(kr_context *ctx, size_t size)
{
    void *memory = kr_allocate_pages(size);
    if (!memory)
        kr_fail(ctx, KR_OUT_OF_MEMORY, "there is no memory for %zu more bytes", size);
    return memory;
}

void *kr_record_reserve(kr_context *ctx, kr_record *record, size_t size)
{
    struct kr_allocation *allocation = allocate(ctx, sizeof *allocation + size);
    allocation->next = record->allocations;
    record->allocations = allocation;
    return allocation->payload;
}

void *kr_record_alloc(kr_context *ctx, kr_record *record, int64_t count, size_t item_size)
{
    size_t size = (size_t)kr_checked_mul(ctx, count, (int64_t)item_size);
    return memset(kr_record_reserve(ctx, record, size), 0, size);
}

const char *kr_record_string(kr_context *ctx, kr_record *record, const char *string)
{
    size_t size = strlen(string) + 1;
    return memcpy(kr_record_alloc(ctx, record, (int64_t)size, 1), string, size);
}

kr_record *kr_record_new(kr_context *ctx, kr_trace *trace, const kr_location *location)
{
    kr_record *record = allocate(ctx, sizeof *record);
    *record = (kr_record){.holders = 1, .older = trace->newest};
    trace->newest = record;
    if (location && location->file)
        record->location =
            (kr_location){kr_record_string(ctx, record, location->file), location->line,
                          kr_record_string(ctx, record, location->text ? location->text : "")};
    return record;
}

static kr_record *held_by(kr_argument argument)
{
    if (argument.kind == KR_ARGUMENT_TENSOR)
        return argument.as.tensor->record;
    return argument.kind == KR_ARGUMENT_FUNCTION ? argument.as.function->record : NULL;
}

static bool is_missing(kr_argument argument)
{
    switch (argument.kind) {
    case KR_ARGUMENT_WORD: return !argument.as.word;
    case KR_ARGUMENT_TENSOR: return !argument.as.tensor;
    case KR_ARGUMENT_FUNCTION: return !argument.as.function;
    case KR_ARGUMENT_LIST: return argument.count < 0 || (argument.count && !argument.as.items);
    default: return (unsigned)argument.kind > KR_ARGUMENT_LIST;
    }
}

/* What is not yet copied stays KR_ARGUMENT_NONE, so a failure leaves the counts right. */
static void copy_argument(kr_context *ctx, kr_record *record, kr_argument *to, kr_argument from,
                          int depth)
{
    if (is_missing(from))
        kr_fail(ctx, KR_BAD_USAGE, "an argument is NULL, or of no known kind");
    if (depth > MAX_LIST_DEPTH)
        kr_fail(ctx, KR_BAD_USAGE, "an argument has lists more than %d deep", MAX_LIST_DEPTH);
    if (from.kind == KR_ARGUMENT_LIST) {
        kr_argument *items = kr_record_alloc(ctx, record, from.count, sizeof *items);
        *to = kr_list_of(from.count, items);
        for (int i = 0; i < from.count; i++)
            copy_argument(ctx, record, &items[i], from.as.items[i], depth + 1);
        return;
    }
    if (from.kind == KR_ARGUMENT_WORD)
        from.as.word = kr_record_string(ctx, record, from.as.word);
    if (held_by(from))
        held_by(from)->holders++;
    *to = (kr_argument){from.kind, 0, from.as};
}

void kr_record_arguments(kr_context *ctx, kr_record *record, kr_argument list)
{
    copy_argument(ctx, record, &record->arguments, list, 0);
}

void kr_record_types(kr_context *ctx, kr_record *record, kr_values values)
{
    record->results = kr_record_alloc(ctx, record, values.count, sizeof(kr_tensor));
    record->result_count = values.count;
    for (int i = 0; i < values.count; i++) {
        kr_shape shape = values.items[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (!kr_is_static(shape.dims[axis]))
                shape.dims[axis] = KR_UNKNOWN_SIZE;
        record->results[i] = (kr_tensor){record, values.items[i]->dtype, shape};
    }
}

void kr_store_elements(kr_context *ctx, kr_tensor *tensor, const kr_constant *elements)
{
    void *bytes = kr_record_reserve(ctx, tensor->record, (size_t)kr_constant_size(elements));
    kr_constant_read(ctx, elements, bytes);
    tensor->shape = elements->shape;
    tensor->elements = bytes;
}

static void let_go(kr_record *record, kr_record **doomed)
{
    if (--record->holders)
        return;
    record->doomed = *doomed;
    *doomed = record;
}

static void let_go_of_argument(kr_argument argument, kr_record **doomed)
{
    if (held_by(argument))
        let_go(held_by(argument), doomed);
    for (int i = 0; i < argument.count; i++)
        let_go_of_argument(argument.as.items[i], doomed);
}

/* Without recursion, since a chain of records may be longer than the stack is deep. */
static void free_all(kr_record *doomed)
{
    while (doomed) {
        kr_record *record = doomed;
        doomed = record->doomed;
        let_go_of_argument(record->arguments, &doomed);
        if (record->release)
            record->release(record->owner);
        for (struct kr_allocation *a = record->allocations, *next; a; a = next) {
            next = a->next;
            free(a);
        }
        free(record);
    }
}

void kr_forget_arguments(kr_records records)
{
    kr_record *doomed = NULL;
    for (int i = 0; i < records.count; i++) {
        kr_record *record = records.items[i];
        let_go_of_argument(record->arguments, &doomed);
        record->arguments = kr_list_of(0, NULL);
        record->op = NULL;
    }
    free_all(doomed);
}

void kr_record_release(kr_record *record)
{
    kr_record *doomed = NULL;
    let_go(record, &doomed);
    free_all(doomed);
}

void kr_collect_tensors(kr_arena *arena, kr_tensors *tensors, kr_argument argument)
{
    if (argument.kind == KR_ARGUMENT_TENSOR)
        KR_PUSH(arena, *tensors, argument.as.tensor);
    for (int i = 0; i < argument.count; i++)
        kr_collect_tensors(arena, tensors, argument.as.items[i]);
}

typedef struct visit {
    kr_record *record; /* NULL for the roots */
    kr_tensors operands;
    int next;
} visit;

static visit begin_visit(kr_arena *arena, kr_record *record, kr_argument arguments)
{
    visit v = {record};
    kr_collect_tensors(arena, &v.operands, arguments);
    return v;
}

kr_records kr_records_behind(kr_arena *arena, kr_argument roots,
                             bool (*is_given)(void *argument, const kr_tensor *tensor),
                             void *argument)
{
    kr_records order = {0};
    kr_table entered = {0};
    KR_LIST(visit) stack = {0};
    KR_PUSH(arena, stack, begin_visit(arena, NULL, roots));
    while (stack.count) {
        visit *top = &stack.items[stack.count - 1];
        if (top->next == top->operands.count) {
            if (top->record)
                KR_PUSH(arena, order, top->record);
            stack.count--;
            continue;
        }
        const kr_tensor *operand = top->operands.items[top->next++];
        kr_record *record = operand->record;
        if (is_given(argument, operand) || kr_pointer_map_get(&entered, record))
            continue;
        kr_pointer_map_set(arena, &entered, record, record);
        KR_PUSH(arena, stack, begin_visit(arena, record, record->arguments));
    }
    return order;
}
