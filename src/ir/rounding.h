/* How a module is going to be quantized, for the rewrites that come before and could harm it. */
#ifndef KR_IR_ROUNDING_H
#define KR_IR_ROUNDING_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros is not at all. */
typedef struct kr_rounding {
    enum {
        KR_EXACT_WEIGHTS, /* or with the codes that they come with */
        KR_HALF_WEIGHTS,
        KR_BYTE_WEIGHTS,
        KR_NIBBLE_WEIGHTS, /* where the layer allows, else bytes */
    } weights;
    bool per_tensor; /* a layer's weights share one scale */

    /* The target keeps a grouped transposed filter as it is, so its groups share their scales. */
    bool groups_share_scales;

    bool computes_in_half; /* the device rounds every float to float16, at run time */

    bool is_calibrated;       /* kerf rounds the results of a float model's layers */
    bool is_integer_only;     /* else norms and the ops around them stay float */
    bool gives_codes;         /* its float outputs are rounded too */
    bool has_integer_kernels; /* a calibrated model has them, and so may a model that comes
                                 quantized */

    /* Sums of so many terms stay whole for an integer kernel, until quantization is settled. */
    int64_t max_whole_sum;
} kr_rounding;

#endif
