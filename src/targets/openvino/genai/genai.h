/* OpenVINO GenAI: a folder with a decoder whose cache is its state, and the files of its tokenizer.
 */
#ifndef KR_TARGETS_OPENVINO_GENAI_GENAI_H
#define KR_TARGETS_OPENVINO_GENAI_GENAI_H

#include "targets/openvino/openvino.h"

/* This only names the target. kr_genai_target makes the real one. */
extern const kr_target kr_target_openvino_genai;
const kr_target *kr_genai_target(kr_arena *arena);

extern const kr_pass kr_genai_pass_stateful;
extern const kr_rule kr_genai_logits_rules[];

int64_t kr_genai_write_folder(struct kr_out_model *model, const char *folder);

#endif
