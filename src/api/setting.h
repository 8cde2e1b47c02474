/* One option being set from the text that a user typed. */
#ifndef KR_API_SETTING_H
#define KR_API_SETTING_H

#include "api/job.h"

typedef struct kr_setting {
    kr_context *ctx;
    kr_options *options;
    const char *name, *value;
} kr_setting;

typedef void kr_setter(const kr_setting *s);

/* Finds the option by its name. */
kr_setter kr_apply_setting;

_Noreturn void kr_reject_setting(const kr_setting *s, const char *fault, const char *example);

/* Splits NAME=VALUE at `equals`, and returns the value. */
const char *kr_split_setting(const kr_setting *s, const char *equals, const char **name,
                             const char *example);

/* In cut_options.c. A literal is a number or nested lists, as Python or NumPy prints them. */
const kr_constant *kr_read_array(const kr_setting *s, const char *text, const char *example);
kr_setter kr_set_batch, kr_set_freeze, kr_set_input, kr_set_output;

/* In device_options.c. */
kr_setter kr_set_avoid, kr_set_litert_version, kr_set_max_rank, kr_set_tile_form, kr_set_profile;

/* Reads the next of some names between commas. After the last, `rest` becomes NULL. */
const char *kr_read_name(const kr_setting *s, const char **rest);

/* In interface_options.c. */
kr_setter kr_set_fused_argmax, kr_set_input_type, kr_set_layout, kr_set_mean,
    kr_set_reverse_channels, kr_set_scale;

/* In quantize_options.c. */
kr_channel_option kr_read_means(const kr_setting *s);
kr_channel_option kr_read_scales(const kr_setting *s);
kr_setter kr_set_calibration, kr_set_calibration_mean, kr_set_calibration_scale,
    kr_set_integer_only, kr_set_io_type, kr_set_keep_float, kr_set_min_snr, kr_set_per_tensor,
    kr_set_quantize;

/* In replace_options.c. */
kr_setter kr_set_nms, kr_set_replace;

/* In rules.c. */
kr_setter kr_set_skip_rule;

/* In report_options.c. */
kr_setter kr_set_json, kr_set_report;

#endif
