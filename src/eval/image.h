/* JPEG and PNG files. */
#ifndef KR_EVAL_IMAGE_H
#define KR_EVAL_IMAGE_H

#include "ir/constant.h"

enum { KR_RED, KR_GREEN, KR_BLUE, KR_ALPHA, KR_IMAGE_CHANNELS };

/* The pixels as uint8[height, width, 4], turned upright. The bytes decide the format, not the name.
 * Colour profiles and gamma are ignored, as the loaders that models are trained with do. */
const kr_constant *kr_read_image(kr_arena *arena, const char *path);

#endif
