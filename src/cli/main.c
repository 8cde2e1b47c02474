/* The kerf command: flags in, the library's texts out. */
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kerf/kerf.h"
#include "progress.h"
#include "python.h"
#include "usage.h"

enum { DONE, MODEL_AT_FAULT, USAGE };

/* What getopt_long returns for a long flag, kept clear of the short ones. */
enum { TAKEN = 1 << 8, NOT_TAKEN };

typedef struct command {
    const char *name;
    enum { CONVERT, INSPECT, RUN, PASSES, ONNX2TF } id;
    bool reads_model;
    const char *output; /* what -o names, if the command needs it */
} command;

static const command commands[] = {
    {"convert", CONVERT, true, "MODEL.tflite"},
    {"inspect", INSPECT, true, NULL},
    {"run", RUN, true, "FOLDER"},
    {"onnx2tf", ONNX2TF},
    {"passes", PASSES, false, NULL},
};

static const command *command_named(const char *name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    return NULL;
}

static int finish(const kr_job *job, kr_status status)
{
    for (const char *line = kr_job_notices(job); *line;) {
        size_t length = strcspn(line, "\n");
        fprintf(stderr, "kerf: notice: %.*s\n", (int)length, line);
        line += length + 1;
    }
    if (fputs(kr_job_report(job), stdout) == EOF || fflush(stdout) != 0) {
        perror("kerf: error: cannot write the report");
        if (status == KR_OK)
            return MODEL_AT_FAULT;
    }
    if (status == KR_OK)
        return DONE;
    fprintf(stderr, "kerf: error: %s", kr_job_error(job));
    return status == KR_BAD_USAGE ? USAGE : MODEL_AT_FAULT;
}

__attribute__((format(printf, 2, 3))) static int misuse(kr_job *job, const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return finish(job, kr_refuse_usage(job, cause, "kerf --help"));
}

static int show_help(void)
{
    print_usage(stdout);
    return DONE;
}

/* The library's options, for getopt_long. NULL if there is no memory. */
static struct option *flags_for(const command *c)
{
    int count = 0;
    while (kr_option_at(count).name)
        count++;
    struct option *flags = calloc((size_t)count + 2, sizeof *flags);
    for (int i = 0; flags && i < count; i++) {
        kr_option option = kr_option_at(i);
        int takes = option.is_value_optional ? optional_argument : required_argument;
        flags[i] = (struct option){option.name, option.value ? takes : no_argument, NULL,
                                   strstr(option.commands, c->name) ? TAKEN : NOT_TAKEN};
    }
    if (flags)
        flags[count] = (struct option){"help", no_argument, NULL, 'h'};
    return flags;
}

/* Whether a flag was written in full: an abbreviation would break when a similar flag is added. */
static bool is_spelled_out(char **argv, const struct option *flag)
{
    const char *word = argv[optind - (optarg && optarg == argv[optind - 1] ? 2 : 1)];
    return strcspn(word + 2, "=") == strlen(flag->name);
}

static kr_status perform(kr_job *job, const command *c, const char *model, const char *output)
{
    switch (c->id) {
    case CONVERT: return kr_convert(job, model, output);
    case INSPECT: return kr_inspect(job, model);
    case RUN: return kr_run(job, model, output);
    default: return kr_list_passes(job);
    }
}

/* Looks ahead, since --json also governs how a mistake before it is reported. */
static bool wants_json(const struct option *flags, int argc, char **argv)
{
    bool found = false;
    for (int id, index = 0; (id = getopt_long(argc, argv, "-:ho:", flags, &index)) != -1;)
        found |= id == TAKEN && strcmp(flags[index].name, "json") == 0;
    optind = 0;
    return found;
}

static int stand_in_for_onnx2tf(kr_job *job, char **arguments)
{
    progress_bar bar = {0};
    attach_bar(&bar, job);
    kr_status status = kr_onnx2tf(job, (const char *const *)arguments);
    clear_bar(&bar);
    int outcome = finish(job, status), must_run, must_match;
    const char *const *comparison = kr_onnx2tf_comparison(job, &must_run, &must_match);
    if (!comparison)
        return outcome;
    int verdict = run_verify((char *const *)comparison);
    bool is_fatal = verdict == MISMATCH ? must_match : verdict != MATCH && must_run;
    return is_fatal ? MODEL_AT_FAULT : DONE;
}

/* argv[0] is the command's name. */
static int execute(kr_job *job, const command *c, const struct option *flags, int argc, char **argv)
{
    if (c->id == ONNX2TF)
        return stand_in_for_onnx2tf(job, argv + 1);
    const char *output = NULL;
    bool is_fed = false, uses_feeds = c->id == RUN;
    opterr = 0;
    if (wants_json(flags, argc, argv))
        kr_set_option(job, "json", NULL);
    for (int id, index = 0; (id = getopt_long(argc, argv, ":ho:", flags, &index)) != -1;) {
        if (id == 'h')
            return show_help();
        if (id == ':')
            return misuse(job, "%s needs a value", argv[optind - 1]);
        if (id == '?' && optopt > 0 && optopt < TAKEN)
            return misuse(job, "there is no option -%c", optopt);
        if (id == '?')
            return misuse(job, "cannot understand %s", argv[optind - 1]);
        if (id == 'o' && c->output) {
            output = optarg;
            continue;
        }
        if (id != TAKEN)
            return misuse(job, "%s does not take %s%s", c->name, id == 'o' ? "-" : "--",
                          id == 'o' ? "o" : flags[index].name);
        if (!is_spelled_out(argv, &flags[index]))
            return misuse(job, "write --%s in full", flags[index].name);
        is_fed |= strcmp(flags[index].name, "feed") == 0;
        uses_feeds |=
            strcmp(flags[index].name, "check") == 0 || strcmp(flags[index].name, "report") == 0;
        kr_status status = kr_set_option(job, flags[index].name, optarg);
        if (status != KR_OK)
            return finish(job, status);
    }
    if (is_fed && !uses_feeds)
        return misuse(job, "%s does not take --feed without --check or --report", c->name);
    if (argc - optind > c->reads_model)
        return misuse(job, "%s does not expect %s", c->name, argv[optind + c->reads_model]);
    if (argc - optind < c->reads_model)
        return misuse(job, "%s needs a model", c->name);
    if (c->output && (!output || !*output))
        return misuse(job, "%s needs -o %s", c->name, c->output);

    progress_bar bar = {0};
    attach_bar(&bar, job);
    kr_status status = perform(job, c, argv[optind], output);
    clear_bar(&bar);
    return finish(job, status);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        return show_help();
    if (strcmp(argv[1], "--version") == 0) {
        printf("kerf %s\n", kr_version());
        return DONE;
    }
    if (strcmp(argv[1], "verify") == 0)
        return run_verify(argv + 2);
    signal(SIGXFSZ, SIG_IGN); /* so that a size limit is an error, after which we tidy up */

    kr_job *job = kr_job_new();
    const command *c = command_named(argv[1]);
    struct option *flags = c ? flags_for(c) : NULL;
    int status = MODEL_AT_FAULT;
    if (!job || (c && !flags))
        fputs("kerf: error: there is no memory\n", stderr);
    else if (c)
        status = execute(job, c, flags, argc - 1, argv + 1);
    else
        status = misuse(job, "there is no command \"%s\"", argv[1]);
    free(flags);
    kr_job_free(job);
    return status;
}
