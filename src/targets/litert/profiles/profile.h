/* LiteRT as one device runs it: a stricter declaration, which the same passes serve, and an audit
 * of the translated model, so that nothing that the writer adds slips by. */
#ifndef KR_TARGETS_LITERT_PROFILES_PROFILE_H
#define KR_TARGETS_LITERT_PROFILES_PROFILE_H

#include "passes/legalize/lowering.h"
#include "passes/pass.h"
#include "targets/litert/model.h"

typedef struct kr_profile kr_profile;

/* A release of TensorFlow Lite, as a number that orders them. */
#define KR_RELEASE(major, minor) ((major) * 100 + (minor))
const char *kr_release_text(kr_arena *arena, int release);

/* What the user says of the device. All zeros is today's LiteRT on a CPU. */
typedef struct kr_device_options {
    const kr_profile *profile;
    bool avoided[KR_TFL_BUILTIN_COUNT], avoids_groups, avoids_any;
    int release;                            /* the oldest runtime that must run the model */
    int max_transpose_rank, max_slice_rank; /* or 0 */
    bool sums_in_fp16;                      /* if it can, which the file is to allow */
} kr_device_options;

/* A copy of LiteRT's declaration, to be narrowed. `target` points to the tables that follow it. */
typedef struct kr_device {
    kr_target target;
    kr_op_support ops[KR_OP_COUNT];
    kr_quantized_support quantized;
    kr_integer_support integer_ops[KR_OP_COUNT];

    kr_arena *arena;
    kr_device_options options;
    const kr_pass_options *passes;

    bool tunes_for_xnnpack; /* which fuses and tiles nothing, so rules may do that for its caches */
    bool uses_winograd;
} kr_device;

/* One translated operator, under audit. */
typedef struct kr_tfl_site {
    const kr_device *device;
    kr_dims *dims;
    const kr_out_op *op;
} kr_tfl_site;

struct kr_profile {
    const char *name;  /* for --profile */
    const char *title; /* for messages */
    void (*narrow)(kr_device *device);

    /* Why the device would refuse the operator, or NULL. The reason completes "TITLE cannot run
     * this CONV_2D: ...", and text after a newline is advice. */
    const char *(*audit)(kr_tfl_site site);

    bool lacks_floats; /* as in kr_quantized_support, but known before the options are checked */

    kr_tfl_runtime runtime;
};

extern const kr_profile kr_profile_cpu;
extern const kr_profile kr_profile_gpu;
extern const kr_profile kr_profile_micro;
extern const kr_profile kr_profile_ethos_u;

/* Fails, with a list of the names, if there is none. */
const kr_profile *kr_find_profile(kr_context *ctx, const char *name);

/* LiteRT itself, if the options ask for nothing. */
const kr_target *kr_device_target(kr_arena *arena, kr_device_options options,
                                  const kr_pass_options *passes);

/* The device that a target of LiteRT's stands for. That of LiteRT itself has no declaration. */
const kr_device *kr_as_device(const kr_target *target);

/* Puts a table of lowerings ahead of those that the device has. */
void kr_prefer_lowerings(kr_device *device, const kr_lowering *table);

#endif
