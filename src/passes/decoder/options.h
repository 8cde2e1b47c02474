/* What the user asks of a language model, and what the files beside it say. All zeros is nothing.
 */
#ifndef KR_PASSES_DECODER_OPTIONS_H
#define KR_PASSES_DECODER_OPTIONS_H

#include "base/arena.h"

typedef KR_LIST(int32_t) kr_tokens;

typedef struct kr_decoder_options {
    int64_t context; /* the most tokens in a conversation */
    enum { KR_USUAL_CACHE, KR_FLOAT_CACHE, KR_BYTE_CACHE } cache;
    const char *text;    /* [NAME=]PATH of token ids to calibrate on; or NULL */
    bool skips_sampling; /* so without --calibration, weights are rounded with no data */

    kr_tokens special_tokens;   /* that begin or end a text or a turn */
    const struct kr_chat *chat; /* see import/chat/chat.h; or NULL */
} kr_decoder_options;

#endif
