/* Weights of a few bits, packed in blocks that each have a scale. */
#include "import/onnx/ops/block_weights.h"

#include <math.h>

#include "formulas/indexing.h"
#include "import/onnx/held.h"
#include "import/onnx/ops/codes.h"
#include "ir/encoding.h"

enum { BITS = 8 };

int kr_onnx_field_bits(kr_builder *b, kr_onnx_node *node, const char *name)
{
    int64_t bits = kr_onnx_int(node, name, 4);
    if (bits != 2 && bits != 4 && bits != BITS)
        kr_fail(b->ctx, KR_UNSUPPORTED, "its weights must have 2, 4 or 8 bits");
    return (int)bits;
}

/* ---- MatMulNBits ---- */

static const kr_constant *constant_input(kr_builder *b, kr_onnx_node *node, int index,
                                         const char *name, kr_shape shape)
{
    const kr_constant *c = kr_constant_of(kr_onnx_input(node, index));
    if (!c)
        kr_fail(b->ctx, KR_UNSUPPORTED, "%s must be constant, not computed at run time", name);
    kr_shape_check(b->dims, shape);
    KR_REQUIRE(b, kr_static_count(c->shape) == kr_static_count(shape), "%s must fill the shape %s",
               name, kr_shape_text(b->dims, shape));
    return kr_constant_reshape(b->arena, c, shape);
}

/* The fields, less the middle one, of a matrix whose rows each start a byte. */
static const kr_constant *unpacked_input(kr_builder *b, kr_onnx_node *node, int index,
                                         const char *name, kr_shape shape, int bits)
{
    int64_t rows = shape.dims[0], row_size = (shape.dims[1] * bits + BITS - 1) / BITS;
    const kr_constant *c = constant_input(b, node, index, name, KR_SHAPE(rows, row_size));
    KR_REQUIRE(b, c->dtype == KR_U8, "%s must be uint8", name);
    c = kr_constant_unpack(b->arena, c, KR_SHAPE(rows, row_size * BITS / bits),
                           (kr_packing){bits, KR_OFFSET_BINARY});
    return kr_constant_slice(b->arena, c, 1, 0, shape.dims[1], 1);
}

static const kr_constant *block_zeros(kr_builder *b, kr_onnx_node *node, int index, kr_shape shape,
                                      int bits)
{
    static const char name[] = "the zero points";
    const kr_value *given = kr_onnx_optional_input(node, index);
    if (!given)
        return kr_constant_of(kr_full(b, KR_F32, KR_SHAPE(1, 1), 0));
    if (!kr_is_float(given->dtype))
        return kr_constant_cast(b->arena, unpacked_input(b, node, index, name, shape, bits),
                                KR_F32);
    kr_value *zeros = kr_constant_value(b, constant_input(b, node, index, name, shape));
    return kr_constant_of(kr_offset(b, kr_cast(b, zeros, KR_F32), -ldexp(1, bits - 1)));
}

/* The fields of bytes that are not constant, as float32. Each row of `shape` starts a byte. */
static kr_value *fields_of(kr_builder *b, kr_value *bytes, kr_shape shape, int bits)
{
    KR_REQUIRE(b, bytes->dtype == KR_U8, "packed numbers must be uint8");
    int each = BITS / bits;
    double places[BITS];
    for (int i = 0; i < each; i++)
        places[i] = ldexp(1, -bits * i);
    kr_shape rows = KR_SHAPE(shape.dims[0], (shape.dims[1] + each - 1) / each, 1);
    kr_value *x = kr_cast(b, kr_reshape(b, bytes, rows), KR_F32);
    x = kr_unary(b, KR_OP_FLOOR, kr_mul(b, x, kr_reals(b, KR_F32, KR_SHAPE(each), places)));
    kr_value *higher = kr_unary(b, KR_OP_FLOOR, kr_scale(b, x, ldexp(1, -bits)));
    x = kr_merge_axes(b, kr_sub(b, x, kr_scale(b, higher, ldexp(1, bits))), 1, 3);
    return kr_slice_axis(b, x, 1, 0, shape.dims[1], 1);
}

enum { WEIGHTS = 1, SCALES, ZEROS };

static kr_value *decode_at_run_time(kr_builder *b, kr_onnx_node *node, kr_shape blocks,
                                    int64_t block, int bits)
{
    kr_shape shape = KR_SHAPE(blocks.dims[0], blocks.dims[1] * block);
    kr_value *codes = fields_of(b, kr_onnx_input(node, WEIGHTS), shape, bits);
    codes = kr_split_axis(b, codes, 1, KR_SHAPE(blocks.dims[1], block));
    kr_value *zeros = kr_onnx_optional_input(node, ZEROS);
    if (!zeros)
        zeros = kr_full(b, KR_F32, blocks, ldexp(1, bits - 1));
    zeros = kr_is_float(zeros->dtype) ? kr_reshape(b, kr_cast(b, zeros, KR_F32), blocks)
                                      : fields_of(b, zeros, blocks, bits);
    kr_value *scales = kr_reshape(b, kr_cast(b, kr_onnx_input(node, SCALES), KR_F32), blocks);
    codes = kr_sub(b, codes, kr_unsqueeze(b, zeros, 2));
    return kr_reshape(b, kr_mul(b, codes, kr_unsqueeze(b, scales, 2)), shape);
}

static kr_value *decode_blocks(kr_builder *b, kr_onnx_node *node, int index, kr_shape shape,
                               kr_shape blocks, int bits)
{
    kr_coded weights = {unpacked_input(b, node, index, "the weights", shape, bits)};
    weights.range = weights.codes->codes;
    weights.scales =
        kr_constant_cast(b->arena, constant_input(b, node, SCALES, "the scales", blocks), KR_F32);
    weights.zeros = block_zeros(b, node, ZEROS, blocks, bits);
    weights.allows_hybrid = true;
    return kr_constant_value(b, kr_constant_decode(b->arena, weights));
}

static kr_value *block_weights(kr_builder *b, kr_onnx_node *node, kr_shape blocks, int64_t block,
                               int bits)
{
    for (int i = WEIGHTS; i <= ZEROS; i++)
        if (kr_onnx_optional_input(node, i) && !kr_constant_of(kr_onnx_input(node, i)))
            return decode_at_run_time(b, node, blocks, block, bits);
    kr_shape shape = KR_SHAPE(blocks.dims[0], blocks.dims[1] * block);
    return decode_blocks(b, node, WEIGHTS, shape, blocks, bits);
}

static void import_bits_product(kr_builder *b, kr_onnx_node *node)
{
    enum { GROUPS = ZEROS + 1, BIAS };
    int64_t inputs = kr_onnx_count(b, node, "K"), outputs = kr_onnx_count(b, node, "N");
    int64_t block = kr_onnx_count(b, node, "block_size");
    int bits = kr_onnx_field_bits(b, node, "bits");
    kr_onnx_has(node, "accuracy_level"); /* a hint */
    if (kr_onnx_optional_input(node, GROUPS) || kr_onnx_int(node, "weight_prepacked", 0))
        kr_fail(b->ctx, KR_UNSUPPORTED, "its weights are reordered");
    KR_REQUIRE(b, block % BITS == 0, "block_size must be a multiple of 8");

    kr_shape blocks = KR_SHAPE(outputs, (inputs + block - 1) / block);
    kr_value *matrix = block_weights(b, node, blocks, block, bits);

    kr_value *x = kr_cast(b, kr_onnx_input_of_rank(b, node, 1), KR_F32);
    kr_same_size(b->dims, kr_size(x, -1), "the input's features", inputs, "K");
    kr_shape none = kr_shape_filled(kr_rank(x), 0);
    x = kr_pad(b, x, none, kr_shape_with(none, none.rank - 1, kr_size(matrix, 1) - inputs),
               KR_PAD_CONSTANT, NULL);
    kr_onnx_set_biased_output(b, node, kr_dense(b, x, matrix, NULL), BIAS);
}

/* ---- GatherBlockQuantized ---- */

kr_value *kr_onnx_unpacked_input(kr_builder *b, kr_onnx_node *node, int index, const char *name,
                                 kr_shape shape, int bits)
{
    kr_dim rows = kr_static_count(kr_shape_between(shape, 0, shape.rank - 1));
    kr_shape matrix = KR_SHAPE(rows, shape.dims[shape.rank - 1]);
    const kr_constant *fields = unpacked_input(b, node, index, name, matrix, bits);
    return kr_reshape(b, kr_constant_value(b, fields), shape);
}

static kr_value *block_table(kr_builder *b, kr_onnx_node *node)
{
    kr_value *codes = kr_onnx_numbers_input(node, 0), *scales = kr_onnx_input(node, SCALES);
    kr_value *zeros = kr_onnx_numbers_input(node, ZEROS);
    KR_REQUIRE(b, codes && kr_rank(codes) > 0, "the table must be a tensor");
    if (!kr_constant_of(codes) || !kr_constant_of(scales) || kr_is_float(codes->dtype))
        kr_fail(b->ctx, KR_UNSUPPORTED, "its table must be a constant of integers");
    int last = kr_rank(codes) - 1;
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "quantize_axis", 1), last + 1);
    int64_t block = kr_onnx_has(node, "block_size") ? kr_onnx_count(b, node, "block_size") : 128;
    int bits = kr_onnx_field_bits(b, node, "bits");
    if (!kr_onnx_held_type(node, 0)) {
        kr_require_rank(b->dims, scales, "the scales", last + 1);
        kr_shape shape = kr_shape_with(codes->shape, last, kr_size(codes, last) * BITS / bits);
        if (axis == 1 && last == 1 && shape.dims[1] % block == 0) /* a layer may share this */
            return decode_blocks(b, node, 0, shape, kr_shape_with(shape, 1, shape.dims[1] / block),
                                 bits);
        codes = kr_onnx_unpacked_input(b, node, 0, "the table", shape, bits);
        if (zeros)
            zeros = kr_onnx_unpacked_input(b, node, ZEROS, "the zero points", scales->shape, bits);
    }
    return kr_onnx_dequantize_blocks(b, codes, scales, zeros, axis, block);
}

/* An index that is out of range finds zeros. */
static void import_block_lookup(kr_builder *b, kr_onnx_node *node)
{
    kr_value *table = block_table(b, node);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "gather_axis", 0), kr_rank(table));
    kr_dim count = kr_size(table, axis);
    KR_REQUIRE(b, count > 0, "the table must not be empty");
    kr_value *asked = kr_clamp(b, kr_onnx_input(node, 1), -(double)count - 1, (double)count);
    asked = kr_wrap_axis_indices(b, kr_cast(b, asked, KR_I32), count);
    kr_value *indices = kr_clamp(b, asked, 0, (double)count - 1);
    kr_value *rows = kr_gather(b, table, indices, axis);
    kr_value *found = kr_binary(b, KR_OP_EQUAL, asked, indices);
    for (int i = axis + 1; i < kr_rank(table); i++)
        found = kr_unsqueeze(b, found, kr_rank(found));
    rows = kr_select(b, found, rows, kr_scalar(b, KR_F32, 0));
    kr_onnx_set_output(node, 0, kr_cast(b, rows, kr_onnx_input(node, SCALES)->dtype));
}

/* ---- MatMulBnb4: the 4-bit floats of bitsandbytes, in blocks that run across the rows ---- */

enum { FP4, NF4 };

/* NF4's numbers are quantiles of the normal distribution (Dettmers and others, 2023). */
static const float bnb4_numbers[][16] = {
    [FP4] = {0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 1 / 2.F, 1 / 6.F, 1 / 4.F, 0, -1 / 192.F, -2 / 3.F,
             -1, -1 / 3.F, -1 / 2.F, -1 / 6.F, -1 / 4.F},
    [NF4] = {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F,
             0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F,
             0.72295684F, 1},
};

static void import_bnb4_product(kr_builder *b, kr_onnx_node *node)
{
    int64_t inputs = kr_onnx_count(b, node, "K"), outputs = kr_onnx_count(b, node, "N");
    int64_t block = kr_onnx_count(b, node, "block_size"), count = inputs * outputs;
    int64_t type = kr_onnx_required_int(node, "quant_type");
    KR_REQUIRE(b, type == FP4 || type == NF4, "quant_type must be 0 or 1");
    kr_onnx_has(node, "training_mode");
    if (!kr_onnx_int(node, "transB", 1))
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has a transB of 0, which is for training");
    const kr_constant *pairs =
        constant_input(b, node, WEIGHTS, "the weights", KR_SHAPE((count + 1) / 2));
    KR_REQUIRE(b, pairs->dtype == KR_U8, "the weights must be uint8");
    const unsigned char *bytes = kr_constant_dense(b->arena, pairs)->bytes;
    const double *scales = kr_constant_reals(
        b->arena, constant_input(b, node, SCALES, "absmax", KR_SHAPE((count + block - 1) / block)));
    float *weights = KR_NEW(b->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        weights[i] =
            bnb4_numbers[type][bytes[i / 2] >> (i % 2 ? 0 : 4) & 15] * (float)scales[i / block];
    kr_value *matrix = kr_constant_value(
        b, kr_constant_view(b->arena, KR_F32, KR_SHAPE(outputs, inputs), weights, NULL));
    kr_value *x = kr_onnx_input_of_rank(b, node, 1);
    kr_onnx_set_output(node, 0,
                       kr_cast(b, kr_dense(b, kr_cast(b, x, KR_F32), matrix, NULL), x->dtype));
}

const kr_onnx_op kr_onnx_block_weights_ops[] = {
    {"com.microsoft.GatherBlockQuantized", import_block_lookup,
     .limits = "a table that is not constant, or is of floats"},
    {"com.microsoft.MatMulBnb4", import_bnb4_product,
     .limits = "weights that are not constant, or transB of 0"},
    {"com.microsoft.MatMulNBits", import_bits_product,
     .limits = "weights that are reordered, or have other than 2, 4 or 8 bits"},
    {0},
};
