/* LiteRT-LM: LiteRT's target, in a container with a tokenizer and a chat template. */
#ifndef KR_TARGETS_LITERT_LM_LM_H
#define KR_TARGETS_LITERT_LM_LM_H

#include "import/chat/chat.h"
#include "targets/common/graph.h"
#include "targets/litert/profiles/profile.h"

/* ---- target.c ---- */

/* It only names the target, which kr_litert_lm_on then makes of the device's. */
extern const kr_target kr_target_litert_lm;
const kr_target *kr_litert_lm_on(kr_arena *arena, const kr_target *device);

/* ---- entries.c ---- */

extern const struct kr_pass kr_pass_chat_entries;

/* ---- template.c ---- */

/* What the runtime is to put before the first text; or KR_NO_TOKEN. */
int32_t kr_lm_start_token(const kr_chat *chat);

/* Whether the template is to put a space before a whole text, in the tokenizer's place. The runtime
 * tokenizes each turn on its own, so that the tokenizer would put one before each. */
static inline bool kr_lm_adds_first_space(const kr_chat *chat)
{
    return chat->template && chat->tokenizer.first_space;
}

/* A template with which the runtime feeds the model what transformers would. */
const char *kr_lm_template(kr_arena *arena, const kr_chat *chat);

/* ---- container.c ---- */

int64_t kr_lm_write_file(kr_out_model *model, const char *path);

#endif
