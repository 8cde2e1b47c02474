/* Takes a segmentation head's arg_max on a smaller map, and enlarges the labels instead of the
 * scores. Labels near the borders between classes change, so only the user can ask for it. */
#include "passes/fuse_argmax.h"

#include "ir/schedule.h"
#include "passes/rewrite.h"

enum { MAX_DENOMINATOR = 1024 };

typedef struct fusion {
    double ratio;
    int first_own_node; /* by id */
    int count;
} fusion;

/* A symbolic size can be multiplied only by a fraction. */
static kr_dim shrunk(kr_dims *dims, kr_dim size, double ratio)
{
    if (kr_is_static(size))
        return kr_max64((int64_t)((double)size * ratio), kr_min64(size, 1));
    int denominator = 1;
    while (denominator < MAX_DENOMINATOR && fabs(remainder(ratio * denominator, 1)) > 1e-9)
        denominator++;
    kr_dim product = kr_dim_mul(dims, size, llround(ratio * denominator));
    return kr_dim_max(dims, kr_dim_floor_div(dims, product, denominator), 1);
}

/* To take the last of equal scores, the classes are reversed first. */
static const kr_node *reversal_before(const kr_node *arg_max)
{
    const kr_node *reverse = kr_private_producer_if(arg_max->inputs[0], KR_OP_REVERSE);
    return reverse && reverse->attrs.axes == KR_AXIS(arg_max->attrs.axis) ? reverse : NULL;
}

static kr_value *fuse(kr_builder *b, const kr_node *node, void *argument)
{
    fusion *f = argument;
    if (node->op != KR_OP_ARG_MAX || node->id >= f->first_own_node || kr_rank(node->outputs) != 4)
        return NULL;
    int classes = node->attrs.axis;
    kr_axes spatial = kr_axes_between(1, 4) & ~KR_AXIS(classes);
    const kr_node *reverse = reversal_before(node);
    const kr_node *resize =
        kr_private_producer_if((reverse ? reverse : node)->inputs[0], KR_OP_RESIZE);
    if (!resize || (classes != 1 && classes != 3) || resize->attrs.resize.axes & ~spatial)
        return NULL;

    kr_resize_attrs small = resize->attrs.resize;
    kr_resize_attrs full = {spatial, KR_NEAREST, KR_GRID_ALIGN_CORNERS, KR_ROUND_HALF_UP,
                            .size = node->outputs->shape};
    for (int axis = 0; axis < 4; axis++) {
        small.size.dims[axis] = shrunk(b->dims, full.size.dims[axis], f->ratio);
        small.scale[axis] = 0;
        small.end[axis] = kr_has_axis(small.axes, axis) ? small.end[axis] : 1;
    }
    small.axes = spatial;
    f->count++;
    b->reason = "take the arg_max on a smaller map";
    kr_value *scores = kr_resize(b, resize->inputs[0], small);
    scores = reverse ? kr_reverse(b, scores, KR_AXIS(classes)) : scores;

    /* Targets have kernels to resize floats, but few for int32. */
    kr_value *labels = kr_cast(b, kr_arg_reduce(b, KR_OP_ARG_MAX, scores, classes), KR_F32);
    return kr_cast(b, kr_resize(b, labels, full), KR_I32);
}

/* What follows from the new arg_max is no longer a tensor of the source. */
static void drop_stale_labels(kr_module *module, int first_own_node)
{
    kr_nodes order = kr_schedule(&module->ctx->arena, module, module->main);
    int stale = ++module->visit;
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        bool is_stale = node->id >= first_own_node || node->regions[0];
        for (int i = 0; i < node->input_count; i++)
            is_stale |= node->inputs[i]->node->visit == stale;
        for (int i = 0; i < node->output_count && is_stale; i++)
            node->outputs[i].label = NULL;
        node->visit = is_stale ? stale : node->visit;
    }
}

const char kr_no_argmax_to_fuse[] =
    "no ArgMax over the channels is the only reader of an image's Resize";

int kr_fuse_argmax(kr_compilation *c, double ratio)
{
    fusion f = {ratio, c->module->node_count};
    kr_rewrite(c, fuse, &f);
    drop_stale_labels(c->module, f.first_own_node);
    return f.count;
}

static void fuse_argmax(kr_compilation *c)
{
    if (kr_fuse_argmax(c, c->options.argmax_ratio) == 0 && !c->problems.count)
        kr_fail(c->module->ctx, KR_BAD_USAGE, "--fused-argmax: %s\nleave it out",
                kr_no_argmax_to_fuse);
}

static bool is_wanted(const kr_compilation *c)
{
    return c->options.argmax_ratio > 0;
}

const kr_pass kr_pass_fuse_argmax = {
    .name = "fuse-argmax",
    .summary = "takes the arg_max of resized scores on a smaller map, and enlarges the labels",
    .phase = KR_FRONT,
    .order = KR_ORDER({KR_BEFORE, &kr_pass_widen_floats, "that puts casts between the two"}),
    .condition = "--fused-argmax is given",
    .applies = is_wanted,
    .run = fuse_argmax,
};
