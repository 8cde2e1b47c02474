/* The Fourier transform, and reading the complex numbers that it gives. */
#include "formulas/composite.h"
#include "import/litert/ops/families.h"

static kr_value *transform(kr_builder *b, kr_value *x, int axis, kr_dim length, bool onesided)
{
    kr_composite_attrs attrs = {
        .kind = KR_COMPOSITE_DFT, .result_roles = 1, .fourier = {axis, .onesided = onesided}};
    return kr_composite(b, attrs, (kr_roles){{x, kr_dim_scalar(b, KR_I64, length)}}).items[0];
}

/* Each of the last two axes is cut or padded to its length. */
static kr_value *import_rfft2d(kr_builder *b, kr_lite_node *node)
{
    kr_value *x = kr_lite_input(node, 0);
    kr_shape lengths = kr_lite_sizes(node, 1);
    int rank = kr_rank(x);
    const kr_lite_tensor *result = kr_lite_output_tensor(node, 0)->declaration;
    KR_REQUIRE(b, rank >= 2 && lengths.rank == 2 && result->type == KR_TFL_COMPLEX64,
               "it needs two axes, a length for each and a complex output");
    kr_value *y = transform(b, kr_unsqueeze(b, x, rank), rank - 1, lengths.dims[1], true);
    if (lengths.dims[0] != 1 || kr_size(x, -2) != 1)
        y = transform(b, y, rank - 2, lengths.dims[0], false);
    kr_lite_set_output(node, 0, y);
    return NULL;
}

enum { REAL_PART, IMAGINARY_PART, MAGNITUDE };

static kr_value *import_part(kr_builder *b, kr_lite_node *node)
{
    KR_REQUIRE(b, kr_lite_input_declaration(node, 0)->type == KR_TFL_COMPLEX64,
               "its input must be complex");
    kr_value *x = kr_lite_raw_input(node, 0);
    int last = kr_rank(x) - 1;
    if (node->row->variant != MAGNITUDE)
        return kr_pick(b, x, last, node->row->variant);
    kr_value *power = kr_reduce(b, KR_OP_REDUCE_SUM, kr_mul(b, x, x), KR_AXIS(last));
    return kr_unary(b, KR_OP_SQRT, kr_squeeze(b, power, KR_AXIS(last)));
}

const kr_lite_op kr_lite_spectra_ops[] = {
    KR_LITE_OP(COMPLEX_ABS, import_part, MAGNITUDE, KR_TAKES_COMPLEX),
    KR_LITE_OP(IMAG, import_part, IMAGINARY_PART, KR_TAKES_COMPLEX),
    KR_LITE_OP(REAL, import_part, REAL_PART, KR_TAKES_COMPLEX),
    KR_LITE_OP(RFFT2D, import_rfft2d),
    {0},
};
