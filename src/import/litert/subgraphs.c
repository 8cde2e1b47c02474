/* Reading a subgraph's operators, and following them to the subgraphs that they call. */
#include "formats/litert_fields.h"
#include "import/litert/model.h"

static kr_slots read_slots(const kr_flow_graph *graph, kr_flat_table table, int field,
                           bool may_omit)
{
    kr_arena *arena = &table.file->ctx->arena;
    kr_flat_vector indices = kr_flat_numbers(table, field, KR_I32);
    kr_slots slots = {0};
    for (int i = 0; i < indices.count; i++) {
        int64_t index = kr_flat_int_at(indices, i);
        if (index >= graph->tensors.count || index < (may_omit ? KR_OMITTED : 0))
            kr_flat_refuse(table.file,
                           kr_format(arena, "it refers to tensor %lld of a subgraph that has %d",
                                     (long long)index, graph->tensors.count));
        KR_PUSH(arena, slots, (int)index);
    }
    return slots;
}

static void read_code(const kr_lite_model *model, kr_flat_table table, kr_lite_operator *op)
{
    kr_flat_table entry = kr_flat_table_at(model->codes, kr_flat_int(table, OP_CODE, KR_U32, 0));
    int64_t code = kr_max64(kr_flat_int(entry, CODE_SHORT, KR_I8, 0),
                            kr_flat_int(entry, CODE_FULL, KR_I32, 0));
    if (code < 0 || code >= KR_TFL_CODE_COUNT || !kr_tfl_operators[code].name) {
        op->code = -1;
        op->name = kr_format(&model->flow.ctx->arena, "operator %lld", (long long)code);
        return;
    }
    op->code = (int)code;
    op->name = code == KR_TFL_CODE_CUSTOM ? kr_flat_string(entry, CODE_CUSTOM)
                                          : kr_tfl_operators[code].name;
}

/* As in LiteRT, the options of another operator count as none. */
static kr_flat_table options_of(kr_flat_table table, int code)
{
    int tag = code < 0 ? 0 : kr_tfl_operators[code].options_tag;
    bool is_second = tag > KR_TFL_SECOND_UNION;
    int64_t given =
        kr_flat_int(table, is_second ? OP_SECOND_OPTIONS_TAG : OP_OPTIONS_TAG, KR_U8, 0);
    if (!tag || given != tag % KR_TFL_SECOND_UNION)
        return (kr_flat_table){table.file};
    return kr_flat_child(table, is_second ? OP_SECOND_OPTIONS : OP_OPTIONS);
}

/* A bit for each field of the options that holds the index of a subgraph. */
static unsigned subgraph_fields(int code)
{
    switch (code) {
    case KR_TFL_CODE_IF:
    case KR_TFL_CODE_WHILE: return 1 << 0 | 1 << 1;
    case KR_TFL_CODE_CALL_ONCE: return 1 << 0;
    case KR_TFL_CODE_STABLEHLO_COMPOSITE: return 1 << 1;
    case KR_TFL_CODE_STABLEHLO_REDUCE_WINDOW: return 1 << 5;
    case KR_TFL_CODE_STABLEHLO_SCATTER: return 1 << 6;
    default: return 0;
    }
}

static void add_callee(kr_lite_model *model, kr_lite_operator *op, int64_t index, int depth)
{
    kr_lite_subgraph *callee = kr_lite_read_subgraph(model, index, depth + 1);
    callee->is_initializer |= op->code == KR_TFL_CODE_CALL_ONCE;
    KR_PUSH(&model->flow.ctx->arena, op->callees, callee);
}

static kr_lite_operator read_operator(kr_lite_model *model, const kr_flow_graph *graph,
                                      kr_flat_table table, int depth)
{
    kr_lite_operator op = {0};
    read_code(model, table, &op);
    op.inputs = read_slots(graph, table, OP_INPUTS, true);
    op.outputs = read_slots(graph, table, OP_OUTPUTS, true);
    op.options = options_of(table, op.code);
    op.custom_options = kr_flat_numbers(table, OP_CUSTOM_OPTIONS, KR_U8);
    for (int field = 0; subgraph_fields(op.code) >> field; field++)
        if (subgraph_fields(op.code) >> field & 1)
            add_callee(model, &op, kr_flat_int(op.options, field, KR_I32, 0), depth);
    if (op.code == KR_TFL_CODE_STABLEHLO_CASE) {
        kr_flat_vector branches = kr_flat_numbers(op.options, 0, KR_I32);
        for (int i = 0; i < branches.count; i++)
            add_callee(model, &op, kr_flat_int_at(branches, i), depth);
    }
    return op;
}

static void mark(bool *flags, kr_slots slots)
{
    for (int i = 0; i < slots.count; i++)
        if (slots.items[i] != KR_OMITTED)
            flags[slots.items[i]] = true;
}

/* Bytes do not tell: a weight without elements has none, and onnx2tf gives some to results. */
static void settle_weights(kr_context *ctx, kr_lite_subgraph *graph)
{
    bool *is_written = KR_NEW(&ctx->arena, bool, graph->flow.tensors.count);
    mark(is_written, graph->flow.parameters);
    for (int i = 0; i < graph->operators.count; i++)
        mark(is_written, graph->operators.items[i].outputs);
    for (int slot = 0; slot < graph->flow.tensors.count; slot++) {
        kr_flow_tensor *tensor = &graph->flow.tensors.items[slot];
        kr_lite_tensor *declared = kr_lite_declaration(&graph->flow, slot);
        declared->is_variable &= !is_written[slot] && !tensor->spec.refusal;
        if (is_written[slot]) {
            tensor->constant = NULL;
        } else if (!tensor->spec.refusal && kr_shape_is_empty(declared->shape)) {
            kr_shape_check(&(kr_dims){ctx}, declared->shape);
            tensor->constant =
                kr_constant_view(&ctx->arena, tensor->spec.dtype, declared->shape, "", NULL);
        }
    }
}

kr_lite_subgraph *kr_lite_read_subgraph(kr_lite_model *model, int64_t index, int depth)
{
    kr_context *ctx = model->flow.ctx;
    kr_flat_table table = kr_flat_table_at(model->subgraph_tables, index);
    kr_lite_subgraph *graph = model->subgraphs[index];
    if (graph && !graph->is_read)
        kr_flat_refuse(&model->file, "a subgraph calls itself");
    if (graph)
        return graph;
    if (depth > KR_MAX_SCOPE_DEPTH)
        kr_fail(ctx, KR_UNSUPPORTED, "subgraphs are nested more than %d deep", KR_MAX_SCOPE_DEPTH);

    graph = model->subgraphs[index] = KR_NEW(&ctx->arena, kr_lite_subgraph, 1);
    KR_PUSH(&ctx->arena, model->flow.graphs, &graph->flow);
    kr_lite_read_tensors(model, &graph->flow, kr_flat_tables(table, GRAPH_TENSORS));
    graph->flow.parameters = read_slots(&graph->flow, table, GRAPH_INPUTS, false);
    graph->flow.results = read_slots(&graph->flow, table, GRAPH_OUTPUTS, false);
    kr_flat_vector operators = kr_flat_tables(table, GRAPH_OPERATORS);
    for (int i = 0; i < operators.count; i++) {
        kr_lite_operator op =
            read_operator(model, &graph->flow, kr_flat_table_at(operators, i), depth);
        KR_PUSH(&ctx->arena, graph->operators, op);
    }
    settle_weights(ctx, graph);
    graph->is_read = true;
    return graph;
}
