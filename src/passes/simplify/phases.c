/* Space to depth, spelled as strided slices that are joined along the channels: YOLO's Focus stem
 * and Swin's patch merging. Strided slices are slow everywhere. */
#include "passes/simplify/match.h"
#include "passes/simplify/rules.h"

enum { MAX_PARTS = 16 };

/* Each part takes one phase of every step[0] x step[1] block, along two axes of x. */
typedef struct phases {
    kr_value *x;
    int axes[2];
    int64_t step[2];
    int64_t part_of[MAX_PARTS]; /* by phase, row-major */
} phases;

static bool find_strided_axes(const kr_node *slice, int joined_axis, phases *p)
{
    int found = 0;
    p->x = slice->inputs[0];
    for (int axis = 0; axis < kr_rank(p->x); axis++) {
        int64_t step = slice->attrs.slice.step.dims[axis];
        if (step == 1)
            continue;
        if (found == 2 || axis == joined_axis || step > MAX_PARTS)
            return false;
        p->axes[found] = axis;
        p->step[found++] = step;
    }
    return found == 2;
}

/* The number of the phase that a part takes, or -1 if it takes anything but a whole one. */
static int64_t phase_of(kr_dims *dims, const kr_value *part, const phases *p)
{
    const kr_node *slice = kr_private_producer_if(part, KR_OP_SLICE);
    if (!slice || slice->inputs[0] != p->x)
        return -1;
    int64_t phase = 0;
    for (int axis = 0; axis < kr_rank(part); axis++) {
        int64_t step = axis == p->axes[0] ? p->step[0] : axis == p->axes[1] ? p->step[1] : 1;
        kr_dim start = slice->attrs.slice.start.dims[axis];
        if (slice->attrs.slice.step.dims[axis] != step || !kr_is_static(start) || start >= step ||
            kr_dim_mul(dims, kr_size(part, axis), step) != kr_size(p->x, axis))
            return -1;
        phase = phase * step + start;
    }
    return phase;
}

static bool match_phases(kr_dims *dims, const kr_node *concat, phases *p)
{
    const kr_node *first = concat ? kr_producer_if(concat->inputs[0], KR_OP_SLICE) : NULL;
    if (!first || concat->input_count > MAX_PARTS ||
        !find_strided_axes(first, concat->attrs.axis, p) ||
        p->step[0] * p->step[1] != concat->input_count)
        return false;
    unsigned seen = 0;
    for (int i = 0; i < concat->input_count; i++) {
        int64_t phase = phase_of(dims, concat->inputs[i], p);
        if (phase < 0 || seen >> phase & 1)
            return false;
        seen |= 1U << phase;
        p->part_of[phase] = i;
    }
    return true;
}

/* The convolution reads x itself, with a filter and a stride as many times larger as the step. */
static kr_value *convolve_whole(kr_builder *b, const kr_node *node)
{
    kr_conv_attrs conv = node->attrs.conv;
    kr_window *w = &conv.window;
    const kr_node *concat = kr_private_producer_if(node->inputs[0], KR_OP_CONCAT);
    phases p;
    if (!match_phases(b->dims, concat, &p) || kr_rank(p.x) != 4 || concat->attrs.axis != 1 ||
        p.axes[0] != 2 || w->channels_last || conv.out_axis != 0 || conv.in_axis != 1 ||
        conv.groups > 1 || w->dilation[0] > 1 || w->dilation[1] > 1 || !kr_owns_weights(node))
        return NULL;

    kr_value *filter = kr_split_axis(
        b, node->inputs[1], 1,
        KR_SHAPE(concat->input_count, kr_size(node->inputs[1], 1) / concat->input_count));
    filter = kr_gather(b, filter, kr_ints(b, KR_I32, KR_SHAPE(p.step[0], p.step[1]), p.part_of), 1);
    filter = kr_transpose(b, filter, KR_PERM(0, 3, 4, 1, 5, 2));
    filter = kr_merge_axes(b, kr_merge_axes(b, filter, 4, 6), 2, 4);
    for (int i = 0; i < 2; i++) {
        w->stride[i] = kr_checked_mul(b->ctx, w->stride[i], p.step[i]);
        w->before[i] = kr_dim_mul(b->dims, w->before[i], p.step[i]);
        w->after[i] = kr_dim_mul(b->dims, w->after[i], p.step[i]);
    }
    return kr_conv(b, KR_OP_CONV, p.x, filter, node->inputs[2], conv);
}

/* Whether the parts count through the phases of axes[fast] first. */
static bool counts_first(const phases *p, int fast)
{
    for (int64_t i = 0; i < p->step[0]; i++)
        for (int64_t j = 0; j < p->step[1]; j++)
            if (p->part_of[i * p->step[1] + j] != (fast ? i * p->step[1] + j : j * p->step[0] + i))
                return false;
    return true;
}

/* One transpose moves each axis's phase in front of the joined axis. */
static kr_value *join_by_transposing(kr_builder *b, const kr_node *node)
{
    const kr_node *user = node->outputs->use_count == 1 ? node->outputs->uses->user : NULL;
    phases p;
    if ((user && user->op == KR_OP_CONV && kr_rank(node->outputs) == 4 && node->attrs.axis == 1) ||
        !match_phases(b->dims, node, &p) || kr_rank(p.x) + 2 > KR_MAX_RANK)
        return NULL;
    int fast = counts_first(&p, 1);
    if (!counts_first(&p, fast))
        return NULL;

    kr_value *x = p.x;
    for (int i = 1; i >= 0; i--)
        x = kr_split_axis(b, x, p.axes[i], KR_SHAPE(kr_size(node->outputs, p.axes[i]), p.step[i]));
    kr_perm perm = {0};
    for (int axis = 0; axis < kr_rank(p.x); axis++) {
        for (int i = 0; i < 2 && axis == node->attrs.axis; i++) {
            int which = i ? fast : 1 - fast;
            perm.axes[perm.rank++] = p.axes[which] + which + 1;
        }
        perm.axes[perm.rank++] = axis + (axis > p.axes[0]) + (axis > p.axes[1]);
    }
    return kr_reshape(b, kr_transpose(b, x, perm), node->outputs->shape);
}

const kr_rule kr_phase_rules[] = {
    KR_RULE(KR_OP_CONCAT, join_by_transposing),
    KR_RULE(KR_OP_CONV, convolve_whole),
    {0},
};
