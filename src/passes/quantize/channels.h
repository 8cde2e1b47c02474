/* Channel equalization, as in cross-layer equalization and SmoothQuant: which tensors allow it, and
 * which must then share their factors.
 *
 * A few outlier channels, or one large operand of a concatenation, leave the rest few codes. So
 * each channel is stored divided by a factor. A layer's weights *give* a tensor its factors and
 * *take* them back for free, and many ops *pass* them on, such as pools, sums and gates. The
 * tensors so linked are a *group*, and their linked channels a *lane*, which has one factor. Where
 * a group meets any other op, a multiplication is added. */
#ifndef KR_PASSES_QUANTIZE_CHANNELS_H
#define KR_PASSES_QUANTIZE_CHANNELS_H

#include "passes/quantize/calibration.h"

enum { KR_NO_GROUP = -1, KR_NO_OPERAND = -1 };

typedef struct kr_tensor_channels {
    int axis; /* or -1 */
    int group;
    const int *lanes;     /* of each channel, counted within the group */
    const float *factors; /* at most 1; NULL if it has none */
    kr_bounds stored;     /* the range that the divided tensor needs */
} kr_tensor_channels;

typedef struct kr_node_channels {
    bool takes, gives, passes; /* one that passes factors does the other two as well */
    int other;                 /* an operand that it reads undivided */

    /* That operand is a gate for each channel, as in squeeze-excite. Scaling it is cheap, so the
     * product has factors of its own. */
    bool scales_gate;
    kr_bounds scaled_gate;
} kr_node_channels;

typedef struct kr_group {
    KR_LIST(const kr_value *) members; /* operands first */
    int lane_count;
} kr_group;

typedef struct kr_channels {
    kr_tensor_channels *tensors; /* by value id */
    kr_node_channels *nodes;     /* by node id */
    KR_LIST(kr_group) groups;
} kr_channels;

static inline int64_t kr_count_channels(const kr_channels *channels, const kr_value *value)
{
    int axis = channels->tensors[value->id].axis;
    return axis < 0 ? 0 : kr_size(value, axis);
}

/* Sets only the axes, which spread from the layers. */
kr_channels kr_spread_channel_axes(kr_calibration *cal);

/* Given the usual precisions, forms the groups. */
void kr_link_channels(kr_channels *channels, kr_calibration *cal);

/* Whether the node can read this operand divided. */
bool kr_takes_factors(const kr_channels *channels, const kr_node *node, int operand);

/* Whether any node at the value has an integer precision. */
bool kr_is_rounded(const kr_calibration *cal, const kr_value *value);

#endif
