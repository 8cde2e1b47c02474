/* The options that describe a device. Only this header brings in LiteRT's types. */
#ifndef KR_API_OPTIONS_DEVICE_H
#define KR_API_OPTIONS_DEVICE_H

#include "api/job.h"
#include "targets/litert/profiles/profile.h"

static inline kr_device_options kr_device_of(const kr_options *options)
{
    return options->device ? *options->device : (kr_device_options){0};
}

/* Gives the options their own copy to change, since other options may share what they have. */
kr_device_options *kr_edit_device(kr_context *ctx, kr_options *options);

#endif
