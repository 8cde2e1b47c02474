/* The lowerings that only LiteRT needs. */
#include "passes/legalize/windows.h"
#include "targets/litert/litert.h"

/* The convolution with some of its taps along one spatial axis. */
static kr_value *with_taps(kr_builder *b, const kr_node *node, int spatial, int64_t first,
                           int64_t count)
{
    kr_conv_attrs conv = node->attrs.conv;
    kr_window *w = &conv.window;
    kr_dim *margins[] = {&w->before[spatial], &w->after[spatial]}, cuts[2];
    int64_t dropped[] = {first, w->size[spatial] - first - count};
    for (int side = 0; side < 2; side++) {
        kr_dim margin = kr_dim_sub(b->dims, *margins[side], dropped[side] * w->dilation[spatial]);
        *margins[side] = kr_dim_max(b->dims, margin, 0);
        cuts[side] = kr_dim_sub(b->dims, *margins[side], margin);
    }
    kr_value *x = node->inputs[0];
    int axis = kr_spatial_axis(w, spatial);
    kr_dim kept = kr_dim_sub(b->dims, kr_size(x, axis), kr_dim_add(b->dims, cuts[0], cuts[1]));
    if (!kr_dim_at_most(b->dims, 1, kept)) { /* the image may be too small to cut */
        *w = node->attrs.window;
        x = kr_pad_for_window(b, x, w, 0);
        cuts[0] = dropped[0] * w->dilation[spatial];
        kept =
            kr_dim_sub(b->dims, kr_size(x, axis), (dropped[0] + dropped[1]) * w->dilation[spatial]);
    }
    x = kr_slice_axis(b, x, axis, cuts[0], kept, 1);
    kr_value *filter =
        kr_slice_axis(b, node->inputs[1], kr_filter_spatial_axis(&conv, spatial), first, count, 1);
    return kr_conv(b, KR_OP_CONV, x, filter, first ? NULL : node->inputs[2], conv);
}

/* Cuts the filter into bands of whole rows, or if one row is too long, of columns. */
static kr_value *sum_over_bands(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_litert_many_taps || !node->attrs.window.channels_last)
        return NULL;
    const int64_t *size = node->attrs.window.size;
    int spatial = size[0] == 1;
    int64_t band = kr_max64(KR_LITERT_DEPTHWISE_TAPS / size[1 - spatial], 1);
    kr_value *sum = with_taps(b, node, spatial, 0, band);
    for (int64_t first = band; first < size[spatial]; first += band)
        sum = kr_add(b, sum,
                     with_taps(b, node, spatial, first, kr_min64(band, size[spatial] - first)));
    return sum;
}

const kr_lowering kr_litert_lowerings[] = {
    KR_LOWERING("keep a depthwise filter within XNNPACK's kernels", KR_OP_CONV, KR_LACKS_FORM,
                sum_over_bands),
    {0},
};
