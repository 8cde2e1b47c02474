/* F.interpolate. */
#include <math.h>

#include "import/pytorch/ops/shared.h"
#include "ir/sampling.h"

enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, SMOOTH_LINEAR, SMOOTH_CUBIC };

/* The floor of the float64 product. */
static kr_dim scaled_size(kr_builder *b, kr_dim size, double factor)
{
    enum { FINEST = 64 };
    KR_REQUIRE(b, factor > 0 && factor * FINEST < KR_MAX_RUNTIME_DIM,
               "a scale factor must be positive, and modest");
    for (int64_t divisor = 1; divisor <= FINEST; divisor *= 2)
        if (factor * (double)divisor == floor(factor * (double)divisor))
            return kr_dim_floor_div(
                b->dims, kr_dim_mul(b->dims, size, (int64_t)(factor * (double)divisor)), divisor);
    kr_value *product = kr_cast(b, kr_scale(b, kr_dim_scalar(b, KR_F64, size), factor), KR_I64);
    return kr_dim_max(b->dims, kr_element_as_dim(b, product, 0), 0);
}

/* Sets the sizes, and gives each axis the factor that places its samples, or 0. */
static void read_sizes(kr_aten_node *node, const kr_value *x, kr_resize_attrs *attrs,
                       double *factors)
{
    static const char *const names[] = {"scales_d", "scales_h", "scales_w"};
    int count = kr_rank(x) - 2;
    kr_aten_arg sizes = kr_aten_named(node, "output_size"),
                listed = kr_aten_named(node, "scale_factors");
    KR_REQUIRE(node->b,
               count >= 1 && count <= KR_MAX_SPATIAL &&
                   kr_aten_length(sizes ? sizes : listed) == count,
               "there must be a size or a factor for each spatial axis");
    for (int i = 0; i < count; i++) {
        int axis = i + 2;
        factors[axis] =
            listed
                ? kr_aten_real_of(node, kr_aten_item(listed, i))
                : kr_aten_real(node, count == 1 ? "scales" : names[KR_MAX_SPATIAL - count + i], 0);
        attrs->size.dims[axis] = sizes ? kr_aten_dim_of(node, kr_aten_item(sizes, i))
                                       : scaled_size(node->b, kr_size(x, axis), factors[axis]);
        factors[axis] = factors[axis] > 0 ? factors[axis] : 0;
        attrs->scale[axis] = (float)factors[axis];
        attrs->axes |= KR_AXIS(axis);
        kr_dim_assume_positive(node->b->dims, kr_size(x, axis));
        kr_dim_assume_positive(node->b->dims, attrs->size.dims[axis]);
    }
}

/* PyTorch multiplies by the rounded inverse of the scale, which at a tie can pick another element
 * than dividing by the scale does. */
static kr_value *nearest_places(kr_builder *b, kr_dim from, kr_dim to, double factor, double shift)
{
    kr_value *step = kr_dim_scalar(b, KR_F32, from);
    step = factor != 0 ? kr_scalar(b, KR_F32, 1 / factor)
                       : kr_div(b, step, kr_dim_scalar(b, KR_F32, to));
    kr_value *places = kr_mul(b, kr_offset(b, kr_cast(b, kr_iota(b, to), KR_F32), shift), step);
    places = kr_cast(b, kr_unary(b, KR_OP_FLOOR, places), KR_I32);
    return kr_binary(b, KR_OP_MIN, places, kr_dim_scalar(b, KR_I32, kr_dim_sub(b->dims, from, 1)));
}

static bool resize_agrees(kr_builder *b, kr_sampling s, const kr_value *places, double factor)
{
    /* With a small whole factor, no rounding reaches the next element. */
    enum { SMALL_FACTOR = 32 };
    int64_t whole = kr_whole_factor(b->dims, s.from, s.to);
    if (!kr_is_static(s.from) || !kr_constant_of(places))
        return whole && whole <= SMALL_FACTOR && (factor == 0 || factor == (double)whole);
    const int64_t *expected = kr_constant_ints(b->arena, kr_constant_of(places));
    for (int64_t i = 0; i < s.to; i++)
        if (kr_sampling_nearest(s, i) != expected[i])
            return false;
    return true;
}

static void import_interpolation(kr_builder *b, kr_aten_node *node)
{
    int mode = node->variant;
    kr_value *x = kr_aten_input(node, 0);
    kr_resize_attrs attrs = {.grid = KR_GRID_HALF_PIXEL, .size = x->shape};
    double factors[KR_MAX_RANK] = {0};
    read_sizes(node, x, &attrs, factors);
    if (mode == NEAREST || mode == NEAREST_EXACT) {
        attrs.grid = mode == NEAREST ? KR_GRID_ASYMMETRIC : KR_GRID_HALF_PIXEL;
        attrs.rounding = mode == NEAREST ? KR_ROUND_DOWN : KR_ROUND_HALF_UP;
        for (int axis = 2; axis < kr_rank(x); axis++) {
            kr_sampling s = {&attrs, axis, kr_size(x, axis), attrs.size.dims[axis]};
            KR_REQUIRE(b, s.from != 0, "an empty axis cannot be resized");
            kr_value *places =
                nearest_places(b, s.from, s.to, factors[axis], mode == NEAREST ? 0 : 0.5);
            if (!resize_agrees(b, s, places, factors[axis])) {
                x = kr_gather(b, x, places, axis);
                attrs.axes &= ~KR_AXIS(axis);
            }
        }
        kr_aten_set(node, kr_resize(b, x, attrs));
        return;
    }

    attrs.filter = mode == LINEAR || mode == SMOOTH_LINEAR ? KR_LINEAR : KR_CUBIC;
    attrs.antialias = attrs.exclude_outside = mode >= SMOOTH_LINEAR;
    attrs.cubic_a = attrs.filter == KR_LINEAR ? 0 : attrs.antialias ? -0.5 : -0.75;
    if (kr_aten_flag(node, "align_corners"))
        attrs.grid = KR_GRID_ALIGN_CORNERS;
    if (attrs.grid == KR_GRID_ALIGN_CORNERS && attrs.antialias)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has both antialias and align_corners");
    for (int axis = 2; axis < kr_rank(x) && mode != CUBIC; axis++)
        if (attrs.size.dims[axis] == kr_size(x, axis)) /* it is copied, whatever the factor */
            attrs.scale[axis] = 0;
    if (!kr_is_float(x->dtype))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "PyTorch interpolates bytes in fixed point\nconvert the image to float first");
    kr_aten_set(node, kr_resize(b, x, attrs));
}

#define BYTES "uint8"

const kr_aten_op kr_aten_interpolation_ops[] = {
    {"_upsample_bicubic2d_aa", import_interpolation, SMOOTH_CUBIC,
     .limits = BYTES ", or align_corners"},
    {"_upsample_bilinear2d_aa", import_interpolation, SMOOTH_LINEAR,
     .limits = BYTES ", or align_corners"},
    {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
     import_interpolation, NEAREST_EXACT},
    {"upsample_bicubic2d", import_interpolation, CUBIC, .limits = BYTES},
    {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", import_interpolation, LINEAR,
     .limits = BYTES},
    {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", import_interpolation, NEAREST},
    {0},
};
