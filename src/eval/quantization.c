/* quantize and dequantize, which compute just as their lazy constants do. */
#include "eval/kernel.h"
#include "ir/encoding.h"

void kr_eval_quantize(const kr_call *call)
{
    const kr_constant *operands[3];
    for (int i = 0; i < KR_COUNT_OF(operands); i++) {
        const kr_tensor *x = &call->inputs[i];
        operands[i] = kr_constant_view(call->scratch, x->dtype, x->shape, x->bytes, NULL);
    }
    kr_constant_read(call->ctx,
                     kr_constant_code(call->scratch, call->op, call->outputs->shape, operands),
                     call->outputs->bytes);
}

void kr_eval_dequantize(const kr_call *call)
{
    kr_eval_quantize(call);
}
