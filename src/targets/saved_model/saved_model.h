/* The TensorFlow target, and its parts. */
#ifndef KR_TARGETS_SAVED_MODEL_SAVED_MODEL_H
#define KR_TARGETS_SAVED_MODEL_SAVED_MODEL_H

#include "passes/legalize/lowering.h"
#include "targets/common/emitter.h"

extern const kr_target kr_target_saved_model;

/* ---- Workarounds ---- */

extern const kr_rule kr_tf_grappler_rules[], kr_tf_empty_rules[];
extern const struct kr_pass kr_pass_tensorflow_workarounds;
extern const kr_lowering kr_tf_limit_lowerings[];

const char *kr_tf_check_arg_reduce(kr_builder *b, const kr_node *node);
const char *kr_tf_check_scatter(kr_builder *b, const kr_node *node);

/* The constant of which the value is a rearrangement, such as a broadcast; or NULL. */
const kr_constant *kr_tf_constant_behind(const kr_value *x);

/* ---- Writing ---- */

kr_out_model *kr_tf_translate(const kr_target *target, kr_module *module, const char *path);

/* Whether the graph draws random numbers, so that calls to it must not be merged or folded. */
bool kr_tf_is_stateful(const kr_out_graph *graph);

/* Makes the finished model's detail the message for this path, which may be NULL. It ends the
 * translation, since only the message shows whether TensorFlow can hold the names and the size. */
void kr_tf_encode(kr_emitter *e, const char *path);
int64_t kr_tf_serialize(kr_out_model *model, const char *path);

/* Whether the path ends in a slash or in "saved_model". */
bool kr_tf_names_a_folder(const char *path);

#endif
