/* The pass that the layer adds: onnx2tf's forms of ArgMax, and its names for inputs and outputs. */
#include "compat/onnx2tf/request.h"
#include "import/onnx/replace/replacement.h"
#include "passes/fuse_argmax.h"
#include "passes/rewrite.h"

/* The base comes first, so that a pointer to it leads to the request. */
typedef struct request_pass {
    kr_pass pass;
    const kr_request *request;
} request_pass;

/* The first greatest element is the one that lies furthest from the end. */
static kr_value *spell_out_arg_max(kr_builder *b, const kr_node *node, void *argument)
{
    (void)argument;
    if (node->op != KR_OP_ARG_MAX)
        return NULL;
    b->reason = "find an arg_max by reductions";
    kr_value *x = node->inputs[0];
    int axis = node->attrs.axis;
    kr_axes axes = KR_AXIS(axis);
    kr_value *last = kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, kr_size(x, axis), 1));
    kr_value *indices = kr_along_axis(b, kr_iota(b, kr_size(x, axis)), axis, kr_rank(x));
    kr_value *wins = kr_binary(b, KR_OP_EQUAL, x, kr_reduce(b, KR_OP_REDUCE_MAX, x, axes));
    kr_value *ones = kr_cast(b, wins, KR_I32);
    kr_value *distances = kr_mul(b, ones, kr_sub(b, last, indices));
    return kr_sub(b, last, kr_reduce(b, KR_OP_REDUCE_MAX, distances, axes));
}

/* Whether the tensor is an ArgMax's result, however rearranged. */
static bool holds_labels(const kr_proto_graph *graph, const char *name)
{
    const kr_definition *tensor = kr_map_get(&graph->names, name);
    while (tensor && kr_is_one_of(tensor->producer,
                                  "Cast Flatten Identity Reshape Squeeze Transpose Unsqueeze"))
        tensor = tensor->producer->inputs[0];
    return tensor && kr_is_one_of(tensor->producer, "ArgMax");
}

/* A name stays as it is if another input or output has the new spelling. */
static void respell(kr_arena *arena, kr_table *taken, const char **name)
{
    const char *respelt = kr_tensorflow_name(arena, *name, 2);
    if (!kr_map_get(taken, respelt))
        *name = respelt;
    kr_map_set(arena, taken, respelt, taken);
}

static void respell_interface(kr_module *module)
{
    kr_arena *arena = &module->ctx->arena;
    kr_table taken = {0};
    for (int i = 0; i < module->input_names.count; i++)
        kr_map_set(arena, &taken, module->input_names.items[i], &taken);
    for (int i = 0; i < module->output_names.count; i++)
        kr_map_set(arena, &taken, module->output_names.items[i], &taken);
    for (int i = 0; i < module->input_names.count; i++)
        respell(arena, &taken, &module->input_names.items[i]);
    for (int i = 0; i < module->output_names.count; i++)
        respell(arena, &taken, &module->output_names.items[i]);
}

static void run(kr_compilation *c)
{
    if (c->problems.count) /* a partial import has stand-ins for an interface */
        return;
    const kr_request *r = ((const request_pass *)c->pass)->request;
    kr_module *module = c->module;
    if (r->arg_max_ratio > 0 && kr_fuse_argmax(c, r->arg_max_ratio) == 0)
        kr_notify(module->ctx, "%s, so none is fused", kr_no_argmax_to_fuse);

    kr_builder b = kr_builder_for(module);
    kr_node *result = module->main->result;
    for (int i = 0; r->has_float_labels && i < result->input_count; i++)
        if (result->inputs[i]->dtype == KR_I64 &&
            holds_labels(r->graph, module->output_names.items[i]))
            kr_node_set_input(module, result, i, kr_cast(&b, result->inputs[i], KR_F32));
    if (r->spells_out_arg_max)
        kr_rewrite(c, spell_out_arg_max, NULL);
    respell_interface(module);
}

static const kr_pass pass = {
    .name = "onnx2tf",
    .summary = "computes ArgMax, and names inputs and outputs, as onnx2tf does",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_widen_floats, "that must see the ops that it adds"},
                      {KR_AFTER, &kr_pass_channels_last, "that goes by the source's names"}),
    .run = run,
};

const kr_pass *kr_onnx2tf_pass(const kr_request *r)
{
    return &KR_COPY(&r->ctx->arena, request_pass, &((request_pass){pass, r}), 1)->pass;
}
