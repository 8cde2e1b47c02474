/* Windows that IREE (seen in 3.14) fails to compile. */
#include "passes/legalize/windows.h"

#include "passes/rewrite.h"
#include "targets/stablehlo/stablehlo.h"

/* It drops an axis with one step, and then wants the filter to be as long as the data. */
static kr_value *cut_data_to_its_only_window(kr_builder *b, const kr_node *conv)
{
    kr_value *x = conv->inputs[0];
    kr_window w = conv->attrs.window;
    bool is_cut = false;
    for (int i = 0; i < kr_rank(x) - 2 && kr_shape_is_static(x->shape); i++) {
        int axis = kr_spatial_axis(&w, i);
        int64_t reach = kr_window_span(b->ctx, &w, i) - w.before[i], size = kr_size(x, axis);
        if (kr_size(conv->outputs, axis) != 1 || reach <= 0 || size + w.after[i] <= reach)
            continue;
        x = kr_slice_axis(b, x, axis, 0, kr_min64(reach, size), 1);
        w.after[i] = reach - kr_size(x, axis);
        is_cut = true;
    }
    return is_cut ? kr_rewindow(b, conv, x, w) : NULL;
}

/* It cannot share out among threads a pool of single elements that it has fused with a sum. */
static kr_value *slice_for_unit_pool(kr_builder *b, const kr_node *pool)
{
    kr_value *x = pool->inputs[0];
    const kr_window *w = &pool->attrs.window;
    for (int i = 0; i < kr_rank(x) - 2; i++)
        if (w->size[i] != 1 || w->before[i] != 0 || w->after[i] != 0)
            return NULL;
    for (int i = 0; i < kr_rank(x) - 2; i++) {
        int axis = kr_spatial_axis(w, i);
        x = kr_slice_axis(b, x, axis, 0, kr_size(pool->outputs, axis), w->stride[i]);
    }
    return x;
}

const kr_rule kr_iree_window_rules[] = {
    KR_RULE(KR_OP_CONV, cut_data_to_its_only_window),
    KR_RULE(KR_OP_AVERAGE_POOL, slice_for_unit_pool),
    KR_RULE(KR_OP_MAX_POOL, slice_for_unit_pool),
    {0},
};
