/* Arm's Ethos-U55, as its compiler Vela 5.2 places operators on it. */
#ifndef KR_TARGETS_LITERT_PROFILES_ETHOS_U_H
#define KR_TARGETS_LITERT_PROFILES_ETHOS_U_H

#include "targets/litert/profiles/profile.h"

enum {
    KR_ETHOS_MAX_SIZE = 1 << 16, /* of an axis that Vela cannot split */
    KR_ETHOS_MAX_MEAN_AXIS = 4096,
    KR_ETHOS_MAX_STRIDE = 3,
};

/* The objections that its own lowerings mend. */
extern const char kr_ethos_long_stride[], kr_ethos_long_mean[], kr_ethos_misplaced_axes[],
    kr_ethos_too_large[], kr_ethos_constant_factor[];

extern const kr_lowering kr_ethos_lowerings[];

const char *kr_ethos_audit(kr_tfl_site site);

/* The axes along which a slice takes steps that the device cannot. */
kr_axes kr_ethos_unstrided_axes(const kr_node *slice);

#endif
