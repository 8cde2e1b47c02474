/* What LiteRT's integer kernels accept. As in target.c, a form is here only if the builtin kernel
 * gets it right, and XNNPACK either does too or passes it up. */
#include <float.h>
#include <math.h>

#include "passes/legalize/image_resize.h"
#include "targets/litert/dtypes.h"
#include "targets/litert/litert.h"

#define ALL (BYTES | I16)

static const char scales_apart[] = "its scales are too far apart";
static const char sum_overflows[] = "its sums may overflow";

/* The most steps that a code can lie from zero. */
static double reach(kr_encoding encoding)
{
    kr_range codes = kr_codes_of(encoding.dtype);
    return (double)kr_max64(codes.high - encoding.zero, encoding.zero - codes.low);
}

static double ratio(kr_encoding from, kr_encoding to)
{
    return (double)from.scale / to.scale;
}

/* A factor above 1 begins with a left shift in 32 bits. */
static bool can_multiply(double greatest, double factor)
{
    return factor < 1 || 2 * factor * greatest < INT32_MAX;
}

static bool can_rescale(kr_encoding from, kr_encoding to)
{
    return can_multiply(reach(from), ratio(from, to));
}

bool kr_litert_requantizes(const kr_node *quantize)
{
    kr_encoding from = kr_encoding_of(quantize->inputs[0]->node);
    return from.scale && can_rescale(from, kr_encoding_of(quantize));
}

/* The bounds of a clamp become codes in 32 bits. */
static bool can_clamp(const kr_bounds *bounds, kr_encoding result)
{
    return !bounds || bounds->high == INFINITY || bounds->high / result.scale < INT32_MAX / 2.0;
}

static const char *unless(bool is_right, const char *objection)
{
    return is_right ? NULL : objection;
}

#define CHECK(name)                                                                                \
    static const char *check_##name(kr_builder *b, const kr_node *node, const kr_encoding *in,     \
                                    kr_encoding out)

/* ---- Elementwise ---- */

CHECK(rescale)
{
    (void)b;
    const kr_bounds *bounds = node->op == KR_OP_CLAMP ? &node->attrs.bounds : NULL;
    if (bounds && bounds->low < 0 && out.dtype == KR_I16)
        return "it has no 16-bit kernel for these bounds";
    return unless(can_rescale(in[0], out) && can_clamp(bounds, out), scales_apart);
}

/* The 8-bit ADD and MUL cut their result to 16 bits before they clamp it. */
enum { MOST_BYTE_STEPS = INT16_MAX - UINT8_MAX };

/* The 16-bit kernel aborts on a ratio of 2^14. */
CHECK(add)
{
    (void)b;
    double steps = reach(in[0]) * ratio(in[0], out) + reach(in[1]) * ratio(in[1], out);
    return unless(steps < (out.dtype == KR_I16 ? 0x1p28 : MOST_BYTE_STEPS) &&
                      can_clamp(node->activation, out),
                  scales_apart);
}

CHECK(mul)
{
    (void)b;
    double greatest = reach(in[0]) * reach(in[1]), factor = ratio(in[0], out) * in[1].scale;
    bool fits =
        out.dtype == KR_I16 ? can_multiply(greatest, factor) : greatest * factor < MOST_BYTE_STEPS;
    return unless(fits && in[0].scale * in[1].scale >= FLT_MIN && can_clamp(node->activation, out),
                  scales_apart);
}

/* With one slope it is LEAKY_RELU, which XNNPACK has. */
static bool is_leaky(kr_builder *b, const kr_node *prelu)
{
    double slope;
    return kr_splat_of(b, prelu->inputs[1], &slope);
}

CHECK(prelu)
{
    if (out.dtype == KR_I16 && !is_leaky(b, node))
        return "it has no integer kernel for 16-bit slopes";
    return unless(can_rescale(in[0], out) &&
                      can_multiply(reach(in[0]) * reach(in[1]), ratio(in[0], out) * in[1].scale),
                  scales_apart);
}

CHECK(hard_swish)
{
    (void)b, (void)node;
    return unless(ratio(in[0], out) < 64, scales_apart);
}

/* The 16-bit kernels multiply a code by 12,288 times its scale, in 32 bits. */
CHECK(sigmoid)
{
    (void)b, (void)node;
    return unless(out.dtype != KR_I16 || (in[0].scale < 2 && in[0].scale > 0x1p-29), scales_apart);
}

/* The greatest slope and curvature of a function whose result is within this magnitude. */
static void derivatives(kr_op op, double top, double *slope, double *curvature)
{
    switch (op) {
    case KR_OP_EXP: *slope = *curvature = top; break;
    case KR_OP_LOG: *slope = exp(top), *curvature = exp(2 * top); break;
    case KR_OP_RSQRT: *slope = pow(top, 3) / 2, *curvature = 0.75 * pow(top, 5); break;
    default: *slope = 1.13, *curvature = 0.8; break; /* GELU */
    }
}

/* In 16 bits these functions are interpolated in a table with an entry for every 128 codes. That
 * must stay within a quarter of an 8-bit step of the truth, except just short of saturating; and
 * the rise between two entries must not wrap. */
CHECK(table)
{
    (void)b;
    if (out.dtype != KR_I16)
        return unless(node->op != KR_OP_RSQRT || sqrtf(in[0].scale) * out.scale > 0x1p-19,
                      scales_apart);
    double spacing = 128.0 * in[0].scale, slope, curvature;
    derivatives(node->op, kr_encoding_bounds(out).high, &slope, &curvature);
    return unless(curvature * spacing * spacing / 8 < 64.0 * out.scale &&
                      slope * spacing < 4096.0 * out.scale,
                  "its 16-bit table is too coarse for this range");
}

CHECK(comparison)
{
    (void)b, (void)node, (void)out;
    return unless(kr_encoding_equal(in[0], in[1]), "its operands' encodings differ");
}

/* ---- Sums ---- */

/* Whether so many terms fit 32 bits. A count that is not known is trusted to stay below 2^16. */
static bool can_sum(kr_dim terms, double greatest)
{
    return (kr_is_static(terms) ? (double)terms : 0x1p16) * greatest < INT32_MAX;
}

CHECK(sum)
{
    kr_dim terms = 1;
    for (int axis = 0; axis < kr_rank(node->outputs); axis++)
        if (kr_has_axis(node->attrs.axes, axis))
            terms = kr_dim_mul(b->dims, terms, kr_size(node->inputs[0], axis));
    if (!can_sum(terms, out.dtype == KR_I16 ? 0x1p15 : UINT8_MAX))
        return sum_overflows;
    return unless(ratio(in[0], out) < 0x1p8 && ratio(in[0], out) > 0x1p-24, scales_apart);
}

CHECK(pool)
{
    (void)b;
    const int64_t *size = node->attrs.window.size;
    if (node->op == KR_OP_AVERAGE_POOL && !can_sum(size[0] * size[1], 2 * reach(in[0])))
        return sum_overflows;
    return unless(can_clamp(node->activation, out), scales_apart);
}

/* The 16-bit kernel counts anything more than 10 below a row's greatest as just 10 below. In a row
 * of this length, that adds up to a hundredth. */
CHECK(softmax)
{
    enum { LONGEST_ROW = 256 };
    if (out.dtype != KR_I16)
        return NULL;
    if (!kr_dim_at_most(b->dims, kr_size(node->outputs, -1), LONGEST_ROW))
        return "its rows are too long for the 16-bit kernel to be exact";
    return unless(can_multiply(UINT16_MAX, in[0].scale * (UINT16_MAX / 10.0)), scales_apart);
}

/* XNNPACK fails the whole model on a factor of 256, and the 16-bit kernels go wrong at 128. */
CHECK(product)
{
    const kr_value *right = node->inputs[1];
    if (node->op != KR_OP_MATMUL &&
        (out.dtype == KR_U8 ? in[1].dtype != KR_U8 : in[1].dtype != KR_I8 || in[1].zero))
        return "it has no integer kernel for such weights";
    kr_dim terms = kr_size(right, -1);
    if (node->op == KR_OP_MATMUL)
        terms = kr_size(right, node->attrs.matmul.transpose_rhs ? -1 : -2);
    else if (node->op != KR_OP_DENSE)
        terms = kr_shape_count(b->dims, kr_shape_with(right->shape, node->attrs.conv.out_axis, 1));
    if (out.dtype != KR_I16 && kr_is_static(terms) && !can_sum(terms, reach(in[0]) * reach(in[1])))
        return sum_overflows;
    double factor = ratio(in[0], out) * in[1].scale;
    return unless(in[0].scale * in[1].scale >= FLT_MIN && factor > 0x1p-31 &&
                      factor < (out.dtype == KR_I16 ? 127 : 255) &&
                      can_clamp(node->activation, out),
                  scales_apart);
}

/* The signed kernels hold the distance between samples in 1,024ths of a pixel, and what that
 * misses adds up along the axis. */
CHECK(resize)
{
    (void)in;
    if (node->attrs.resize.filter == KR_NEAREST || out.dtype == KR_U8)
        return NULL;
    bool corners = kr_image_resize_grid(b->dims, node) == KR_IMAGE_ALIGN_CORNERS;
    for (int axis = 1; axis <= 2; axis++) {
        kr_dim from = kr_size(node->inputs[0], axis), to = kr_size(node->outputs, axis);
        if (!kr_is_static(from) || !kr_is_static(to)) {
            bool is_exact = from == to;
            for (int factor = 2; factor <= 64 && !corners; factor *= 2)
                is_exact |= kr_dim_mul(b->dims, from, factor) == to;
            if (!is_exact)
                return "its samples may drift";
        } else if (to > 1) {
            double distance = 1024.0 * (double)(from - corners) / (double)(to - corners);
            double drift = fabs(distance - round(distance)) * (double)to / 1024;
            if (drift > (out.dtype == KR_I16 ? 0 : 0x1p-7))
                return "its samples would drift";
        }
    }
    return NULL;
}

#define KEEPS(dtypes, ...) {dtypes, __VA_ARGS__, .keeps_encoding = true}
#define MOVES KEEPS(ALL, 0)

/* The slow 8-bit kernels are those that XNNPACK lacks, and that take from 2 to 400 times as long as
 * its float ones with both conversions. It has no 16-bit kernels at all, so those are meant for
 * other runtimes, and count as slow only where they are inexact too.
 *
 * DIV is absent: it fails the inference on a divisor that rounds to 0, and shifts small quotients
 * by more than 31 bits, so that they come out huge. */
static const kr_integer_support ops[KR_OP_COUNT] = {
    [KR_OP_ABS] = {I8 | I16, I8, .check = check_rescale},
    [KR_OP_SQRT] = {I8 | I16, ALL},
    [KR_OP_RSQRT] = {I8 | I16, ALL, .check = check_table},
    [KR_OP_EXP] = {I8 | I16, ALL, .check = check_table},
    [KR_OP_LOG] = {I8 | I16, ALL, .check = check_table},
    [KR_OP_TANH] = {ALL, .fixed_range = {-1, 1}, .check = check_sigmoid},
    [KR_OP_SIGMOID] = {ALL, .fixed_range = {0, 1}, .check = check_sigmoid},
    [KR_OP_GELU] = {ALL, ALL, .check = check_table},
    [KR_OP_GELU_TANH] = {ALL, ALL, .check = check_table},
    [KR_OP_HARD_SWISH] = {BYTES, BYTES, .check = check_hard_swish},
    [KR_OP_ELU] = {I8},
    [KR_OP_CLAMP] = {ALL, BYTES, .check = check_rescale},

    [KR_OP_ADD] = {ALL, .check = check_add},
    [KR_OP_SUB] = {ALL, .check = check_add},
    [KR_OP_MUL] = {ALL, .check = check_mul},
    [KR_OP_MIN] = KEEPS(ALL, 0),
    [KR_OP_MAX] = KEEPS(ALL, 0),
    [KR_OP_PRELU] = {ALL, BYTES, .check = check_prelu, .is_fast = is_leaky},
    [KR_OP_EQUAL] = KEEPS(BYTES, .check = check_comparison),
    [KR_OP_NOT_EQUAL] = KEEPS(BYTES, .check = check_comparison),
    [KR_OP_LESS] = KEEPS(BYTES, .check = check_comparison),
    [KR_OP_LESS_EQUAL] = KEEPS(BYTES, .check = check_comparison),
    [KR_OP_SELECT] = MOVES,

    [KR_OP_REDUCE_SUM] = {ALL, .check = check_sum},
    [KR_OP_REDUCE_MEAN] = {ALL, .check = check_sum},
    [KR_OP_REDUCE_MIN] = KEEPS(ALL, 0),
    [KR_OP_REDUCE_MAX] = KEEPS(ALL, 0),
    [KR_OP_ARG_MIN] = {BYTES},
    [KR_OP_ARG_MAX] = {BYTES},
    [KR_OP_SOFTMAX] = {ALL, ALL, .fixed_range = {0, 1}, .check = check_softmax},
    [KR_OP_LOG_SOFTMAX] = {BYTES, .fixed_range = {-255 / 16.0, 1 / 16.0}},

    [KR_OP_MATMUL] = {I8 | I16, .wants_symmetry = true, .check = check_product},
    [KR_OP_DENSE] = {ALL, .check = check_product},
    [KR_OP_CONV] = {ALL, .check = check_product},
    [KR_OP_CONV_TRANSPOSE] = {ALL, .check = check_product},
    [KR_OP_MAX_POOL] = KEEPS(ALL, .check = check_pool),
    [KR_OP_AVERAGE_POOL] = KEEPS(ALL, I8, .check = check_pool),
    [KR_OP_RESIZE] = KEEPS(ALL, .check = check_resize),

    [KR_OP_RESHAPE] = MOVES,
    [KR_OP_TRANSPOSE] = MOVES,
    [KR_OP_BROADCAST] = MOVES,
    [KR_OP_TILE] = MOVES,
    [KR_OP_REVERSE] = MOVES,
    [KR_OP_SLICE] = MOVES,
    [KR_OP_CONCAT] = MOVES,
    [KR_OP_PAD] = MOVES,
    [KR_OP_GATHER] = MOVES,
    [KR_OP_GATHER_ND] = MOVES,
};

const kr_quantized_support kr_litert_quantized = {
    ops, kr_litert_takes_hybrid, .rounds_positions_apart = true, .splits_transposed_groups = true};
