/* Operators on the bits of elements. */
#include "import/onnx/ops/operands.h"

static void import_bitcast(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    KR_REQUIRE(b, kr_onnx_has(node, "to"), "the attribute to is missing");
    kr_dtype dtype = kr_onnx_dtype(node, "to", x->dtype);
    KR_REQUIRE(b, kr_dtype_size(x->dtype) == kr_dtype_size(dtype), "%s and %s differ in size",
               kr_dtype_name(x->dtype), kr_dtype_name(dtype));
    kr_onnx_set_output(node, 0, kr_bitcast(b, x, dtype));
}

/* Packing changes the base: codes are the digits of a group's number, whose bits fill words. Digits
 * lie along the last axis, the least significant first. */
typedef struct numeral {
    int64_t radix;
    int length;
    int64_t greatest;
    int64_t places[64]; /* the powers of the radix, up to `length`; the last may be saturated */
} numeral;

static numeral numeral_of(int64_t radix, int length)
{
    numeral n = {radix, length, .places = {1}};
    for (int i = 0; i < length; i++) {
        n.greatest += (radix - 1) * n.places[i];
        n.places[i + 1] = n.greatest + (n.greatest < INT64_MAX);
    }
    return n;
}

static kr_dtype dtype_for(const numeral *n)
{
    return n->greatest < INT32_MAX ? KR_I32 : KR_I64;
}

static kr_value *sum_last_axis(kr_builder *b, kr_value *x)
{
    kr_axes last = KR_AXIS(kr_onnx_axis(b, -1, kr_rank(x)));
    return kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, x, last), last);
}

/* An incomplete last numeral is filled with zeros. */
static kr_value *join_digits(kr_builder *b, kr_value *digits, numeral n)
{
    int last = kr_rank(digits) - 1;
    kr_dim given = kr_size(digits, last), count = kr_dim_ceil_div(b->dims, given, n.length);
    kr_dim missing = kr_dim_sub(b->dims, kr_dim_mul(b->dims, count, n.length), given);
    kr_shape none = kr_shape_filled(last + 1, 0);
    digits = kr_pad(b, kr_cast(b, digits, dtype_for(&n)), none, kr_shape_with(none, last, missing),
                    KR_PAD_CONSTANT, NULL);
    digits = kr_split_axis(b, digits, last, KR_SHAPE(count, n.length));
    kr_value *terms = kr_mul(b, digits, kr_ints(b, digits->dtype, KR_SHAPE(n.length), n.places));
    return sum_last_axis(b, terms);
}

/* A quotient that is below `limit`. Targets lack an int64 division, so it counts multiples. */
static kr_value *small_quotient(kr_builder *b, kr_value *x, kr_value *divisors, int64_t limit)
{
    if (x->dtype == KR_I32)
        return kr_div(b, x, divisors);
    int rank = kr_rank(x);
    kr_value *counts = kr_offset(b, kr_cast(b, kr_iota(b, limit - 1), KR_I64), 1);
    kr_value *multiples = kr_mul(b, kr_unsqueeze(b, divisors, 1), counts);
    kr_value *fits = kr_binary(b, KR_OP_LESS_EQUAL, multiples, kr_unsqueeze(b, x, rank));
    return sum_last_axis(b, kr_cast(b, fits, KR_I32));
}

static kr_value *split_digits(kr_builder *b, kr_value *numbers, numeral n)
{
    int rank = kr_rank(numbers);
    kr_dtype dtype = dtype_for(&n);
    numbers = kr_unsqueeze(b, kr_cast(b, numbers, dtype), rank);
    kr_value *lower =
        kr_binary(b, KR_OP_MOD, numbers, kr_ints(b, dtype, KR_SHAPE(n.length), n.places + 1));
    kr_value *places = kr_ints(b, dtype, KR_SHAPE(n.length), n.places);
    return kr_merge_axes(b, small_quotient(b, lower, places, n.radix), rank - 1, rank + 1);
}

static numeral group_of(kr_builder *b, kr_onnx_node *node)
{
    if (kr_onnx_has(node, "bits")) {
        int64_t bits = kr_onnx_required_int(node, "bits");
        KR_REQUIRE(b, bits >= 1 && bits <= 8, "bits must be from 1 to 8");
        KR_REQUIRE(b, !kr_onnx_has(node, "radix") && !kr_onnx_has(node, "group_size"),
                   "bits excludes radix and group_size");
        return numeral_of((int64_t)1 << bits, 1);
    }
    int64_t radix = kr_onnx_count(b, node, "radix"), length = kr_onnx_count(b, node, "group_size");
    KR_REQUIRE(b, radix >= 2 && radix <= 256, "radix must be from 2 to 256");
    for (int64_t i = 0, room = INT64_MAX; i < length; i++, room /= radix)
        KR_REQUIRE(b, room >= radix, "a group must fit in int64");
    return numeral_of(radix, (int)length);
}

static numeral in_bits(numeral group)
{
    int length = 1;
    for (int64_t rest = group.greatest; rest > 1; rest /= 2)
        length++;
    return numeral_of(2, length);
}

static numeral word_of(kr_builder *b, kr_dtype dtype)
{
    KR_REQUIRE(b, dtype == KR_U8 || dtype == KR_U32, "words must be uint8 or uint32, not %s",
               kr_dtype_name(dtype));
    return numeral_of(2, 8 * kr_dtype_size(dtype));
}

static void import_pack(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    KR_REQUIRE(b, x->dtype == KR_U8, "codes must be uint8, not %s", kr_dtype_name(x->dtype));
    int last = kr_rank(x) - 1, axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), last + 1);
    kr_dtype dtype = kr_onnx_dtype(node, "output_type", KR_U8);
    numeral group = group_of(b, node), word = word_of(b, dtype);
    kr_value *numbers = join_digits(b, kr_move_axis(b, x, axis, last), group);
    kr_value *words = join_digits(b, split_digits(b, numbers, in_bits(group)), word);
    kr_onnx_set_output(node, 0, kr_cast(b, kr_move_axis(b, words, last, axis), dtype));
}

static void import_unpack(kr_builder *b, kr_onnx_node *node)
{
    kr_dims *dims = b->dims;
    kr_value *x = kr_onnx_input(node, 0);
    int last = kr_rank(x) - 1, axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", -1), last + 1);
    numeral group = group_of(b, node), binary = in_bits(group), word = word_of(b, x->dtype);
    kr_dim count = kr_size_of(b, kr_onnx_input(node, 1), "count");
    kr_dim used = kr_dim_mul(dims, kr_dim_ceil_div(dims, count, group.length), binary.length);
    kr_same_size(dims, kr_size(x, axis), "the number of words",
                 kr_dim_ceil_div(dims, used, word.length), "what count calls for");

    kr_value *bits = split_digits(b, kr_move_axis(b, x, axis, last), word);
    kr_value *numbers = join_digits(b, kr_slice_axis(b, bits, last, 0, used, 1), binary);
    kr_value *codes = kr_slice_axis(b, split_digits(b, numbers, group), last, 0, count, 1);
    kr_onnx_set_output(node, 0, kr_cast(b, kr_move_axis(b, codes, last, axis), KR_U8));
}

const kr_onnx_op kr_onnx_bits_ops[] = {
    {"BitCast", import_bitcast},
    {"Pack", import_pack},
    {"Unpack", import_unpack},
    {0},
};
