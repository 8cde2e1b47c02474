/* The options for checking a conversion, and for watching its passes. */
#include <string.h>
#include <strings.h>

#include "api/options/option.h"

static void set_feed(const kr_setting *s)
{
    kr_feed feed = {NULL, s->value};
    const char *equals = strchr(s->value, '=');
    if (equals)
        feed.path = kr_split_setting(s, equals, &feed.name, "input=image.npy");
    KR_PUSH(&s->ctx->arena, s->options->feeds, feed);
}

/* Only by its name can a page be told from a model that follows a bare --report. */
static void set_report(const kr_setting *s)
{
    const char *extension = strrchr(s->value, '.');
    if (!extension || (strcasecmp(extension, ".html") != 0 && strcasecmp(extension, ".htm") != 0))
        kr_reject_setting(s, "the page's name must end in .html", "report.html");
    s->options->page = s->value;
    s->options->passes.counted = true;
}

static void set_verbose(const kr_setting *s)
{
    s->options->verbose = s->options->passes.counts_rules = true;
}

static const kr_pass *named_pass(const kr_setting *s)
{
    kr_passes passes = kr_all_passes(s->ctx, s->options->passes.own);
    const char **names = KR_NEW(&s->ctx->arena, const char *, passes.count);
    for (int i = 0; i < passes.count; i++) {
        names[i] = passes.items[i]->name;
        if (strcmp(names[i], s->value) == 0)
            return passes.items[i];
    }
    kr_reject_setting(s, "`kerf passes` lists no such pass",
                      kr_nearest_name(s->value, (kr_names){names, passes.count}));
}

static void set_skip_pass(const kr_setting *s)
{
    const kr_pass *pass = named_pass(s);
    if (!pass->is_optional)
        kr_reject_setting(s, "`kerf passes` lists no such pass that can be skipped", "winograd");
    KR_PUSH(&s->ctx->arena, s->options->passes.skipped, pass);
}

static void set_print_after(const kr_setting *s)
{
    KR_PUSH(&s->ctx->arena, s->options->passes.printed, named_pass(s));
}

/* clang-format off */
const kr_option_row kr_report_rows[] = {
    {"check", NULL, "convert", KR_TURNS_ON(checks),
     .help = "convert: fail if the passes change what the model computes"},
    {"feed", "[NAME=]FILE.npy", "convert, run, verify", set_feed, .is_per_entry = true,
     .help = "the data for an input, for run, --check or --report"},
    {"report", "FILE.html", "convert", set_report,
     .help = "convert: write a page on the error, ops, weights and passes"},
    {"json", NULL, KR_COMPILING, KR_TURNS_ON(json),
     .help = "print one JSON object, also on failure"},
    {"verbose", NULL, KR_COMPILING ", passes", set_verbose,
     .help = "convert: what each node became; inspect: the final graph;\n"
             "passes: the rules of each"},
    {"skip-pass", "NAME", KR_COMPILING, set_skip_pass, .trims = true,
     .help = "leave out a pass that serves only speed"},
    {"skip-rule", "NAME", KR_COMPILING, kr_set_skip_rule, .trims = true,
     .help = "leave out such a rule, or a workaround for a runtime"},
    {"print-after", "PASS", KR_COMPILING, set_print_after, .trims = true,
     .help = "show the graph as this pass leaves it"},
    {"time-passes", NULL, KR_COMPILING, KR_TURNS_ON(passes.timed),
     .help = "show how long each pass takes"},
    {"verify-passes", NULL, KR_COMPILING, KR_TURNS_ON(passes.verify),
     .help = "check the graph's structure after each pass"},
    {0},
};
/* clang-format on */
