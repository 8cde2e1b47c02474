/* The table of options, and setting one from the text that a user typed. */
#include <string.h>
#include <strings.h>

#include "api/options/option.h"

static const struct {
    const kr_option_row *rows;
    const char *heading;
    bool is_per_entry;
} sections[] = {
    {kr_model_rows},
    {kr_report_rows, "Checks and reports, for convert and inspect"},
    {kr_cut_rows, "Another interface, for convert, inspect and run", true},
    {kr_device_rows, "Devices, for convert and inspect"},
    {kr_interface_rows, "Preprocessing and layout, for convert, inspect and run", true},
    {kr_quantize_rows, "Quantization, for convert and inspect"},
    {kr_decoder_rows, "Language models, for convert and inspect"},
};

kr_option kr_option_at(int index)
{
    for (int i = 0; i < KR_COUNT_OF(sections); i++)
        for (const kr_option_row *row = sections[i].rows; row->name; row++)
            if (index-- == 0)
                return (kr_option){row->name,
                                   row->value,
                                   row->commands,
                                   row->help,
                                   row == sections[i].rows ? sections[i].heading : NULL,
                                   row->is_value_optional};
    return (kr_option){0};
}

const kr_option_row *kr_find_option(kr_context *ctx, const char *name)
{
    for (int i = 0; i < KR_COUNT_OF(sections); i++)
        for (const kr_option_row *row = sections[i].rows; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    kr_fail(ctx, KR_BAD_USAGE, "there is no option --%s", kr_printable(&ctx->arena, name));
}

void kr_reject_setting(const kr_setting *s, const char *fault, const char *example)
{
    kr_fail(s->ctx, KR_BAD_USAGE, "--%s %s: %s\nwrite it like --%s %s", s->name,
            kr_printable(&s->ctx->arena, s->value), fault, s->name, example);
}

const char *kr_split_setting(const kr_setting *s, const char *equals, const char **name,
                             const char *example)
{
    if (!equals || equals == s->value)
        kr_reject_setting(s, "the name is missing", example);
    *name = kr_string_from(&s->ctx->arena, s->value, (size_t)(equals - s->value));
    return equals + 1;
}

const char *kr_read_nonempty(const kr_setting *s, const char *what, const char *example)
{
    if (!*s->value)
        kr_reject_setting(s, kr_format(&s->ctx->arena, "%s is empty", what), example);
    return s->value;
}

int kr_read_choice(const kr_setting *s, const char *what, kr_names choices, const char *example)
{
    kr_text fault = {&s->ctx->arena};
    kr_text_append(&fault, "%s must be", what);
    for (int i = 0; i < choices.count; i++) {
        if (strcasecmp(s->value, choices.items[i]) == 0)
            return i;
        kr_text_append(&fault, "%s %s",
                       i == 0                  ? ""
                       : i + 1 < choices.count ? ","
                                               : " or",
                       choices.items[i]);
    }
    kr_reject_setting(s, fault.chars, example);
}

/* A script saved on Windows ends each line's last argument with a carriage return. */
static const char *trimmed(const kr_setting *s)
{
    static const char blanks[] = " \t\r\n";
    const char *start = s->value + strspn(s->value, blanks);
    size_t length = strlen(start);
    while (length && strchr(blanks, start[length - 1]))
        length--;
    return kr_string_from(&s->ctx->arena, start, length);
}

static bool is_per_entry(const kr_option_row *wanted)
{
    for (int i = 0; i < KR_COUNT_OF(sections); i++)
        for (const kr_option_row *row = sections[i].rows; row->name; row++)
            if (row == wanted)
                return row->is_per_entry || sections[i].is_per_entry;
    return false;
}

void kr_apply_setting(const kr_setting *s)
{
    const kr_option_row *row = kr_find_option(s->ctx, s->name);
    if (!s->value != !row->value && !row->is_value_optional)
        kr_fail(s->ctx, KR_BAD_USAGE, "--%s %s value", s->name, s->value ? "takes no" : "needs a");

    kr_setting kept = *s;
    if (s->value)
        kept.value = row->trims ? trimmed(s) : kr_format(&s->ctx->arena, "%s", s->value);
    if (s->options->entries.count && is_per_entry(row)) { /* it is only tried here */
        kr_options blank = {0};
        kr_apply_setting(&(kr_setting){s->ctx, &blank, s->name, s->value});
        kr_entry_option *entry = &s->options->entries.items[s->options->entries.count - 1];
        KR_PUSH(&s->ctx->arena, entry->settings, (kr_property){row->name, kept.value});
        return;
    }
    if (row->set)
        row->set(&kept);
    else
        *(bool *)((char *)s->options + row->switch_offset) = true;
    if (row->edits_onnx)
        s->options->import.onnx_option = row->name;
}

static void apply(void *setting)
{
    kr_apply_setting(setting);
}

kr_status kr_set_option(kr_job *job, const char *name, const char *value)
{
    return kr_job_set(job, apply, &(kr_setting){&job->settings, &job->options, name, value});
}
