/* Writing elements by index, or into a view. */
#include <math.h>

#include "formulas/indexing.h"
#include "import/pytorch/ops/shared.h"

/* As in NumPy, the values may have more leading unit axes than their destination. */
static kr_value *fitted(kr_builder *b, kr_value *values, kr_shape shape)
{
    return kr_broadcast(b, kr_squeeze(b, values, kr_axes_between(0, kr_rank(values) - shape.rank)),
                        shape);
}

/* For x[:, mask] = one value: the mask, lined up with x. Else NULL. */
static kr_value *lone_mask(kr_builder *b, kr_aten_node *node, const kr_value *x, kr_aten_arg list)
{
    int first = 0, count = 0;
    for (int i = 0; i < kr_aten_length(list); i++) {
        first = kr_aten_item(list, i) ? i : first;
        count += kr_aten_item(list, i) != NULL;
    }
    kr_value *mask = count == 1 ? kr_aten_value(node, kr_aten_item(list, first)) : NULL;
    int rest = mask ? kr_rank(x) - first - kr_rank(mask) : -1;
    if (rest < 0 || mask->dtype != KR_BOOL)
        return NULL;
    return kr_reshape(b, mask, kr_shape_join(b->ctx, mask->shape, kr_shape_filled(rest, 1)));
}

static void import_index_put(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *values = kr_aten_operand(node, 2);
    bool adds = kr_aten_flag(node, "accumulate");
    kr_value *mask = lone_mask(b, node, x, kr_aten_at(node, 1));
    if (mask && !adds && kr_shape_is_all(values->shape, 1)) {
        kr_aten_set(node, kr_select(b, mask, kr_reshape(b, values, KR_SCALAR), x));
        return;
    }
    kr_selection s = kr_aten_selection(node, x, kr_aten_at(node, 1));
    x = kr_transpose(b, x, s.order);
    kr_shape shape =
        kr_shape_join(b->ctx, s.grid, kr_shape_between(x->shape, s.indices.count, kr_rank(x)));
    values = kr_transpose(b, fitted(b, values, kr_shape_permute(shape, s.placing)),
                          kr_perm_invert(s.placing));
    x = kr_scatter(b, x, kr_selection_coordinates(b, &s), values,
                   adds ? KR_SCATTER_ADD : KR_SCATTER_REPLACE);
    kr_aten_set(node, kr_transpose(b, x, kr_perm_invert(s.order)));
}

static void import_index_write(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *indices = kr_with_rank(b, kr_aten_input(node, 2), 1);
    kr_require_least_rank(b, x, 1);
    int axis = kr_aten_axis(node, "dim", 0, kr_rank(x));
    kr_value *values = kr_aten_scaled(node, kr_aten_operand(node, 3), "alpha");
    values = kr_move_axis(b, fitted(b, values, kr_shape_with(x->shape, axis, kr_size(indices, 0))),
                          axis, 0);
    indices = kr_unsqueeze(b, kr_wrap_axis_indices(b, indices, kr_size(x, axis)), 1);
    kr_aten_set(
        node,
        kr_move_axis(b, kr_scatter(b, kr_move_axis(b, x, axis, 0), indices, values, node->variant),
                     0, axis));
}

typedef struct scattering {
    kr_value *x, *indices, *values;
    int axis;
} scattering;

/* The source may be larger than the indices, or a number. */
static scattering scattering_of(kr_builder *b, kr_aten_node *node)
{
    scattering s = {kr_aten_input(node, 0)};
    kr_require_least_rank(b, s.x, 1);
    s.indices = kr_with_rank(b, kr_aten_input(node, 2), 1);
    s.values = kr_aten_operand(node, 3);
    s.axis = kr_aten_axis(node, "dim", 0, kr_rank(s.x));
    kr_shape shape = s.indices->shape;
    s.values = kr_rank(s.values) ? kr_slice(b, s.values, kr_shape_filled(shape.rank, 0), shape,
                                            kr_shape_filled(shape.rank, 1))
                                 : kr_broadcast(b, s.values, shape);
    return s;
}

static kr_value *scatter(kr_builder *b, scattering s, kr_scatter_mode mode)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_SCATTER_ELEMENTS, .elements = {s.axis, mode}};
    return kr_composite_result(b, attrs, (kr_roles){{s.x, s.indices, s.values}});
}

static void import_scatter(kr_builder *b, kr_aten_node *node)
{
    int mode = kr_aten_named(node, "reduce")
                   ? kr_aten_choice(node, "reduce", KR_CHOICES("", "add", "multiply"))
                   : node->variant;
    kr_aten_set(node, scatter(b, scattering_of(b, node), mode));
}

static void import_scatter_reduce(kr_builder *b, kr_aten_node *node)
{
    scattering s = scattering_of(b, node), each = s;
    int choice =
        kr_aten_choice(node, "reduce", KR_CHOICES("", "sum", "prod", "amin", "amax", "mean"));
    kr_scatter_mode mode = choice == KR_SCATTER_MEAN ? KR_SCATTER_ADD : choice;
    bool has_self = kr_aten_int(node, "include_self", 1);
    if (!has_self) {
        each.values =
            kr_full(b, s.x->dtype, s.values->shape, kr_scatter_identity(mode, s.x->dtype));
        s.x = scatter(b, each, KR_SCATTER_REPLACE);
    }
    kr_value *y = scatter(b, s, mode);
    if (choice == KR_SCATTER_MEAN) {
        each.x = kr_full(b, y->dtype, y->shape, has_self);
        each.values = kr_full(b, y->dtype, s.values->shape, 1);
        kr_value *counts = kr_clamp(b, scatter(b, each, KR_SCATTER_ADD), 1, INFINITY);
        if (!kr_is_float(y->dtype))
            y = kr_sub(b, y, kr_binary(b, KR_OP_MOD, y, counts));
        y = kr_div(b, y, counts);
    }
    kr_aten_set(node, y);
}

/* Each true element takes the source's next one, so it reads at the count of those up to it. */
static void import_masked_scatter(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0), *mask = kr_aten_input(node, 1),
             *source = kr_aten_operand(node, 2);
    kr_shape shape = kr_shape_broadcast(b->dims, x->shape, mask->shape);
    kr_value *flags =
        kr_merge_axes(b, kr_cast(b, kr_broadcast(b, mask, shape), KR_I32), 0, shape.rank);
    source = kr_pad(b, kr_merge_axes(b, source, 0, kr_rank(source)), KR_SHAPE(1), KR_SHAPE(0),
                    KR_PAD_CONSTANT, NULL);
    source = kr_reshape(b, kr_gather(b, source, kr_cumsum(b, flags, 0, false, false), 0), shape);
    kr_aten_set(node, kr_select(b, mask, source, x));
}

enum { SLICE, SELECT, DIAGONAL, STRIDED };

static void import_view_scatter(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    void (*views[])(kr_builder *, kr_aten_node *) = {kr_aten_slice, kr_aten_select,
                                                     kr_aten_diagonal, kr_aten_as_strided};
    kr_aten_set(node, kr_write_into_view(node, views[node->variant], kr_aten_input(node, 1)));
}

enum { LINEAR = KR_ATEN_LINEAR };

const kr_aten_op kr_aten_scattering_ops[] = {
    {"as_strided_scatter", import_view_scatter, STRIDED, LINEAR},
    {"diagonal_scatter", import_view_scatter, DIAGONAL, LINEAR},
    {"index_add", import_index_write, KR_SCATTER_ADD, LINEAR},
    {"index_copy index_fill", import_index_write, KR_SCATTER_REPLACE, LINEAR},
    {"index_put _unsafe_index_put", import_index_put, .traits = LINEAR},
    {"masked_scatter", import_masked_scatter, .traits = LINEAR},
    {"scatter", import_scatter, KR_SCATTER_REPLACE},
    {"scatter_add", import_scatter, KR_SCATTER_ADD, LINEAR},
    {"scatter_reduce", import_scatter_reduce},
    {"select_scatter", import_view_scatter, SELECT, LINEAR},
    {"slice_scatter", import_view_scatter, SLICE, LINEAR},
    {0},
};
