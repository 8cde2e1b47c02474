/* Operators that draw random numbers. */
#include <string.h>

#include "import/onnx/ops/operands.h"

/* The copies of a node in an unrolled loop must draw different numbers, so each node's seed is
 * mixed with its place in the model. */
static int seed_from(kr_builder *b, kr_onnx_node *node, uint64_t bits)
{
    if (!kr_onnx_has(node, "seed"))
        return 0;
    kr_notify(b->ctx, "a seed does not give the random numbers that ONNX Runtime draws from it, "
                      "only others of the same distribution");
    return 1 + (int)(kr_hash_int(kr_hash_int(0, bits), (uint64_t)b->origin->index) % INT32_MAX);
}

static kr_value *draw(kr_builder *b, kr_onnx_node *node, kr_op op, kr_shape shape)
{
    float seed = kr_onnx_float(node, "seed", 0);
    uint32_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return kr_random(b, op, shape, seed_from(b, node, bits));
}

static void set_random_output(kr_builder *b, kr_onnx_node *node, kr_shape shape, kr_dtype fallback)
{
    kr_dtype dtype = kr_onnx_dtype(node, "dtype", fallback);
    KR_REQUIRE(b, kr_is_float(dtype), "dtype must be a float type, not %s", kr_dtype_name(dtype));
    kr_op op = kr_onnx_variant(node);
    bool normal = op == KR_OP_RANDOM_NORMAL;
    double offset = kr_onnx_float(node, normal ? "mean" : "low", 0);
    double scale =
        normal ? kr_onnx_float(node, "scale", 1) : kr_onnx_float(node, "high", 1) - offset;
    kr_value *y = kr_offset(b, kr_scale(b, draw(b, node, op, shape), scale), offset);
    kr_onnx_set_output(node, 0, kr_cast(b, y, dtype));
}

static void import_random(kr_builder *b, kr_onnx_node *node)
{
    KR_REQUIRE(b, kr_onnx_has(node, "shape"), "the attribute shape is missing");
    kr_onnx_ints sizes = kr_onnx_int_list(node, "shape");
    kr_shape shape = kr_sizes_of(b, kr_ints(b, KR_I64, KR_SHAPE(sizes.count), sizes.items));
    set_random_output(b, node, shape, KR_F32);
}

static void import_random_like(kr_builder *b, kr_onnx_node *node)
{
    const kr_value *x = kr_onnx_input(node, 0);
    set_random_output(b, node, x->shape, x->dtype);
}

/* ONNX Runtime runs the operator's function body, which compares the wrong way round. From opset 22
 * on it refuses the operator, and the specification stands. */
static void import_bernoulli(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *chances = kr_cast(b, x, KR_F32);
    kr_value *y = kr_binary(b, KR_OP_LESS, draw(b, node, KR_OP_RANDOM_UNIFORM, x->shape), chances);
    if (kr_onnx_opset(node) < 22) {
        kr_notify(b->ctx, "before opset 22, Bernoulli gives 1 with probability 1 - p, as in ONNX "
                          "Runtime; from then on with probability p, as ONNX specifies");
        y = kr_unary(b, KR_OP_NOT, y);
    }
    kr_onnx_set_output(node, 0, kr_cast(b, y, kr_onnx_dtype(node, "dtype", x->dtype)));
}

/* The class is the number of running totals that a uniform share of the whole has reached. */
static void import_multinomial(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    kr_require_rank(b->dims, x, "the input", 2);
    KR_REQUIRE(b, kr_size(x, 1) != 0, "there must be a class");
    kr_value *chances = kr_softmax(b, KR_OP_SOFTMAX, kr_cast(b, x, KR_F32), 1);
    kr_value *totals = kr_unsqueeze(b, kr_cumsum(b, chances, 1, false, false), 1);
    kr_value *whole = kr_reduce(b, KR_OP_REDUCE_MAX, totals, KR_AXIS(2));
    kr_shape shape = KR_SHAPE(kr_size(x, 0), kr_onnx_count_or_one(b, node, "sample_size"), 1);
    kr_value *shares = kr_mul(b, draw(b, node, KR_OP_RANDOM_UNIFORM, shape), whole);
    kr_value *reached = kr_cast(b, kr_binary(b, KR_OP_LESS_EQUAL, totals, shares), KR_I32);
    kr_value *y = kr_squeeze(b, kr_reduce(b, KR_OP_REDUCE_SUM, reached, KR_AXIS(2)), KR_AXIS(2));
    kr_onnx_set_output(node, 0, kr_cast(b, y, kr_onnx_dtype(node, "dtype", KR_I32)));
}

/* The share of elements that are dropped, as a float32 scalar: 0 unless it is training. */
static kr_value *dropout_ratio(kr_builder *b, kr_onnx_node *node)
{
    kr_value *ratio = kr_onnx_optional_input(node, 1), *training = kr_onnx_optional_input(node, 2);
    kr_onnx_has(node, "ratio"); /* before opset 12, when there was only inference */
    kr_onnx_has(node, "seed");
    if (!training || kr_is_splat(b, training, 0) || (ratio && kr_is_splat(b, ratio, 0)))
        return kr_scalar(b, KR_F32, 0);
    ratio = ratio ? kr_cast(b, kr_as_scalar(b, ratio, "ratio"), KR_F32) : kr_scalar(b, KR_F32, 0.5);
    return kr_mul(b, ratio, kr_cast(b, kr_as_scalar(b, training, "training_mode"), KR_F32));
}

static void import_dropout(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *ratio = dropout_ratio(b, node);
    int opset = kr_onnx_opset(node);
    if (kr_is_splat(b, ratio, 0)) {
        kr_onnx_set_output(node, 0, x);
        /* Before opset 12 the mask means nothing in inference, and ONNX Runtime clears it. */
        if (kr_onnx_wants_output(node, 1))
            kr_onnx_set_output(node, 1,
                               kr_full(b, opset < 10 ? x->dtype : KR_BOOL, x->shape, opset >= 12));
        return;
    }
    KR_REQUIRE(b, kr_is_float(x->dtype), "the input must be of a float type");
    kr_notify(b->ctx, "a Dropout in training mode drops elements at random on every run; export "
                      "the model in inference mode if that is not meant");
    int seed = seed_from(b, node, (uint64_t)kr_onnx_int(node, "seed", 0));
    kr_value *kept =
        kr_binary(b, KR_OP_LESS_EQUAL, ratio, kr_random(b, KR_OP_RANDOM_UNIFORM, x->shape, seed));
    kr_value *share = kr_scalar_binary(b, KR_OP_SUB, 1, ratio);
    kr_value *gains = kr_div(b, kr_cast(b, kept, KR_F32), share);
    kr_onnx_set_output(node, 0, kr_mul(b, x, kr_cast(b, gains, x->dtype)));
    kr_onnx_set_output(node, 1, kept);
}

const kr_onnx_op kr_onnx_random_ops[] = {
    {"Bernoulli", import_bernoulli},
    {"Dropout", import_dropout},
    {"Multinomial", import_multinomial},
    {"RandomNormal", import_random, KR_OP_RANDOM_NORMAL},
    {"RandomNormalLike", import_random_like, KR_OP_RANDOM_NORMAL},
    {"RandomUniform", import_random, KR_OP_RANDOM_UNIFORM},
    {"RandomUniformLike", import_random_like, KR_OP_RANDOM_UNIFORM},
    {0},
};
