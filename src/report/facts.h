/* What a command has found out, apart from any way of showing it. */
#ifndef KR_REPORT_FACTS_H
#define KR_REPORT_FACTS_H

#include "check/compare.h"
#include "import/import.h"
#include "passes/pass.h"

/* An input or an output. */
typedef struct kr_port {
    const char *name;
    bool is_typed; /* an output of a model that has problems is not */
    kr_dtype dtype;
    kr_shape shape;
    kr_encoding encoding;
} kr_port;

typedef KR_LIST(kr_port) kr_ports;

typedef KR_LIST(struct kr_facts) kr_entry_facts;

/* A command fills these in as it goes. What it does not reach stays zero. */
typedef struct kr_facts {
    const char *version; /* of kerf */
    const kr_target *target;
    const char *model;      /* NULL for a traced function */
    const char *entry;      /* which these are about, if it has been given a name; or NULL */
    kr_entry_facts entries; /* then, once all are done and in the first alone: those of each */
    bool is_verbose;

    kr_import import;
    const kr_dim *macs; /* NULL if their formula overflows, or is too long to read */
    bool has_macs_in_regions;
    kr_ports inputs, outputs, states;
    kr_compilation compiled;
    const char *graph; /* as text */

    kr_comparison comparison;
    const char *why_not_compared;
    const char *page_path; /* of --report; or NULL */
    kr_output *page;

    const char *output; /* once it is written */
    kr_written written;
    double milliseconds;

    kr_status status;
    const char *error;
} kr_facts;

/* Takes the interface from the module as it now is. */
void kr_note_interface(kr_facts *facts);

/* For a model that is not to be written, takes the ops from the module. */
void kr_note_unwritten(kr_facts *facts);

/* Counts the multiply-accumulates of the imported module. */
void kr_note_macs(kr_facts *facts);

/* ---- Renderings (text.c, json.c, page.c) ---- */

void kr_report_conversion(kr_text *report, const kr_facts *facts);

/* The two halves of `kerf inspect`. The first is shown even if compiling fails. */
void kr_report_source(kr_text *report, const kr_facts *facts);
void kr_report_compilation(kr_text *report, const kr_facts *facts);

/* These include the context's notices. */
const char *kr_facts_as_json(kr_context *ctx, const kr_facts *facts);
kr_text kr_facts_as_page(kr_context *ctx, const kr_facts *facts);

#endif
