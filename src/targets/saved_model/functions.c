/* Whole graphs, and the functions that hold them for If, While and calls. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "targets/saved_model/translation.h"

enum { LIBRARY_FUNCTION = 1, FUNCTION_SIGNATURE = 1, FUNCTION_RETURNS = 4, FUNCTION_ATTR = 5 };
enum { SIGNATURE_NAME = 1, SIGNATURE_INPUT = 2, SIGNATURE_OUTPUT = 3, SIGNATURE_IS_STATEFUL = 17 };
enum { ARGUMENT_NAME = 1, ARGUMENT_TYPE = 3, RETURN_NAME = 1, RETURN_TENSOR = 2 };

static void declare(kr_tf_graph *function, int field, const char *name, kr_dtype dtype)
{
    kr_pb *argument = kr_pb_message(function->signature, field);
    kr_pb_string(argument, ARGUMENT_NAME, name);
    kr_pb_int(argument, ARGUMENT_TYPE, kr_tf_type_code(dtype));
}

kr_tf_graph *kr_tf_begin_function(kr_tf_graph *outer, const char *name, kr_tf_tensors like,
                                  kr_tf_tensors *arguments)
{
    kr_tf_graph *g = KR_NEW(outer->arena, kr_tf_graph, 1);
    kr_pb *message = kr_pb_message(outer->model->library, LIBRARY_FUNCTION);
    *g = (kr_tf_graph){outer->model, outer->arena,
                       message,      kr_pb_message(message, FUNCTION_SIGNATURE),
                       name,         .sizes = {&kr_tf_size_arithmetic, g, outer->sizes.dims}};
    *arguments = kr_tf_room_for(g->arena, like.count);
    for (int i = 0; i < like.count; i++) {
        kr_tf_tensor argument = kr_tf_at(g, like.items[i]);
        argument.reference = kr_format(g->arena, "argument_%d", i);
        declare(g, SIGNATURE_INPUT, argument.reference, argument.dtype);
        KR_PUSH(g->arena, *arguments, kr_tf_new_tensor(g, argument));
    }
    kr_tf_put_shapes(g, kr_tf_map_entry(message, FUNCTION_ATTR, "_input_shapes"), like);
    return g;
}

void kr_tf_end_function(kr_tf_graph *function, kr_tf_tensors results)
{
    for (int i = 0; i < results.count; i++) {
        kr_tf_tensor result = kr_tf_at(function, results.items[i]);
        int copy = kr_tf_add(function, KR_TF_Identity, KR_TF_LIST(results.items[i]), result.dtype,
                             result.shape);
        const char *name = kr_format(function->arena, "result_%d", i);
        declare(function, SIGNATURE_OUTPUT, name, result.dtype);
        kr_pb *entry = kr_pb_message(function->message, FUNCTION_RETURNS);
        kr_pb_string(entry, RETURN_NAME, name);
        kr_pb_string(entry, RETURN_TENSOR, kr_tf_at(function, copy).reference);
    }
    kr_pb_int(function->signature, SIGNATURE_IS_STATEFUL, function->is_stateful);

    /* The frozen graphs that a process imports share one space of function names. */
    function->name = kr_format(function->arena, "%s_%016llx", function->name,
                               (unsigned long long)kr_pb_hash(function->message));
    kr_pb_string(function->signature, SIGNATURE_NAME, function->name);
}

/* Adds an op that runs functions, whose results have the types of `like`. */
static kr_tf_tensors add_caller(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs,
                                kr_tf_tensors like)
{
    kr_tf_tensor first = kr_tf_at(g, like.count ? like.items[0] : 0);
    kr_tf_add(g, op, inputs, first.dtype, first.shape);
    kr_tf_tensors results = kr_tf_room_for(g->arena, like.count);
    for (int i = 0; i < like.count; i++) {
        kr_tf_tensor type = kr_tf_at(g, like.items[i]);
        KR_PUSH(g->arena, results, kr_tf_result(g, "output", i, i, type.dtype, type.shape));
    }
    return results;
}

kr_tf_tensors kr_tf_call(kr_tf_graph *g, const kr_tf_graph *function, kr_tf_tensors arguments,
                         kr_tf_tensors results)
{
    g->is_stateful |= function->is_stateful;
    results =
        add_caller(g, function->is_stateful ? KR_TF_StatefulPartitionedCall : KR_TF_PartitionedCall,
                   arguments, results);
    kr_tf_set_types_of(g, "Tin", arguments);
    kr_tf_set_types_of(g, "Tout", results);
    kr_tf_set_shapes_of(g, "_output_shapes", results);
    kr_tf_set_function(g, "f", function);
    return results;
}

/* ---- If and While ---- */

/* A stand-in that has only the value's type. */
static int type_of(kr_tf_graph *g, const kr_value *value)
{
    return kr_tf_new_tensor(g, (kr_tf_tensor){NULL, value->dtype, value->shape});
}

/* Sizes that are bound outside follow the region's own parameters. A While carries all its
 * operands, so its body hands back those that do not change. *types gets the arguments. */
static kr_tf_graph *emit_region(kr_tf_graph *g, int index, kr_symbols sizes, kr_tf_tensors *types)
{
    static const char *const roles[2][2] = {{"then", "else"}, {"condition", "body"}};
    const kr_graph *region = g->node->regions[index];
    bool is_loop = g->node->op == KR_OP_WHILE;
    kr_tf_tensors like = {0};
    for (int i = 0; i < region->parameters.count; i++)
        KR_PUSH(g->arena, like, type_of(g, region->parameters.items[i]));
    for (int i = 0; i < sizes.count; i++)
        KR_PUSH(g->arena, like, kr_tf_size(g, sizes.items[i]));

    const char *name = kr_format(g->arena, "%s%d", roles[is_loop][index], g->model->region_count++);
    kr_tf_graph *function = kr_tf_begin_function(g, name, like, types);
    for (int i = 0; i < sizes.count; i++)
        kr_provide_size(&function->sizes, sizes.items[i],
                        types->items[region->parameters.count + i]);
    kr_tf_tensors results = kr_tf_emit_graph(function, region, *types);
    while (is_loop && index == KR_BODY && results.count < types->count)
        KR_PUSH(g->arena, results, types->items[results.count]);
    kr_tf_end_function(function, results);
    return function;
}

static void emit_control(kr_tf_graph *g)
{
    const kr_node *node = g->node;
    kr_symbols sizes = kr_free_symbols(g->arena, g->model->builder.module, node);
    kr_tf_tensors inputs = kr_tf_room_for(g->arena, node->input_count + sizes.count), arguments,
                  results = {0};
    for (int i = 0; i < node->input_count; i++)
        KR_PUSH(g->arena, inputs, kr_tf_operand(g, i));
    for (int i = 0; i < sizes.count; i++)
        KR_PUSH(g->arena, inputs, kr_tf_size(g, sizes.items[i]));
    for (int i = 0; i < node->output_count; i++)
        KR_PUSH(g->arena, results, type_of(g, &node->outputs[i]));
    const kr_tf_graph *first = emit_region(g, 0, sizes, &arguments);
    const kr_tf_graph *second = emit_region(g, 1, sizes, &arguments);
    bool is_stateful = first->is_stateful || second->is_stateful;
    g->is_stateful |= is_stateful;

    if (node->op == KR_OP_IF) {
        inputs.items[0] = kr_tf_reshape(g, inputs.items[0], KR_SCALAR); /* any list would be true */
        results = add_caller(g, is_stateful ? KR_TF_If : KR_TF_StatelessIf, inputs, results);
        kr_tf_set_types_of(g, "Tin", arguments);
        kr_tf_set_types_of(g, "Tout", results);
    } else {
        results =
            add_caller(g, is_stateful ? KR_TF_While : KR_TF_StatelessWhile, inputs, arguments);
        kr_tf_set_types_of(g, "T", arguments);
    }
    kr_tf_set_shapes_of(g, "output_shapes", results);
    kr_tf_set_function(g, node->op == KR_OP_IF ? "then_branch" : "cond", first);
    kr_tf_set_function(g, node->op == KR_OP_IF ? "else_branch" : "body", second);
    for (int i = 0; i < node->output_count; i++) {
        g->model->tensor_of[node->outputs[i].id] = results.items[i];
        g->model->tensors.items[results.items[i]].shape = node->outputs[i].shape;
    }
}

/* ---- Graphs ---- */

static void emit_current(void *graph)
{
    kr_tf_graph *g = graph;
    g->model->tensor_of[g->node->outputs->id] = kr_tf_emit_op(g);
}

kr_tf_tensors kr_tf_emit_graph(kr_tf_graph *g, const kr_graph *graph, kr_tf_tensors arguments)
{
    kr_builder *b = &g->model->builder;
    for (int i = 0; i < graph->parameters.count; i++)
        g->model->tensor_of[graph->parameters.items[i]->id] = arguments.items[i];
    kr_nodes order = kr_schedule(g->arena, b->module, graph);
    for (int i = 0; i < order.count; i++) {
        g->node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (g->node->regions[0]) {
            emit_control(g);
        } else if (!kr_op_is(g->node->op, KR_PLUMBING) && !kr_try(b->ctx, emit_current, g)) {
            kr_blame(b->dims, &b->ctx->error, g->node->origin, g->node->reason);
            kr_rethrow(b->ctx);
        }
    }
    g->node = NULL;
    kr_tf_tensors results = {0};
    for (int i = 0; i < graph->result->input_count; i++)
        KR_PUSH(g->arena, results, kr_tf_tensor_of(g, graph->result->inputs[i]));
    return results;
}
