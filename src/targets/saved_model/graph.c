#include "targets/saved_model/graph.h"

#include <string.h>

enum { GRAPH_NODE = 1, GRAPH_LIBRARY = 2, GRAPH_VERSIONS = 4, FUNCTION_NODE = 3 };
enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3 };
enum { VERSION_PRODUCER = 1 };

/* That of TensorFlow 2.4. With none, a scalar placeholder would be read as one of any shape. */
enum { GRAPH_VERSION = 561 };

static const struct {
    const char *name, *result, *type_attribute;
} ops[] = {
#define DESCRIBE(name, result, type_attribute) {#name, result, type_attribute},
    KR_TF_OPS(DESCRIBE)
#undef DESCRIBE
};

kr_tf_graph *kr_tf_begin_model(kr_module *module, kr_pb *graph_def)
{
    kr_arena *arena = &module->ctx->arena;
    kr_pb_int(kr_pb_message(graph_def, GRAPH_VERSIONS), VERSION_PRODUCER, GRAPH_VERSION);
    kr_tf_model *model = KR_NEW(arena, kr_tf_model, 1);
    *model = (kr_tf_model){kr_builder_for(module), kr_pb_message(graph_def, GRAPH_LIBRARY),
                           .tensor_of = KR_NEW(arena, int, module->value_count)};
    kr_tf_graph *g = KR_NEW(arena, kr_tf_graph, 1);
    *g = (kr_tf_graph){model, arena, graph_def, .sizes = {&kr_tf_size_arithmetic, g, module->dims}};
    kr_tf_new_tensor(g, (kr_tf_tensor){0}); /* so that 0 can stand for none */
    return g;
}

int kr_tf_new_tensor(kr_tf_graph *g, kr_tf_tensor tensor)
{
    KR_PUSH(g->arena, g->model->tensors, tensor);
    return g->model->tensors.count - 1;
}

static bool is_valid_in_name(char c, bool is_first)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
           (!is_first && (c == '_' || c == '/' || c == '-'));
}

const char *kr_tf_valid_name(kr_arena *arena, const char *wanted)
{
    while (*wanted && !is_valid_in_name(*wanted, true))
        wanted++;
    wanted = *wanted ? wanted : "tensor";
    char *stem = kr_string_from(arena, wanted, strlen(wanted));
    for (char *c = stem; *c; c++)
        if (!is_valid_in_name(*c, false))
            *c = '_';
    return stem;
}

const char *kr_tf_claim_name(kr_tf_graph *g, const char *wanted)
{
    const char *stem = kr_tf_valid_name(g->arena, wanted);
    /* Each name that is taken counts the suffixes that it has been given. */
    kr_table *taken = &g->model->node_names;
    int *suffix = kr_map_get(taken, stem);
    const char *name = stem;
    while (suffix && kr_map_get(taken, name))
        name = kr_format(g->arena, "%s_%d", stem, ++*suffix);
    kr_map_set(g->arena, taken, name, KR_NEW(g->arena, int, 1));
    return name;
}

static const kr_origin *current_origin(const kr_tf_graph *g)
{
    return g->node ? g->node->origin : NULL;
}

static bool does_work(kr_tf_op op)
{
    return op != KR_TF_Const && op != KR_TF_Placeholder && op != KR_TF_Identity &&
           op != KR_TF_PartitionedCall && op != KR_TF_StatefulPartitionedCall;
}

int kr_tf_add_named(kr_tf_graph *g, const char *name, kr_tf_op op, kr_tf_tensors inputs,
                    kr_dtype dtype, kr_shape shape)
{
    g->last = kr_pb_message(g->message, g->signature ? FUNCTION_NODE : GRAPH_NODE);
    g->last_name = name;
    kr_pb_string(g->last, NODE_NAME, name);
    kr_pb_string(g->last, NODE_OP, ops[op].name);
    for (int i = 0; i < inputs.count; i++)
        kr_pb_string(g->last, NODE_INPUT, kr_tf_at(g, inputs.items[i]).reference);
    if (ops[op].type_attribute)
        kr_tf_set_type(g, ops[op].type_attribute, kr_tf_at(g, inputs.items[0]).dtype);
    if (does_work(op))
        KR_PUSH(
            g->arena, g->model->written.ops,
            (kr_written_op){ops[op].name, current_origin(g), dtype, shape, op == KR_TF_Transpose});
    return kr_tf_result(g, ops[op].result, 0, 0, dtype, shape);
}

int kr_tf_add(kr_tf_graph *g, kr_tf_op op, kr_tf_tensors inputs, kr_dtype dtype, kr_shape shape)
{
    const kr_origin *origin = current_origin(g);
    const char *name =
        origin ? kr_format(g->arena, "%s/%s", origin->name, ops[op].name) : ops[op].name;
    return kr_tf_add_named(g, kr_tf_claim_name(g, name), op, inputs, dtype, shape);
}

int kr_tf_result(kr_tf_graph *g, const char *list, int index, int position, kr_dtype dtype,
                 kr_shape shape)
{
    const char *reference = g->last_name;
    if (g->signature)
        reference = kr_format(g->arena, "%s:%s:%d", g->last_name, list, index);
    else if (position)
        reference = kr_format(g->arena, "%s:%d", g->last_name, position);
    return kr_tf_new_tensor(g, (kr_tf_tensor){reference, dtype, shape});
}

typedef struct known_constant {
    kr_context *ctx;
    const kr_constant *constant;
    int tensor;
} known_constant;

static bool same_constant(const void *item, const void *key)
{
    const known_constant *known = item;
    return kr_constant_equal(known->ctx, known->constant, key);
}

int kr_tf_constant(kr_tf_graph *g, const kr_constant *c)
{
    kr_context *ctx = g->arena->ctx;
    uint64_t hash = kr_constant_hash(ctx, c);
    const known_constant *known = kr_table_find(&g->constants, hash, same_constant, c);
    if (known)
        return known->tensor;
    known_constant made = {ctx, c,
                           kr_tf_add(g, KR_TF_Const, (kr_tf_tensors){0}, c->dtype, c->shape)};
    kr_tf_set_type(g, "dtype", c->dtype);
    kr_tf_set_tensor(g, "value", c);
    KR_PUSH(g->arena, g->model->written.constants, (kr_written_constant){c, current_origin(g)});
    kr_table_insert(g->arena, &g->constants, hash, KR_COPY(g->arena, known_constant, &made, 1));
    return made.tensor;
}

int kr_tf_scalar(kr_tf_graph *g, kr_dtype dtype, double number)
{
    void *bytes = KR_NEW(g->arena, int64_t, 1);
    kr_store_reals(bytes, dtype, &number, 1);
    return kr_tf_constant(g, kr_constant_view(g->arena, dtype, KR_SCALAR, bytes, NULL));
}

int kr_tf_tensor_of(kr_tf_graph *g, const kr_value *value)
{
    int *tensor = &g->model->tensor_of[value->id];
    if (!*tensor)
        *tensor = kr_tf_constant(g, kr_constant_of(value));
    return *tensor;
}
