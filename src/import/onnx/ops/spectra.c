/* Fourier transforms, and the tables that go with them: windows and the mel filter bank. */
#include <math.h>

#include "formulas/fourier.h"
#include "formulas/indexing.h"
#include "import/onnx/ops/operands.h"

typedef enum window_kind { HANN, HAMMING, BLACKMAN } window_kind;

typedef struct cosine_sum {
    double terms[3];
} cosine_sum;

static cosine_sum coefficients_of(kr_onnx_node *node)
{
    window_kind kind = kr_onnx_variant(node);
    if (kind == HANN)
        return (cosine_sum){{0.5, -0.5}};
    if (kind == BLACKMAN)
        return (cosine_sum){{0.42, -0.5, 0.08}};
    if (kr_onnx_opset(node) < 29)
        return (cosine_sum){{25.0 / 46, -21.0 / 46}};
    return (cosine_sum){{kr_onnx_float(node, "alpha", 0.54F), -kr_onnx_float(node, "beta", 0.46F)}};
}

static void import_window(kr_builder *b, kr_onnx_node *node)
{
    kr_dim size = kr_size_of(b, kr_onnx_input(node, 0), "size");
    kr_dim period = kr_dim_sub(b->dims, size, !kr_onnx_int(node, "periodic", 1));
    kr_dtype dtype = kr_onnx_dtype(node, "output_datatype", KR_F32);
    kr_onnx_set_output(node, 0,
                       kr_cosine_window(b, coefficients_of(node).terms, size, period, dtype));
}

static kr_value *real_input(kr_builder *b, kr_onnx_node *node, int index, const char *name)
{
    return kr_cast(b, kr_as_scalar(b, kr_onnx_input(node, index), name), KR_F64);
}

/* The bins in which the filters start, peak and end. Mels are the logarithm of 700 + hertz. */
static kr_value *mel_corners(kr_builder *b, kr_onnx_node *node, kr_dim count, kr_dim dft_length)
{
    const double knee = 700;
    kr_value *low = kr_offset(b, real_input(b, node, 3, "lower_edge_hertz"), knee);
    kr_value *high = kr_offset(b, real_input(b, node, 4, "upper_edge_hertz"), knee);
    kr_value *span = kr_unary(b, KR_OP_LOG, kr_div(b, high, low));
    kr_value *step = kr_div(b, span, kr_dim_scalar(b, KR_F64, count));
    kr_value *mels = kr_mul(b, kr_cast(b, kr_iota(b, count), KR_F64), step);
    kr_value *hertz = kr_offset(b, kr_mul(b, kr_unary(b, KR_OP_EXP, mels), low), -knee);
    kr_value *bins = kr_mul(b, hertz, kr_dim_scalar(b, KR_F64, kr_dim_add(b->dims, dft_length, 1)));
    return kr_unary(b, KR_OP_FLOOR, kr_div(b, bins, real_input(b, node, 2, "sample_rate")));
}

/* Each filter is a triangle, which is 1 at its peak however narrow it is. */
static void import_mel_weights(kr_builder *b, kr_onnx_node *node)
{
    kr_dim filters = kr_size_of(b, kr_onnx_input(node, 0), "num_mel_bins");
    kr_dim dft_length = kr_size_of(b, kr_onnx_input(node, 1), "dft_length");
    kr_dim bins = kr_dim_add(b->dims, kr_dim_floor_div(b->dims, dft_length, 2), 1);
    kr_value *corners = mel_corners(b, node, kr_dim_add(b->dims, filters, 2), dft_length);
    kr_value *start = kr_slice_axis(b, corners, 0, 0, filters, 1);
    kr_value *peak = kr_slice_axis(b, corners, 0, 1, filters, 1);
    kr_value *end = kr_slice_axis(b, corners, 0, 2, filters, 1);

    kr_value *bin = kr_positions(b, KR_F64, KR_SHAPE(bins, filters), 0);
    kr_value *foot = kr_select(b, kr_binary(b, KR_OP_LESS, bin, peak), start, end);
    kr_value *width = kr_clamp(b, kr_unary(b, KR_OP_ABS, kr_sub(b, foot, peak)), 1, INFINITY);
    kr_value *drop = kr_div(b, kr_unary(b, KR_OP_ABS, kr_sub(b, bin, peak)), width);
    kr_value *y = kr_clamp(b, kr_scalar_binary(b, KR_OP_SUB, 1, drop), 0, INFINITY);
    kr_onnx_set_output(node, 0, kr_cast(b, y, kr_onnx_dtype(node, "output_datatype", KR_F32)));
}

static kr_dim transform_axis(kr_builder *b, kr_onnx_node *node, int rank)
{
    kr_dim axis;
    if (kr_onnx_opset(node) < 20) {
        axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", 1), rank);
    } else {
        kr_shape listed = kr_onnx_axis_list(b, node, 20, 2, rank);
        KR_REQUIRE(b, listed.rank <= 1, "there must be one axis");
        axis = listed.rank ? listed.dims[0] : rank - 2;
    }
    KR_REQUIRE(b, axis != rank - 1, "the last axis holds the parts of a complex number");
    return axis;
}

static void import_dft(kr_builder *b, kr_onnx_node *node)
{
    kr_dim axis = transform_axis(b, node, kr_rank(kr_onnx_input_of_rank(b, node, 2)));
    bool inverse = kr_onnx_int(node, "inverse", 0), onesided = kr_onnx_int(node, "onesided", 0);
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_DFT,
                                .fourier = {(int)axis, inverse, onesided}};
    kr_roles in = kr_onnx_roles(node, 1, 2);
    if (kr_is_static(axis))
        kr_onnx_composite(b, node, attrs, in);
    else
        kr_onnx_set_output(node, 0, kr_dft(b, in.items[0], in.items[1], axis, inverse, onesided));
}

static void import_stft(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_STFT,
                                .fourier = {1, .onesided = kr_onnx_int(node, "onesided", 1)}};
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, 2, 4));
}

#define LENGTH_LIMITS "a length above 2^26, or with a prime factor above 8192"

const kr_onnx_op kr_onnx_spectra_ops[] = {
    {"BlackmanWindow", import_window, BLACKMAN},
    {"DFT", import_dft, .limits = LENGTH_LIMITS},
    {"HammingWindow", import_window, HAMMING},
    {"HannWindow", import_window, HANN},
    {"MelWeightMatrix", import_mel_weights},
    {"STFT", import_stft, .limits = LENGTH_LIMITS},
    {0},
};
