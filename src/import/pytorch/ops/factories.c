/* Operators that make a tensor from sizes and numbers. One that is left empty holds zeros. */
#include "formulas/fourier.h"
#include "formulas/indexing.h"
#include "import/pytorch/ops/shared.h"

enum { ZEROS, ONES, GIVEN };

static void set_filled(kr_builder *b, kr_aten_node *node, kr_shape shape, int position)
{
    kr_shape_check(b->dims, shape);
    kr_value *fill = node->variant == GIVEN
                         ? kr_aten_operand(node, position)
                         : kr_scalar(b, kr_aten_dtype(node), node->part == 1 ? 0 : node->variant);
    kr_aten_named(node, "stride");
    kr_aten_named(node, "physical_layout");
    kr_aten_set(node, kr_broadcast(b, fill, shape));
}

static void import_sized(kr_builder *b, kr_aten_node *node)
{
    set_filled(b, node, kr_aten_sizes(node, kr_aten_at(node, 0)), 1);
}

static void import_new(kr_builder *b, kr_aten_node *node)
{
    kr_aten_at(node, 0);
    set_filled(b, node, kr_aten_sizes(node, kr_aten_at(node, 1)), 2);
}

static void import_like(kr_builder *b, kr_aten_node *node)
{
    set_filled(b, node, kr_aten_input(node, 0)->shape, 1);
}

/* As in NumPy, the source may have more leading unit axes than its destination. */
static void import_copy(kr_builder *b, kr_aten_node *node)
{
    kr_shape shape = kr_aten_input(node, 0)->shape;
    kr_value *source = kr_aten_operand(node, 1);
    source = kr_squeeze(b, source, kr_axes_between(0, kr_rank(source) - shape.rank));
    kr_aten_set(node, kr_broadcast(b, source, shape));
}

static void import_scalar(kr_builder *b, kr_aten_node *node)
{
    set_filled(b, node, KR_SCALAR, 0);
}

static void import_arange(kr_builder *b, kr_aten_node *node)
{
    static const char *const names[] = {"start", "end", "step"};
    kr_value *numbers[KR_COUNT_OF(names)];
    kr_dtype dtype = KR_I64;
    for (int i = 0; i < KR_COUNT_OF(names); i++) {
        numbers[i] = kr_aten_optional(node, names[i]);
        numbers[i] =
            numbers[i] ? kr_as_scalar(b, numbers[i], names[i]) : kr_scalar(b, KR_I64, i == 2);
        dtype = kr_is_float(numbers[i]->dtype) ? KR_F64 : dtype;
    }
    for (int i = 0; i < KR_COUNT_OF(names); i++)
        numbers[i] = kr_cast(b, numbers[i], dtype);
    kr_aten_set(node, kr_arange(b, numbers[0], numbers[1], numbers[2], kr_aten_dtype(node)));
}

/* The second half is counted back from the end, so that both ends are exact. */
static void import_linspace(kr_builder *b, kr_aten_node *node)
{
    kr_dim count = kr_aten_dim_of(node, kr_aten_at(node, 2));
    kr_dtype dtype =
        kr_aten_dtype(node) == KR_F64 || (!kr_is_float(kr_aten_dtype(node)) && kr_is_static(count))
            ? KR_F64
            : KR_F32;
    kr_value *start = kr_cast(b, kr_aten_operand(node, 0), dtype),
             *end = kr_cast(b, kr_aten_operand(node, 1), dtype);
    kr_value *gaps = kr_dim_scalar(b, dtype, kr_dim_max(b->dims, kr_dim_sub(b->dims, count, 1), 1));
    kr_value *step = kr_div(b, kr_sub(b, end, start), gaps),
             *index = kr_cast(b, kr_iota(b, count), dtype);
    kr_value *rising = kr_add(b, start, kr_mul(b, step, index));
    kr_value *falling = kr_sub(b, end, kr_mul(b, step, kr_sub(b, gaps, index)));
    kr_value *half =
        kr_dim_scalar(b, dtype, kr_dim_max(b->dims, kr_dim_floor_div(b->dims, count, 2), 1));
    kr_aten_set(node, kr_select(b, kr_binary(b, KR_OP_LESS, index, half), rising, falling));
}

static void import_eye(kr_builder *b, kr_aten_node *node)
{
    kr_dim rows = kr_aten_dim(node, "n", 0);
    kr_aten_set(node, kr_diagonal_mask(b, KR_OP_EQUAL, false,
                                       KR_SHAPE(rows, kr_aten_dim(node, "m", rows)), 0));
}

static void import_one_hot(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_dim count = kr_aten_dim(node, "num_classes", -1);
    if (count == -1) {
        kr_value *greatest = kr_reduce(b, KR_OP_REDUCE_MAX, x, kr_axes_between(0, kr_rank(x)));
        count = kr_dim_max(b->dims, kr_dim_add(b->dims, kr_element_as_dim(b, greatest, 0), 1), 0);
    }
    kr_value *classes = kr_cast(b, kr_iota(b, count), x->dtype);
    kr_aten_set(node, kr_binary(b, KR_OP_EQUAL, kr_unsqueeze(b, x, kr_rank(x)), classes));
}

enum { HANN, HAMMING, BLACKMAN };

static void import_window(kr_builder *b, kr_aten_node *node)
{
    double terms[][3] = {
        [HANN] = {0.5, -0.5},
        [HAMMING] = {kr_aten_real(node, "alpha", 0.54), -kr_aten_real(node, "beta", 0.46)},
        [BLACKMAN] = {0.42, -0.5, 0.08},
    };
    kr_dim size = kr_aten_dim(node, "window_length", 0);
    kr_dim period = kr_dim_sub(b->dims, size, !kr_aten_int(node, "periodic", 1));
    kr_aten_set(node, size == 1 ? kr_full(b, KR_F32, KR_SHAPE(1), 1)
                                : kr_cosine_window(b, terms[node->variant], size, period,
                                                   kr_aten_dtype(node)));
}

enum { LINEAR = KR_ATEN_LINEAR };

const kr_aten_op kr_aten_factories_ops[] = {
    {"arange", import_arange},
    {"blackman_window", import_window, BLACKMAN},
    {"copy", import_copy, .traits = LINEAR},
    {"eye", import_eye},
    {"full", import_sized, GIVEN, LINEAR},
    {"full_like fill", import_like, GIVEN, LINEAR},
    {"hamming_window", import_window, HAMMING},
    {"hann_window", import_window, HANN},
    {"linspace", import_linspace},
    {"new_full", import_new, GIVEN, LINEAR},
    {"new_ones", import_new, ONES, LINEAR},
    {"new_zeros new_empty new_empty_strided", import_new, ZEROS, LINEAR},
    {"one_hot", import_one_hot},
    {"ones", import_sized, ONES, LINEAR},
    {"ones_like", import_like, ONES, LINEAR},
    {"scalar_tensor", import_scalar, GIVEN, LINEAR},
    {"zeros empty empty_strided empty_permuted", import_sized, ZEROS, LINEAR},
    {"zeros_like empty_like zero", import_like, ZEROS, LINEAR},
    {0},
};
