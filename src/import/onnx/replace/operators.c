/* The operators of the nodes that replacements make. */
#include "formulas/indexing.h"
#include "import/onnx/importer.h"
#include "import/onnx/ops/operands.h"
#include "import/onnx/replace/edit.h"

/* This is no KR_INVALID_MODEL, which in a branch would only prove that the branch never runs. */
static _Noreturn void reject(const kr_onnx_node *node, const char *cause, const char *advice)
{
    kr_reject_replacement(node->builder.ctx, node->proto->replacement, cause, advice);
}

static const char in_source_order[] = "write it for the source's shape and axis order";

/* ---- Values ---- */

const kr_constant *kr_replaced_values(kr_context *ctx, const kr_replacement *r, kr_dtype dtype)
{
    kr_arena *arena = &ctx->arena;
    kr_dtype wide = kr_is_float(dtype) ? KR_F64 : KR_I64;
    const void *elements = wide == KR_F64 ? (void *)r->values.reals : (void *)r->values.ints;
    const kr_constant *values = NULL;
    if (elements)
        values = kr_fit_to_dtype(
            arena, kr_constant_view(arena, wide, r->values.shape, elements, NULL), dtype, NULL);
    if (!values)
        kr_reject_replacement(
            ctx, r,
            kr_format(arena, "its values do not fit %s, the original's type", kr_dtype_name(dtype)),
            "");
    return values;
}

static kr_value *values_of(kr_builder *b, kr_onnx_node *node)
{
    const kr_value *original = kr_onnx_optional_input(node, 0);
    kr_dtype dtype = original ? original->dtype : KR_I64;
    return kr_constant_value(b, kr_replaced_values(b->ctx, node->proto->replacement, dtype));
}

static void import_values(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, values_of(b, node));
}

/* They may leave out the batch and the channels, which then stay as they are. */
static void import_spatial_values(kr_builder *b, kr_onnx_node *node)
{
    kr_value *values = values_of(b, node), *x = kr_onnx_input(node, 1);
    if (kr_rank(x) > 2 && kr_shape_equal(values->shape, KR_SHAPE(kr_rank(x) - 2))) {
        kr_value *leading = kr_is_float(values->dtype)
                                ? kr_full(b, values->dtype, KR_SHAPE(2), 1)
                                : kr_dims_value(b, values->dtype, KR_SHAPE(2), x->shape.dims);
        values = kr_concat(b, KR_VALUES(leading, values), 0);
    }
    kr_onnx_set_output(node, 0, values);
}

/* ---- Transposes ---- */

/* After a node, a vector has its elements reordered: it is often a shape. */
static void import_permute(kr_builder *b, kr_onnx_node *node)
{
    const kr_replacement *r = node->proto->replacement;
    kr_value *x = kr_onnx_input(node, 0);
    kr_literal order = r->values;
    if (r->kind == KR_TRANSPOSE_OUTPUT && kr_shape_equal(x->shape, order.shape)) {
        kr_onnx_set_output(node, 0,
                           kr_gather(b, x, kr_ints(b, KR_I32, order.shape, order.ints), 0));
        return;
    }
    if (order.count != kr_rank(x))
        reject(node,
               kr_format(b->arena, "its permutation has %d axes, but the tensor has %d",
                         order.count, kr_rank(x)),
               in_source_order);
    kr_perm perm = {order.count};
    for (int axis = 0; axis < perm.rank; axis++)
        perm.axes[axis] = (uint16_t)order.ints[axis];
    kr_onnx_set_output(node, 0, kr_transpose(b, x, perm));
}

/* ---- Strided slices ---- */

/* Beyond every axis, and never mistaken for a symbol. */
#define FAR ((int64_t)1 << 60)

static int64_t bounded(int64_t bound)
{
    return kr_max64(-FAR, kr_min64(bound, FAR));
}

/* x[begin:end:-s] is reversed(x)[-1 - begin : -1 - end : s]. ONNX's backward slice differs: from a
 * start before the axis it takes an element. */
static kr_value *take_range(kr_builder *b, kr_value *x, int axis, const kr_slice_edit *s, int i)
{
    int64_t begin = bounded(s->begin[i]), end = bounded(s->end[i]);
    int64_t stride = s->strides ? bounded(s->strides[i]) : 1;
    if (stride < 0) {
        x = kr_reverse(b, x, KR_AXIS(axis));
        begin = -1 - begin;
        end = -1 - end;
    }
    return kr_slice_between(b, x, axis, kr_has_axis(s->begin_mask, i) ? 0 : begin,
                            kr_has_axis(s->end_mask, i) ? FAR : end, stride < 0 ? -stride : stride);
}

static kr_value *take_one(kr_builder *b, const kr_onnx_node *node, kr_value *x, int axis, int i)
{
    const kr_slice_edit *s = &node->proto->replacement->slice;
    int64_t index = bounded(s->begin[i]), most = kr_dim_range(b->dims, kr_size(x, axis)).high;
    if (s->strides && s->strides[i] < 0)
        reject(node, "an axis in shrink_axis_mask has a negative stride", "make that stride 1");
    if (index < -most || index >= most)
        reject(node,
               kr_format(b->arena, "index %lld is outside an axis of size %s",
                         (long long)s->begin[i], kr_dim_text(b->dims, kr_size(x, axis))),
               in_source_order);
    kr_dim start = index < 0 ? kr_dim_add(b->dims, kr_size(x, axis), index) : index;
    return kr_squeeze(b, kr_slice_axis(b, x, axis, start, 1, 1), KR_AXIS(axis));
}

/* An ellipsis outranks a new axis, and that a shrunk one. */
static void import_strided_slice(kr_builder *b, kr_onnx_node *node)
{
    const kr_slice_edit *s = &node->proto->replacement->slice;
    kr_value *x = kr_onnx_input(node, 0);
    int rank = kr_rank(x), indexed = 0;
    for (int i = 0; i < s->count; i++)
        indexed += !kr_has_axis(s->ellipsis_mask | s->new_axis_mask, i);
    if (indexed > rank)
        reject(node, kr_format(b->arena, "it slices %d axes, but the tensor has %d", indexed, rank),
               in_source_order);

    for (int i = 0, axis = 0; i < s->count; i++) {
        if (kr_has_axis(s->ellipsis_mask, i))
            axis += rank - indexed;
        else if (kr_has_axis(s->new_axis_mask, i))
            x = kr_unsqueeze(b, x, axis++);
        else if (kr_has_axis(s->shrink_axis_mask, i))
            x = take_one(b, node, x, axis, i);
        else
            x = take_range(b, x, axis++, s, i);
    }
    kr_onnx_set_output(node, 0, x);
}

const kr_onnx_op kr_values_operator = {"kerf.Values", import_values};
const kr_onnx_op kr_spatial_values_operator = {"kerf.SpatialValues", import_spatial_values};
const kr_onnx_op kr_permute_operator = {"kerf.Permute", import_permute};
const kr_onnx_op kr_strided_slice_operator = {"kerf.StridedSlice", import_strided_slice};
