/* Options. Each is a row of one table, beside the function that reads its value. The command's
 * parser and help, Python's keywords and `kerf verify` all come from that table. */
#ifndef KR_API_OPTIONS_OPTION_H
#define KR_API_OPTIONS_OPTION_H

#include "api/job.h"

/* One option being set from the text that a user typed. */
typedef struct kr_setting {
    kr_context *ctx;
    kr_options *options;
    const char *name, *value;
} kr_setting;

/* See kr_option. */
typedef struct kr_option_row {
    const char *name, *value, *commands;
    void (*set)(const kr_setting *s); /* the value lasts as long as the context */
    size_t switch_offset; /* without `set`: of the bool in kr_options that it turns on */
    bool trims;           /* blanks around the value mean nothing */
    bool is_value_optional, edits_onnx;
    bool is_per_entry; /* after --entry, it is for that entry alone; as are whole sections */
    const char *help;
} kr_option_row;

#define KR_TURNS_ON(member) .switch_offset = offsetof(kr_options, member)
#define KR_COMPILING "convert, inspect"
#define KR_IMPORTING "convert, inspect, run"

/* The table's parts, each of which ends with a row of zeros. */
extern const kr_option_row kr_model_rows[], kr_report_rows[], kr_cut_rows[], kr_device_rows[],
    kr_interface_rows[], kr_quantize_rows[], kr_decoder_rows[];

/* ---- table.c ---- */

/* Fails if there is none. */
const kr_option_row *kr_find_option(kr_context *ctx, const char *name);

void kr_apply_setting(const kr_setting *s);

_Noreturn void kr_reject_setting(const kr_setting *s, const char *fault, const char *example);

/* Splits NAME=VALUE at `equals`, and returns the value. */
const char *kr_split_setting(const kr_setting *s, const char *equals, const char **name,
                             const char *example);

/* `what` is for the message, as in "the name". */
const char *kr_read_nonempty(const kr_setting *s, const char *what, const char *example);
int kr_read_choice(const kr_setting *s, const char *what, kr_names choices, const char *example);

/* ---- Readers that several files use ---- */

/* A number or nested lists, as Python or NumPy prints them. */
const kr_constant *kr_read_array(const kr_setting *s, const char *text, const char *example);

kr_channel_option kr_read_means(const kr_setting *s);
kr_channel_option kr_read_scales(const kr_setting *s);
void kr_set_skip_rule(const kr_setting *s);

#endif
