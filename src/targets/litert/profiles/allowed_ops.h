/* The operators that a device has, by --avoid and --litert-version. */
#ifndef KR_TARGETS_LITERT_PROFILES_ALLOWED_OPS_H
#define KR_TARGETS_LITERT_PROFILES_ALLOWED_OPS_H

#include "targets/litert/profiles/profile.h"

/* Adds an operator, by its name in any case, to those that the device lacks. Fails, with the
 * nearest name, if LiteRT has no such operator. */
void kr_avoid_operator(kr_context *ctx, kr_device_options *options, const char *name);

/* Takes from the declaration what the device lacks, so that the passes find other ways. */
void kr_narrow_to_allowed_ops(kr_device *device);

extern const kr_lowering kr_old_release_lowerings[];

/* As a profile's audit. */
const char *kr_audit_allowed_ops(kr_tfl_site site);

/* ---- Releases of TensorFlow Lite (releases.c) ---- */

enum {
    KR_LARGE_FILE_RELEASE = KR_RELEASE(2, 14), /* the first that reads one of over 2 GB */
    KR_LITERT_1 = KR_RELEASE(2, 17), /* LiteRT took over after this one, and counts from 1.0 */
    KR_LITERT_2 = KR_RELEASE(2, 20),
    KR_WIDENING_RELEASE = KR_RELEASE(2, 23), /* the first whose QUANTIZE takes 8 bits to 16 */
    KR_NEWEST_RELEASE = KR_RELEASE(2, 23),
};

/* The first that runs a version of an operator, or 2.0 if that is earlier still. */
int kr_first_release(kr_tfl_builtin builtin, int version);

/* The first that has an operator for data of this dtype. */
int kr_first_release_for(kr_tfl_builtin builtin, kr_dtype dtype);

static inline bool kr_is_before(const kr_device *device, int release)
{
    return device->options.release && device->options.release < release;
}

#endif
