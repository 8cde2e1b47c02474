/* Adding layers. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "targets/openvino/translate/translate.h"

/* Ends the text at the separator, and returns what follows it; or NULL if there is none. */
static char *split(char *text, char separator)
{
    char *rest = strchr(text, separator);
    if (rest)
        *rest++ = '\0';
    return rest;
}

kr_out_op *kr_ov_new_layer(kr_emitter *e, const char *layer, kr_out_tensors inputs)
{
    char *word = kr_string_from(e->arena, layer, strlen(layer)), *rest = split(word, ' ');
    kr_out_op *op = kr_new_op(e, word, inputs);
    op->code = (int)strtol(split(word, '-'), NULL, 10);
    while ((word = rest)) {
        rest = split(word, ' ');
        kr_set_text(e, word, split(word, '='));
    }
    return op;
}

kr_out_tensor *kr_ov_add(kr_emitter *e, const char *layer, kr_out_tensors inputs, kr_dtype dtype,
                         kr_shape shape)
{
    return kr_add_result(e, kr_ov_new_layer(e, layer, inputs), dtype, shape);
}

kr_out_tensor *kr_ov_apply(kr_emitter *e, const char *layer, kr_out_tensors inputs)
{
    return kr_ov_add(e, layer, inputs, inputs.items[0]->dtype, inputs.items[0]->shape);
}

kr_out_tensor *kr_ov_finish(kr_emitter *e, const char *layer, kr_out_tensors inputs)
{
    return kr_define_results(e, kr_ov_new_layer(e, layer, inputs));
}

kr_out_tensor *kr_ov_binary(kr_emitter *e, const char *type, kr_out_tensor *x, kr_out_tensor *y)
{
    return kr_ov_apply(e, kr_format(e->arena, "%s" BROADCASTS, type), KR_TENSORS(x, y));
}

kr_out_tensor *kr_ov_convert(kr_emitter *e, kr_out_tensor *x, kr_dtype dtype)
{
    kr_out_tensor *y = kr_ov_add(e, "Convert-1", KR_TENSORS(x), dtype, x->shape);
    kr_set_text(e, "destination_type", kr_ov_element_type(dtype));
    return y;
}

kr_out_tensor *kr_ov_transpose(kr_emitter *e, kr_out_tensor *x, kr_perm perm)
{
    kr_shape order = {perm.rank};
    for (int axis = 0; axis < perm.rank; axis++)
        order.dims[axis] = perm.axes[axis];
    return kr_ov_add(e, "Transpose-1", KR_TENSORS(x, kr_emit_size_list(e, order)), x->dtype,
                     kr_shape_permute(x->shape, perm));
}

kr_out_tensor *kr_ov_broadcast(kr_emitter *e, kr_out_tensor *x, kr_shape shape)
{
    x = kr_ov_add(e, "Broadcast-3 mode=numpy", KR_TENSORS(x, kr_emit_size_list(e, shape)), x->dtype,
                  shape);
    return kr_ov_restate_sizes(e, x, kr_axes_between(0, x->shape.rank));
}

kr_out_tensor *kr_ov_clamp(kr_emitter *e, kr_out_tensor *x, kr_bounds bounds)
{
    if (bounds.low == 0 && bounds.high == INFINITY)
        return kr_ov_apply(e, "ReLU-1", KR_TENSORS(x));
    return kr_ov_apply(e,
                       kr_format(e->arena, "Clamp-1 min=%.17g max=%.17g", bounds.low, bounds.high),
                       KR_TENSORS(x));
}
