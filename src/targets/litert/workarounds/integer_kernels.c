/* Builds integer kernels anew, for rules that run once they are chosen. Data moves as codes. */
#include "ir/encoding.h"
#include "targets/litert/workarounds/workarounds.h"

const kr_node *kr_kernel_under(const kr_node *quantize, kr_op op, kr_dtype dtype)
{
    const kr_node *kernel = kr_producer_if(quantize->inputs[0], op);
    bool matches = kernel && kernel->arithmetic == KR_INTEGER && quantize->outputs->dtype == dtype;
    return matches ? kernel : NULL;
}

kr_value *kr_reshape_codes(kr_builder *b, kr_value *reals, kr_shape shape)
{
    if (kr_constant_of(reals))
        return kr_reshape(b, reals, shape);
    return kr_decode(b, kr_reshape(b, reals->node->inputs[0], shape), kr_encoding_of(reals->node));
}

kr_value *kr_build_kernel(kr_builder *b, const kr_node *like, kr_values operands,
                          kr_encoding result)
{
    kr_node *kernel = kr_build_apart(b, like->op, operands, &like->attrs);
    kernel->arithmetic = KR_INTEGER;
    kernel->activation = like->activation;
    return kr_encode(b, kernel->outputs, result);
}

kr_value *kr_replace_kernel(kr_builder *b, const kr_node *quantize, const kr_node *like,
                            kr_values operands)
{
    kr_value *codes = kr_build_kernel(b, like, operands, kr_encoding_of(quantize));
    return kr_reshape(b, codes, quantize->outputs->shape);
}

kr_value *kr_flatten_dense(kr_builder *b, const kr_node *quantize, const kr_node *dense)
{
    kr_value *x = dense->inputs[0];
    if (kr_rank(x) == 2)
        return NULL;
    kr_dim rows = kr_shape_count(b->dims, kr_shape_between(x->shape, 0, kr_rank(x) - 1));
    x = kr_reshape_codes(b, x, KR_SHAPE(rows, kr_size(x, -1)));
    return kr_replace_kernel(b, quantize, dense, KR_VALUES(x, dense->inputs[1], dense->inputs[2]));
}
