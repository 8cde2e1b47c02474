/* What the user asks of quantization. All zeros is none. */
#ifndef KR_PASSES_QUANTIZE_OPTIONS_H
#define KR_PASSES_QUANTIZE_OPTIONS_H

#include <math.h>

#include "base/arena.h"
#include "base/dtype.h"

typedef enum kr_scheme {
    KR_UNQUANTIZED,
    KR_SCHEME_FP16, /* these three change only weights */
    KR_SCHEME_DYNAMIC,
    KR_SCHEME_INT4,
    KR_SCHEME_INT8, /* these two are calibrated */
    KR_SCHEME_INT16X8,
} kr_scheme;

typedef struct kr_quantize_options {
    kr_scheme scheme;
    bool per_tensor; /* one scale for all of a layer's weights */
    bool integer_only;
    kr_dtype input_type, output_type; /* of those that are float32 in the source */
    double min_snr;                   /* see kr_floor_of */
    const char *floor_flag;           /* that sets it, if that is not --min-snr */
    kr_names kept_float;
} kr_quantize_options;

/* NULL for none. */
static inline const char *kr_scheme_name(kr_scheme scheme)
{
    static const char *const names[] = {
        [KR_SCHEME_FP16] = "fp16", [KR_SCHEME_DYNAMIC] = "dynamic", [KR_SCHEME_INT4] = "int4",
        [KR_SCHEME_INT8] = "int8", [KR_SCHEME_INT16X8] = "int16x8",
    };
    return names[scheme];
}

static inline bool kr_exposes_codes(const kr_quantize_options *options)
{
    return options->input_type != KR_F32 || options->output_type != KR_F32;
}

static inline bool kr_is_calibrated(kr_scheme scheme)
{
    return scheme >= KR_SCHEME_INT8;
}

/* A floor on the signal-to-noise ratio is for the quantize pass to meet, on whole samples. */
static inline bool kr_may_compress_decoder(const kr_quantize_options *options)
{
    return (options->scheme == KR_SCHEME_DYNAMIC || options->scheme == KR_SCHEME_INT4) &&
           options->min_snr <= 0;
}

/* The least signal-to-noise ratio that will do, in decibels; or minus infinity. A `min_snr` of 0
 * leaves it to the scheme. */
static inline double kr_floor_of(const kr_quantize_options *options)
{
    enum { USUAL_FLOOR = 20 };
    if (options->min_snr != 0)
        return options->min_snr;
    return kr_is_calibrated(options->scheme) ? USUAL_FLOOR : -INFINITY;
}

#endif
