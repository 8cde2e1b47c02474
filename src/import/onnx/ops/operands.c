#include "import/onnx/ops/operands.h"

#include <strings.h>

#include "formulas/activations.h"
#include "formulas/shapes.h"

kr_value *kr_onnx_input_of_rank(kr_builder *b, kr_onnx_node *node, int least)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_require_least_rank(b, x, least);
    return x;
}

int64_t kr_onnx_count(kr_builder *b, kr_onnx_node *node, const char *name)
{
    int64_t count = kr_onnx_required_int(node, name);
    KR_REQUIRE(b, count >= 1 && count <= KR_MAX_SIZE, "%s must be positive and fit in 32 bits",
               name);
    return count;
}

int64_t kr_onnx_count_or_one(kr_builder *b, kr_onnx_node *node, const char *name)
{
    return kr_onnx_has(node, name) ? kr_onnx_count(b, node, name) : 1;
}

static kr_value *vector_of(kr_builder *b, kr_dtype dtype, int count, const void *items)
{
    return count ? kr_constant_value(
                       b, kr_constant_view(b->arena, dtype, KR_SHAPE(count), items, NULL))
                 : NULL;
}

kr_value *kr_onnx_float_vector(kr_builder *b, kr_onnx_node *node, const char *name)
{
    kr_onnx_floats list = kr_onnx_float_list(node, name);
    return vector_of(b, KR_F32, list.count, list.items);
}

kr_value *kr_onnx_int_vector(kr_builder *b, kr_onnx_node *node, const char *name)
{
    kr_onnx_ints list = kr_onnx_int_list(node, name);
    return vector_of(b, KR_I64, list.count, list.items);
}

kr_roles kr_onnx_roles(kr_onnx_node *node, int required, int count)
{
    kr_roles inputs = {0};
    for (int i = 0; i < count; i++)
        inputs.items[i] = (i < required ? kr_onnx_input : kr_onnx_optional_input)(node, i);
    return inputs;
}

void kr_onnx_composite(kr_builder *b, kr_onnx_node *node, kr_composite_attrs attrs, kr_roles inputs)
{
    for (int role = 0; role < KR_MAX_ROLES; role++)
        attrs.result_roles |= (unsigned)kr_onnx_wants_output(node, role) << role;
    kr_roles results = kr_composite(b, attrs, inputs);
    for (int role = 0; role < KR_MAX_ROLES; role++)
        kr_onnx_set_output(node, role, results.items[role]);
}

static float take(kr_onnx_floats *list, float fallback)
{
    if (list->count == 0)
        return fallback;
    list->count--;
    return *list->items++;
}

kr_cell_function kr_onnx_activation(kr_builder *b, const char *name, kr_onnx_floats *alphas,
                                    kr_onnx_floats *betas)
{
    for (kr_activation kind = 0; kind < KR_ACTIVATION_COUNT; kind++) {
        kr_cell_function f = kr_activations[kind];
        if (strcasecmp(name, f.name) != 0)
            continue;
        f.alpha = f.parameter_count >= 1 ? take(alphas, f.alpha) : 0;
        f.beta = f.parameter_count == 2 ? take(betas, f.beta) : 0;
        return f;
    }
    kr_fail(b->ctx, KR_INVALID_MODEL, "there is no activation named %s", name);
}

static kr_shape written_axes(kr_builder *b, kr_onnx_node *node, int since, int index)
{
    if (kr_onnx_opset(node) >= since) {
        kr_value *axes = kr_onnx_optional_input(node, index);
        return axes ? kr_sizes_of(b, axes) : KR_SCALAR;
    }
    kr_onnx_ints axes = kr_onnx_int_list(node, "axes");
    return kr_sizes_of(b, kr_ints(b, KR_I64, KR_SHAPE(axes.count), axes.items));
}

kr_shape kr_onnx_axis_list(kr_builder *b, kr_onnx_node *node, int since, int index, int rank)
{
    kr_shape axes = written_axes(b, node, since, index);
    for (int i = 0; i < axes.rank; i++) {
        kr_dim axis = axes.dims[i];
        axes.dims[i] = kr_is_static(axis)
                           ? kr_onnx_axis(b, axis, rank)
                           : kr_dim_clamp(b->dims, kr_dim_mod(b->dims, axis, rank), 0, rank - 1);
    }
    return axes;
}

int kr_onnx_running_axis(kr_builder *b, kr_onnx_node *node, kr_value **x)
{
    kr_shape axes = kr_onnx_axis_list(b, node, 0, 1, kr_rank(*x));
    KR_REQUIRE(b, axes.rank == 1, "there must be one axis");
    if (kr_is_static(axes.dims[0]))
        return (int)axes.dims[0];
    *x = kr_reshape(b, *x, kr_shape_around_axis(b->dims, (*x)->shape, axes.dims[0]));
    return 1;
}
