/* Attention and its parts, each in the very layers that OpenVINO (seen in 2026.4 and 2026.5) looks
 * for. It makes one kernel of them, and other layers that mean the same will not do. */
#include <math.h>

#include "formulas/attention.h"
#include "ir/state.h"
#include "targets/openvino/translate/translate.h"

static kr_out_tensor *list_of(kr_emitter *e, int64_t number)
{
    return kr_emit_filled(e, KR_I64, KR_SHAPE(1), (double)number);
}

static kr_out_tensor *slice_last_axis(kr_emitter *e, kr_out_tensor *x, int64_t start, int64_t stop,
                                      kr_dim size)
{
    kr_out_tensor *first = list_of(e, start), *end = list_of(e, stop), *step = list_of(e, 1);
    return kr_ov_add(e, "Slice-8", KR_TENSORS(x, first, end, step, list_of(e, 3)), x->dtype,
                     kr_shape_with(x->shape, 3, size));
}

/* ---- Attention ---- */

/* Whether it is concat(gather(state), fresh). */
static bool extends_state(const kr_module *module, const kr_value *x)
{
    const kr_node *concat = kr_producer_if(x, KR_OP_CONCAT);
    const kr_node *gather = concat ? kr_producer_if(concat->inputs[0], KR_OP_GATHER) : NULL;
    for (int i = 0; gather && i < module->states.count; i++)
        if (kr_state_input(module, &module->states.items[i]) == gather->inputs[0])
            return true;
    return false;
}

/* Without a state the plugin spells the layer out itself, and copies the heads that are shared. */
const char *kr_ov_check_attention(kr_builder *b, const kr_node *node)
{
    const kr_composite_attrs *attrs = &node->attrs.composite;
    kr_roles in = kr_operand_roles(node);
    if (!extends_state(b->module, in.items[KR_KEY]) ||
        !extends_state(b->module, in.items[KR_VALUE]))
        return "its keys and values are not a state";
    if (attrs->attention.softcap > 0 || attrs->result_roles != 1U << KR_ATTENDED ||
        attrs->operand_roles != (2U << KR_SCORE_BIAS) - 1 ||
        in.items[KR_SCORE_BIAS]->dtype != KR_F32 || kr_rank(in.items[KR_SCORE_BIAS]) != 4)
        return "it takes a float32 bias of four axes and nothing else, and gives no scores";
    for (int role = KR_KEY; role <= KR_VALUE; role++) {
        const kr_value *x = in.items[role];
        if (!kr_shape_is_static(KR_SHAPE(kr_size(x, KR_HEAD_AXIS), kr_size(x, KR_WIDTH_AXIS))) ||
            kr_size(x, KR_WIDTH_AXIS) % 2)
            return "paged attention in bfloat16 gives wrong values unless the width is even";
    }
    return NULL;
}

/* The layer wants as many key heads as query heads. The kernel still reads each only once. */
static kr_out_tensor *repeat_heads(kr_emitter *e, kr_out_tensor *x, kr_dim heads)
{
    kr_shape shape = x->shape;
    kr_dim group = heads / shape.dims[KR_HEAD_AXIS];
    if (group == 1)
        return x;
    kr_shape split = kr_shape_insert(e->builder->ctx, shape, 2, 1);
    x = kr_ov_add(e, "Unsqueeze-1", KR_TENSORS(x, list_of(e, 2)), KR_F32, split);
    x = kr_ov_add(e, "Broadcast-3 mode=bidirectional",
                  KR_TENSORS(x, kr_emit_size_list(e, KR_SHAPE(1, 1, group, 1, 1))), KR_F32,
                  kr_shape_with(split, 2, group));
    return kr_ov_reshape(e, x, kr_shape_with(shape, KR_HEAD_AXIS, heads));
}

kr_out_tensor *kr_ov_translate_attention(kr_emitter *e, const kr_node *node)
{
    kr_out_tensors inputs = kr_operands(e);
    kr_shape query = node->inputs[KR_QUERY]->shape;
    for (int role = KR_KEY; role <= KR_VALUE; role++)
        inputs.items[role] = repeat_heads(e, inputs.items[role], query.dims[KR_HEAD_AXIS]);
    double scale = node->attrs.composite.attention.scale;
    kr_out_tensor *factor =
        kr_emit_scalar(e, KR_F32, scale != 0 ? scale : 1 / sqrt((double)query.dims[KR_WIDTH_AXIS]));
    KR_PUSH(e->arena, inputs, factor);
    return kr_ov_finish(e, "ScaledDotProductAttention-13 causal=false", inputs);
}

/* ---- A window ---- */

static kr_out_tensor *both(kr_emitter *e, kr_out_tensor *x, kr_out_tensor *y)
{
    return kr_ov_add(e, "BitwiseAnd-13" BROADCASTS, KR_TENSORS(x, y), KR_BOOL,
                     e->node->outputs->shape);
}

/* Paged attention throws the mask away, and lets a token see all earlier ones. It keeps only the
 * size of a window whose mask has the layers of Gemma 3's, idle as most of them are here. */
kr_out_tensor *kr_ov_translate_window_mask(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *allowed = kr_operand(e, KR_ALLOWED), *keys = kr_operand(e, KR_KEY_PLACES);
    kr_out_tensor *edge = kr_operand(e, KR_QUERY_PLACES);
    double size = (double)node->attrs.composite.window_mask.size;
    edge = kr_ov_binary(e, "Add-1", edge, kr_emit_scalar(e, KR_I32, -size));
    kr_out_tensor *seen = kr_ov_add(e, "Greater-1" BROADCASTS, KR_TENSORS(keys, edge), KR_BOOL,
                                    kr_shape_with(edge->shape, 3, keys->shape.dims[3]));
    for (int i = 0; i < 2; i++)
        seen = both(e, both(e, allowed, seen), allowed);
    seen = kr_ov_apply(e, "Broadcast-3 mode=bidirectional", KR_TENSORS(seen, list_of(e, 1)));
    kr_out_tensor *shown = kr_emit_scalar(e, KR_F32, 0);
    kr_out_tensor *bias = kr_ov_add(e, "Select-1" BROADCASTS,
                                    KR_TENSORS(seen, shown, kr_emit_scalar(e, KR_F32, -INFINITY)),
                                    KR_F32, seen->shape);
    return slice_last_axis(e, bias, 0, INT32_MAX, bias->shape.dims[3]);
}

/* ---- A rotary position embedding ---- */

kr_out_tensor *kr_ov_translate_rotary(kr_emitter *e, const kr_node *node)
{
    kr_out_tensor *x = kr_operand(e, KR_ROTATED);
    kr_out_tensor *cos = kr_operand(e, KR_COSINES), *sin = kr_operand(e, KR_SINES);
    int64_t half = kr_size(node->outputs, 3) / 2;
    kr_out_tensor *first = slice_last_axis(e, x, 0, half, half);
    kr_out_tensor *second = slice_last_axis(e, x, half, INT32_MAX, half);
    second = kr_ov_binary(e, "Multiply-1", second, kr_emit_scalar(e, KR_F32, -1));
    kr_out_tensor *turned =
        kr_ov_add(e, "Concat-1 axis=-1", KR_TENSORS(second, first), KR_F32, x->shape);
    kr_out_tensor *y = kr_ov_binary(e, "Multiply-1", x, cos);
    return kr_ov_binary(e, "Add-1", y, kr_ov_binary(e, "Multiply-1", turned, sin));
}
