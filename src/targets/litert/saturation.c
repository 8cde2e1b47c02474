/* The builtin QUANTIZE (seen in 2.4.1) and Micro's convert a real's steps to int32 before they
 * clamp them, so a mask or an infinity may get the code at the wrong end. XNNPACK clamps first. */
#include <float.h>
#include <math.h>

#include "passes/legalize/real_ranges.h"
#include "passes/simplify/match.h"
#include "targets/litert/emitter.h"

#define MAX_STEPS 0x1p30

enum { MAX_DEPTH = 16, MAX_MUL_RANK = 4 }; /* the rank that every release and device takes */

static bool goes_only_to_layers(const kr_value *value, int depth)
{
    KR_FOR_USES (use, value) {
        const kr_node *user = use->user;
        bool passes_on = user->op == KR_OP_QUANTIZE || user->op == KR_OP_DEQUANTIZE ||
                         kr_op_is(user->op, KR_MOVES_DATA);
        if (passes_on ? depth == MAX_DEPTH || !goes_only_to_layers(user->outputs, depth + 1)
                      : !kr_is_layer(user) && user->op != KR_OP_BIND)
            return false;
    }
    return true;
}

/* In a float model, a value millions of times its range swamps a layer's sums, and neither end of
 * the codes comes near that. A model that comes quantized says which end it means. */
static bool needs_guard(kr_tfl_emitter *e, const kr_node *quantize)
{
    if (e->model->module->rounding.is_calibrated && goes_only_to_layers(quantize->outputs, 0))
        return false;
    return kr_magnitude(kr_real_bounds(e->builder, quantize->inputs[0])) >=
           MAX_STEPS * kr_encoding_of(quantize).scale;
}

static int times(kr_tfl_emitter *e, int x, float factor, const kr_bounds *activation)
{
    const float *kept = KR_COPY(e->arena, float, &factor, 1);
    int constant = kr_tfl_constant(e, kr_constant_view(e->arena, KR_F32, KR_SCALAR, kept, NULL));
    int product = kr_tfl_tensor_like(e, x, kr_tfl_at(e, x)->shape);
    kr_tfl_add(e, KR_TFL_MUL, KR_TFL_LIST(x, constant), KR_TFL_LIST(product),
               KR_TFL_OPTIONS(KR_FB_BYTE(kr_tfl_activation_code(activation))));
    return product;
}

static int reshaped(kr_tfl_emitter *e, int x, kr_shape shape)
{
    if (kr_shape_equal(kr_tfl_at(e, x)->shape, shape))
        return x;
    int y = kr_tfl_tensor_like(e, x, shape);
    kr_tfl_reshape(e, x, y);
    return y;
}

/* Two exact factors around MUL's own clamp bring the reals within twice the encoding's range. */
int kr_tfl_quantizable_reals(kr_tfl_emitter *e, const kr_node *quantize)
{
    const kr_value *x = quantize->inputs[0];
    int reals = kr_tfl_tensor_of(e, x);
    if (!needs_guard(e, quantize))
        return reals;
    if (kr_rank(x) > MAX_MUL_RANK)
        reals = reshaped(e, reals, KR_SHAPE(kr_shape_count(e->builder->dims, x->shape)));
    int exponent = ilogb(kr_magnitude(kr_encoding_bounds(kr_encoding_of(quantize)))) + 1;
    float limit = ldexpf(1, (int)kr_min64(exponent, FLT_MAX_EXP - 2));
    reals = times(e, reals, 1 / limit, &(kr_bounds){-1, 1});
    return reshaped(e, times(e, reals, limit, NULL), x->shape);
}
