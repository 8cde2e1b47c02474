/* Four-bit codes as formats store them: of each two, the first is in the low half of the byte. */
#ifndef KR_TARGETS_COMMON_NIBBLES_H
#define KR_TARGETS_COMMON_NIBBLES_H

#include "ir/constant.h"

/* The codes are int8 or uint8. */
static inline int64_t kr_nibbles_size(const kr_constant *codes)
{
    return (kr_constant_size(codes) + 1) / 2;
}

void kr_write_nibbles(kr_context *ctx, const kr_constant *codes, kr_output *output,
                      int64_t position);

#endif
