/* A node's arguments. In the file each is an object of one member, whose key tells its kind. */
#include "import/pytorch/program.h"

/* What the values under a key are. A list's are told by their own keys, if they have any. */
static const struct {
    const char *key;
    kr_aten_kind kind;
    bool is_list;
} forms[] = {
    {"as_tensor", KR_ATEN_VALUE},
    {"as_int", KR_ATEN_INT},
    {"as_ints", KR_ATEN_INT, true},
    {"as_none", KR_ATEN_NONE},
    {"as_float", KR_ATEN_REAL},
    {"as_floats", KR_ATEN_REAL, true},
    {"as_bool", KR_ATEN_BOOL},
    {"as_bools", KR_ATEN_BOOL, true},
    {"as_string", KR_ATEN_TEXT},
    {"as_scalar_type", KR_ATEN_INT},
    {"as_complex", KR_ATEN_COMPLEX},
    {"as_graph", KR_ATEN_GRAPH},
    {"as_name", KR_ATEN_VALUE},
    {"as_tensors", KR_ATEN_VALUE, true},
    {"as_optional_tensors", KR_ATEN_OTHER, true},
    {"as_sym_ints", KR_ATEN_OTHER, true},
    {"as_sym_floats", KR_ATEN_OTHER, true},
    {"as_sym_bools", KR_ATEN_OTHER, true},
};

/* These hold another argument. */
static const kr_json *unwrapped(const kr_json *argument)
{
    const kr_json *member = kr_json_first(argument);
    bool wraps = kr_json_has_key(member, "as_sym_int") || kr_json_has_key(member, "as_sym_float") ||
                 kr_json_has_key(member, "as_sym_bool") ||
                 kr_json_has_key(member, "as_optional_tensor");
    return wraps ? member : argument;
}

const char *kr_argument_name(kr_arena *arena, const kr_json *argument)
{
    const kr_json *member = kr_json_first(unwrapped(argument));
    if (kr_json_has_key(member, "as_tensor"))
        member = kr_json_first(member);
    bool is_name = kr_json_has_key(member, "name") || kr_json_has_key(member, "as_name");
    return is_name ? kr_json_string(arena, member) : NULL;
}

typedef struct reading {
    kr_graph_reader *reader;
    kr_flow_node *node;
    kr_variables *variables;
} reading;

/* `holder` is the argument that has the value, or else the value itself. */
static kr_aten_argument read_item(const reading *r, kr_aten_kind kind, const kr_json *value,
                                  const kr_json *holder)
{
    kr_context *ctx = r->reader->program->ctx;
    kr_arena *arena = &ctx->arena;
    kr_aten_argument item = {.kind = kind};
    switch (kind) {
    case KR_ATEN_BOOL: item.integer = kr_json_is_true(value); break;
    case KR_ATEN_INT: item.integer = kr_json_int(ctx, value); break;
    case KR_ATEN_REAL: item.parts[0] = kr_json_real(ctx, value); break;
    case KR_ATEN_COMPLEX:
        item.parts[0] = kr_json_real(ctx, kr_json_member(value, "real"));
        item.parts[1] = kr_json_real(ctx, kr_json_member(value, "imag"));
        break;
    case KR_ATEN_TEXT: item.text = kr_json_string(arena, value); break;
    case KR_ATEN_GRAPH: {
        kr_flow_graph *graph = kr_read_subgraph(r->reader, kr_json_member(value, "graph"));
        KR_PUSH(arena, r->node->subgraphs, graph);
        item.graph = graph;
        break;
    }
    case KR_ATEN_VALUE: {
        kr_variable *variable = kr_find_variable(r->reader, holder);
        if (!variable)
            kr_fail(ctx, KR_INVALID_MODEL, "the archive is damaged: a tensor has no name");
        int slot = kr_read_variable(arena, r->reader->graph, variable);
        item.read = r->node->reads.count;
        KR_PUSH(arena, r->node->reads, slot);
        KR_PUSH(arena, *r->variables, variable);
        break;
    }
    default: break;
    }
    return item;
}

kr_aten_argument kr_read_argument(kr_graph_reader *reader, const kr_json *argument,
                                  kr_flow_node *node, kr_variables *variables)
{
    reading r = {reader, node, variables};
    const kr_json *value = kr_json_first(unwrapped(argument));
    int form = 0;
    while (form < KR_COUNT_OF(forms) && !kr_json_has_key(value, forms[form].key))
        form++;
    if (form == KR_COUNT_OF(forms))
        return (kr_aten_argument){.kind = KR_ATEN_OTHER};
    kr_aten_kind kind = forms[form].kind;
    if (!forms[form].is_list)
        return read_item(&r, kind, value, argument);

    kr_aten_argument *items =
        KR_NEW(reader->program->arena, kr_aten_argument, kr_json_count(value));
    kr_aten_argument list = {.kind = KR_ATEN_LIST, .items = items};
    KR_FOR_JSON (item, value)
        items[list.count++] = kind == KR_ATEN_OTHER
                                  ? kr_read_argument(reader, item, node, variables)
                                  : read_item(&r, kind, item, item);
    return list;
}
