/* Graphs: the main function, and the regions of if and while. */
#include "ir/schedule.h"
#include "targets/stablehlo/emitter.h"

static kr_hlo_translation emit_if, emit_while;

static kr_hlo_translation *translation_of(kr_op op)
{
    switch (op) {
    case KR_OP_DIMS: return kr_hlo_emit_dims;
    case KR_OP_IOTA: return kr_hlo_emit_iota;
    case KR_OP_IF: return emit_if;
    case KR_OP_WHILE: return emit_while;
    case KR_OP_CAST: return kr_hlo_emit_cast;
    case KR_OP_BITCAST: return kr_hlo_emit_bitcast;
    case KR_OP_DIV: return kr_hlo_emit_divide;
    case KR_OP_POW: return kr_hlo_emit_power;
    case KR_OP_SELECT: return kr_hlo_emit_select;
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL: return kr_hlo_emit_compare;
    case KR_OP_REDUCE_SUM:
    case KR_OP_REDUCE_PROD:
    case KR_OP_REDUCE_MIN:
    case KR_OP_REDUCE_MAX: return kr_hlo_emit_reduce;
    case KR_OP_ARG_MIN:
    case KR_OP_ARG_MAX: return kr_hlo_emit_arg_reduce;
    case KR_OP_TOP_K: return kr_hlo_emit_top_k;
    case KR_OP_MATMUL: return kr_hlo_emit_matmul;
    case KR_OP_CONV:
    case KR_OP_CONV_TRANSPOSE: return kr_hlo_emit_conv;
    case KR_OP_MAX_POOL:
    case KR_OP_AVERAGE_POOL: return kr_hlo_emit_pool;
    case KR_OP_RESHAPE: return kr_hlo_emit_reshape;
    case KR_OP_TRANSPOSE: return kr_hlo_emit_transpose;
    case KR_OP_BROADCAST: return kr_hlo_emit_broadcast;
    case KR_OP_REVERSE: return kr_hlo_emit_reverse;
    case KR_OP_SLICE: return kr_hlo_emit_slice;
    case KR_OP_CONCAT: return kr_hlo_emit_concat;
    case KR_OP_PAD: return kr_hlo_emit_pad;
    case KR_OP_GATHER: return kr_hlo_emit_gather;
    case KR_OP_GATHER_ND: return kr_hlo_emit_gather_nd;
    case KR_OP_SCATTER_ND: return kr_hlo_emit_scatter_nd;
    default: return kr_ops[op].family == &kr_family_unary ? kr_hlo_emit_unary : kr_hlo_emit_binary;
    }
}

kr_hlo_value kr_hlo_value_of(kr_hlo_emitter *e, const kr_value *value)
{
    const kr_constant *c = kr_constant_of(value);
    return c ? kr_hlo_constant(e, c)
             : (kr_hlo_value){e->numbers[value->id], value->dtype, value->shape};
}

static kr_hlo_values values_of(kr_hlo_emitter *e, kr_values values)
{
    kr_hlo_values list = {values.count, KR_NEW(e->arena, kr_hlo_value, values.count)};
    for (int i = 0; i < list.count; i++)
        list.items[i] = kr_hlo_value_of(e, values.items[i]);
    return list;
}

static kr_hlo_value define(kr_hlo_emitter *e, const kr_value *value)
{
    kr_hlo_value defined = kr_hlo_new(e, value->dtype, value->shape);
    e->numbers[value->id] = defined.number;
    return defined;
}

/* The parameters have their numbers already. Returns the results. */
static kr_hlo_values emit_graph(kr_hlo_emitter *e, const kr_graph *graph)
{
    kr_sizes *outer = e->sizes;
    kr_sizes sizes = {&kr_hlo_size_arithmetic, e, e->module->dims, outer};
    e->sizes = &sizes;
    kr_nodes order = kr_schedule(e->arena, e->module, graph);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = e->node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (!kr_op_is(node->op, KR_PLUMBING))
            e->numbers[node->outputs->id] = translation_of(node->op)(e).number;
    }
    e->sizes = outer;
    e->node = graph->owner;
    return values_of(e, kr_graph_results(graph));
}

/* A region sees what is around it, so only the values that a loop carries are passed in. */
static void emit_region(kr_hlo_emitter *e, kr_hlo_operation *op, const kr_graph *graph)
{
    int carried = e->node->attrs.control.carried, first_argument = e->node->op == KR_OP_IF;
    kr_hlo_values parameters = {carried, KR_NEW(e->arena, kr_hlo_value, carried)};
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *parameter = graph->parameters.items[i];
        if (i < carried)
            parameters.items[i] = define(e, parameter);
        else
            e->numbers[parameter->id] = kr_hlo_input(e, first_argument + i).number;
    }
    kr_hlo_begin_region(e, op, parameters);
    kr_hlo_end_region(e, emit_graph(e, graph));
}

static kr_hlo_value emit_control(kr_hlo_emitter *e, const char *name, int operand_count)
{
    const kr_node *node = e->node;
    kr_hlo_operation op = {name, values_of(e, (kr_values){operand_count, node->inputs})};
    op.results.items = KR_NEW(e->arena, kr_hlo_value, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        op.results.items[op.results.count++] = define(e, &node->outputs[i]);
    kr_hlo_begin(e, &op);
    for (int r = 0; r < 2; r++)
        emit_region(e, &op, node->regions[r]);
    kr_hlo_end(e, &op);
    return op.results.items[0];
}

static kr_hlo_value emit_if(kr_hlo_emitter *e)
{
    return emit_control(e, "if", 1);
}

static kr_hlo_value emit_while(kr_hlo_emitter *e)
{
    return emit_control(e, "while", e->node->attrs.control.carried);
}

/* ---- The module ---- */

static void print_metadata(kr_text *text, const kr_module *module)
{
    for (int i = 0; i < module->metadata.count; i++) {
        kr_text_append(text, "%s", i ? ", [" : "attributes {onnx.metadata = [[");
        kr_hlo_print_string(text, module->metadata.items[i].key);
        kr_text_append(text, ", ");
        kr_hlo_print_string(text, module->metadata.items[i].value);
        kr_text_append(text, "]%s", i + 1 == module->metadata.count ? "]} " : "");
    }
}

static void print_port(kr_text *text, const kr_value *value, const char *name)
{
    kr_hlo_print_type(text, value->dtype, value->shape);
    kr_text_append(text, " {onnx.name = ");
    kr_hlo_print_string(text, name);
    kr_text_append(text, "}");
}

static void print_signature(kr_hlo_emitter *e)
{
    const kr_module *module = e->module;
    kr_text_append(&e->head, "  func.func public @main(");
    for (int i = 0; i < module->main->parameters.count; i++) {
        const kr_value *input = module->main->parameters.items[i];
        kr_text_append(&e->head, "%s\n      %%%d: ", i ? "," : "", define(e, input).number);
        print_port(&e->head, input, module->input_names.items[i]);
    }
    kr_text_append(&e->head, "\n  ) -> (");
    kr_values outputs = kr_graph_results(module->main);
    for (int i = 0; i < outputs.count; i++) {
        kr_text_append(&e->head, "%s\n      ", i ? "," : "");
        print_port(&e->head, outputs.items[i], module->output_names.items[i]);
    }
    kr_text_append(&e->head, "\n  ) {\n");
}

void kr_hlo_translate(kr_hlo_emitter *e)
{
    e->numbers = KR_NEW(e->arena, int, e->module->value_count);
    kr_text_append(&e->head, "module ");
    print_metadata(&e->head, e->module);
    kr_text_append(&e->head, "{\n");
    print_signature(e);
    kr_hlo_return(e, "func", emit_graph(e, e->module->main));
    kr_text_append(&e->body, "  }\n}\n");
}
