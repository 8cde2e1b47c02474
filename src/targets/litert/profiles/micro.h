/* TensorFlow Lite Micro: what its files share. */
#ifndef KR_TARGETS_LITERT_PROFILES_MICRO_H
#define KR_TARGETS_LITERT_PROFILES_MICRO_H

#include "targets/litert/profiles/profile.h"

typedef struct kr_micro_kernel {
    const char *method; /* of MicroMutableOpResolver, less "Add"; NULL if there is no kernel */
    kr_dtypes dtypes;   /* of its data */
    int max_rank;       /* or 0 for the runtime's own limit */
} kr_micro_kernel;

enum { KR_MICRO_MAX_RANK = 5, KR_MICRO_MAX_JOINED = 10 };

/* micro_kernels.c */
extern const kr_micro_kernel kr_micro_kernels[KR_TFL_BUILTIN_COUNT];
const char *kr_micro_audit(kr_tfl_site site);

/* micro_integers.c */
void kr_micro_narrow_integers(kr_device *device);

/* Why LiteRT's own integer kernel would go wrong, as a check of kr_integer_support. */
const char *kr_micro_check_as_litert(kr_builder *b, const kr_node *node, const kr_encoding *in,
                                     kr_encoding out);

/* micro_cmsis_nn.c */
void kr_micro_narrow_to_cmsis_nn(kr_device *device);

/* micro_lowerings.c */
extern const kr_lowering kr_micro_lowerings[];

/* c_array.c */
bool kr_names_c_array(const char *path);

/* Writes the model as C source, and returns the array's size. */
int64_t kr_write_c_array(kr_out_model *model, const char *path);

#endif
