/* Operators that read a shape, or give the same elements another one. */
#include "formulas/images.h"
#include "formulas/shapes.h"
#include "import/onnx/ops/operands.h"
#include "import/onnx/structure.h"

static int clamped_axis(int64_t axis, int rank)
{
    return (int)(axis < 0 ? kr_max64(axis + rank, 0) : kr_min64(axis, rank));
}

static void import_shape(kr_builder *b, kr_onnx_node *node)
{
    kr_shape shape = kr_onnx_input(node, 0)->shape;
    int start = clamped_axis(kr_onnx_int(node, "start", 0), shape.rank);
    int end = clamped_axis(kr_onnx_int(node, "end", shape.rank), shape.rank);
    shape = kr_shape_between(shape, start, end);
    kr_onnx_set_output(node, 0, kr_dims_value(b, KR_I64, KR_SHAPE(shape.rank), shape.dims));
}

static void import_size(kr_builder *b, kr_onnx_node *node)
{
    kr_dim count = kr_shape_count(b->dims, kr_onnx_input(node, 0)->shape);
    kr_onnx_set_output(node, 0, kr_dim_scalar(b, KR_I64, count));
}

/* Whether an entry of a new shape comes from data, and so may turn out to be 0 or -1. One that is
 * worked out from other tensors' sizes is taken to mean a size. */
static bool comes_from_data(const kr_dims *dims, kr_dim entry)
{
    const kr_expr *expr = kr_is_static(entry) ? NULL : kr_dim_expr(dims, entry);
    for (int i = 0; expr && i < expr->symbol_count; i++) {
        const kr_node *binder = kr_dim_expr(dims, expr->symbols[i])->binder;
        if (binder && binder->attrs.bind.axis < 0)
            return true;
    }
    return false;
}

/* 1 if the entry is `code`, else 0. */
static kr_dim has_code(kr_dims *dims, kr_dim entry, int code)
{
    return comes_from_data(dims, entry) ? kr_dim_is(dims, entry, code) : entry == code;
}

/* `replacement` if the flag is 1. The entry is then not positive, so a maximum will do, and keeps
 * products of entries from multiplying out. */
static kr_dim replace_if(kr_dims *dims, kr_dim flag, kr_dim entry, kr_dim replacement)
{
    if (kr_is_static(flag))
        return flag ? replacement : entry;
    return kr_dim_max(dims, entry, kr_dim_mul(dims, flag, replacement));
}

static kr_value *new_shape(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_opset(node) >= 5)
        return kr_onnx_input(node, 1);
    KR_REQUIRE(b, kr_onnx_has(node, "shape"), "the attribute shape is missing");
    kr_onnx_ints sizes = kr_onnx_int_list(node, "shape");
    return kr_ints(b, KR_I64, KR_SHAPE(sizes.count), sizes.items);
}

/* An entry of 0 copies the input's size, and one of -1 takes what is left. */
static void import_reshape(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_shape shape = kr_sizes_of(b, new_shape(b, node));
    bool zero_copies = !kr_onnx_int(node, "allowzero", 0);
    kr_shape open = shape, known = shape;
    int open_count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        kr_dim *size = &shape.dims[axis];
        KR_REQUIRE(b, kr_dim_range(b->dims, *size).high >= -1, "a size must be -1 or more");
        KR_REQUIRE(b, *size != 0 || !zero_copies || axis < kr_rank(x),
                   "entry %d is 0, but the input has no such axis to copy", axis);
        open_count += *size == -1;
        open.dims[axis] = has_code(b->dims, *size, -1);
        if (zero_copies && axis < kr_rank(x))
            *size = replace_if(b->dims, has_code(b->dims, *size, 0), *size, kr_size(x, axis));
        known.dims[axis] = open.dims[axis] == 0 ? *size : kr_dim_max(b->dims, *size, 1);
    }
    KR_REQUIRE(b, open_count <= 1, "only one size may be -1");
    for (int axis = 0; axis < shape.rank && open_count && zero_copies; axis++)
        if (open.dims[axis] == 0 && axis < kr_rank(x) && shape.dims[axis] == kr_size(x, axis))
            kr_dim_assume_positive(b->dims, shape.dims[axis]); /* or -1 could be any size */
    for (int axis = 0; axis < shape.rank; axis++)
        if (open.dims[axis] == 1 || (open.dims[axis] != 0 && open_count == 0))
            shape.dims[axis] =
                replace_if(b->dims, open.dims[axis], shape.dims[axis],
                           kr_missing_size(b, x->shape, kr_shape_with(known, axis, 1)));
    kr_onnx_set_output(node, 0, kr_reshape(b, x, shape));
}

static void import_flatten(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int64_t written = kr_onnx_int(node, "axis", 1);
    int rank = kr_rank(x), axis = written == rank ? rank : kr_onnx_axis(b, written, rank);
    kr_dim rows = kr_shape_count(b->dims, kr_shape_between(x->shape, 0, axis));
    kr_dim columns = kr_shape_count(b->dims, kr_shape_between(x->shape, axis, rank));
    kr_onnx_set_output(node, 0, kr_reshape(b, x, KR_SHAPE(rows, columns)));
}

static void squeeze_axes(kr_builder *b, kr_onnx_node *node, const void *axes)
{
    kr_onnx_set_output(node, 0, kr_squeeze(b, kr_onnx_input(node, 0), *(const kr_axes *)axes));
}

/* Whether what follows can run after dropping just one set of the open axes; and which. */
static bool only_one_fits(kr_onnx_node *node, kr_shape shape, kr_axes open, kr_axes *dropped)
{
    int fits = 0;
    kr_axes subset = 0;
    do {
        kr_axes axes = kr_unit_axes(shape) | subset;
        if (!kr_onnx_rules_out(node, (kr_outcome){squeeze_axes, &axes})) {
            fits++;
            *dropped = subset;
        }
        subset = (subset - open) & open;
    } while (subset && fits < 2);
    return fits == 1;
}

/* The dynamic axes that a Squeeze without axes is meant to drop. */
static kr_axes settle_dynamic_axes(kr_builder *b, kr_onnx_node *node, kr_shape shape, kr_axes open)
{
    enum { MAX_OPEN_AXES = 3 };
    kr_axes dropped = 0;
    if (__builtin_popcount(open) > MAX_OPEN_AXES || !only_one_fits(node, shape, open, &dropped))
        kr_require_static(b->dims, shape.dims[__builtin_ctz(open)],
                          "a size that decides the result's rank");
    const char *name = kr_printable(b->arena, b->origin->name);
    for (int axis = 0; axis < shape.rank; axis++)
        if (kr_has_axis(open, axis))
            kr_notify(
                b->ctx,
                "the Squeeze \"%s\" names no axes, and a rank cannot vary, so it %s axis %d%s",
                name, kr_has_axis(dropped, axis) ? "needs" : "keeps", axis,
                kr_has_axis(dropped, axis) ? " to have size 1" : " even at size 1");
    return dropped;
}

static kr_axes unit_axes(kr_builder *b, kr_onnx_node *node, kr_shape shape)
{
    kr_axes open = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!kr_is_static(shape.dims[axis]) && !kr_dim_differ(b->dims, shape.dims[axis], 1))
            open |= KR_AXIS(axis);
    return kr_unit_axes(shape) | (open ? settle_dynamic_axes(b, node, shape, open) : 0);
}

static void import_squeeze(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_shape axes = kr_onnx_axis_list(b, node, 13, 1, kr_rank(x));
    if (kr_shape_is_static(axes))
        x = kr_squeeze(b, x, axes.rank ? kr_axis_set(axes) : unit_axes(b, node, x->shape));
    else
        x = kr_reshape(b, x, kr_shape_without_listed(b, x->shape, axes));
    kr_onnx_set_output(node, 0, x);
}

static void import_unsqueeze(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    int added = kr_onnx_opset(node) < 13 ? kr_onnx_int_list(node, "axes").count
                                         : kr_sizes_of(b, kr_onnx_input(node, 1)).rank;
    kr_shape axes = kr_onnx_axis_list(b, node, 13, 1, kr_rank(x) + added);
    kr_onnx_set_output(node, 0, kr_reshape(b, x, kr_shape_with_listed(b, x->shape, axes)));
}

static void import_transpose(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_onnx_ints written = kr_onnx_int_list(node, "perm");
    kr_perm perm = {kr_rank(x)};
    KR_REQUIRE(b, written.count == 0 || written.count == perm.rank,
               "the permutation must name each of the %d axes once", perm.rank);
    for (int i = 0; i < perm.rank; i++)
        perm.axes[i] = kr_onnx_axis(b, written.count ? written.items[i] : -1 - i, perm.rank);
    kr_onnx_set_output(node, 0, kr_transpose(b, x, perm));
}

static void import_expand(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_shape shape = kr_sizes_of(b, kr_onnx_input(node, 1));
    kr_shape_check(b->dims, shape);
    kr_onnx_set_output(node, 0, kr_broadcast(b, x, kr_shape_broadcast(b->dims, x->shape, shape)));
}

static void import_tile(kr_builder *b, kr_onnx_node *node)
{
    kr_shape repeats = kr_sizes_of(b, kr_onnx_input(node, 1));
    kr_value *x = kr_onnx_input(node, 0);
    if (repeats.rank != kr_rank(x)) /* ONNX does not align them as the builder would */
        kr_fail(b->ctx, KR_INVALID_MODEL, "there must be one repeat for each of the %d axes",
                kr_rank(x));
    kr_onnx_set_output(node, 0, kr_tile(b, x, repeats));
}

enum { TO_SPACE, TO_DEPTH };

static void import_shuffle(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    bool blocks_first = kr_onnx_choice(node, "mode", KR_CHOICES("DCR", "CRD")) == 0;
    int64_t block = kr_onnx_count(b, node, "blocksize");
    x = (kr_onnx_variant(node) == TO_SPACE ? kr_depth_to_space : kr_space_to_depth)(b, x, block,
                                                                                    blocks_first);
    kr_onnx_set_output(node, 0, x);
}

const kr_onnx_op kr_onnx_reshaping_ops[] = {
    {"DepthToSpace", import_shuffle, TO_SPACE},
    {"Expand", import_expand},
    {"Flatten", import_flatten},
    {"Reshape", import_reshape},
    {"Shape", import_shape},
    {"Size", import_size},
    {"SpaceToDepth", import_shuffle, TO_DEPTH},
    {"Squeeze", import_squeeze,
     .limits = "no axes and a dynamic size, unless what follows can run on only one rank"},
    {"Tile", import_tile, .since = 6},
    {"Transpose", import_transpose},
    {"Unsqueeze", import_unsqueeze},
    {0},
};
