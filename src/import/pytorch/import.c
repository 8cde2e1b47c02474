/* The reader of PyTorch's exported programs. */
#include <string.h>

#include "import/pytorch.h"
#include "import/pytorch/program.h"

bool kr_may_be_pytorch(const kr_mapping *file)
{
    return file->size >= 4 && memcmp(file->bytes, "PK\x03\x04", 4) == 0;
}

/* PyTorch checks these before each run, and a converted file cannot. */
static void tell_of_guards(const kr_program *p, const kr_json *guards)
{
    enum { MOST = 3 };
    kr_text text = {p->arena};
    int count = 0;
    KR_FOR_JSON (guard, guards)
        if (count++ < MOST)
            kr_text_append(&text, "%s%.200s", count > 1 ? "; " : "",
                           kr_printable(p->arena, kr_json_string(p->arena, guard)));
    if (count)
        kr_notify(p->ctx, "PyTorch runs this program only on sizes for which %s%s",
                  kr_text_string(&text), count > MOST ? "; and more" : "");
}

kr_model *kr_open_pytorch(kr_context *ctx, const char *path, const kr_mapping *file)
{
    kr_arena *arena = &ctx->arena;
    kr_program *p = KR_NEW(arena, kr_program, 1);
    *p = (kr_program){{{.format = "PyTorch", .is_traced = true}, ctx, &kr_aten_reader},
                      ctx,
                      arena,
                      .operators = kr_aten_operators(arena)};
    KR_PUSH(arena, p->flow.base.files, file);
    const kr_json *json = kr_open_archive(p, path, file);
    const kr_json *version = kr_json_member(json, "torch_version");
    p->flow.producer =
        version ? kr_format(arena, "torch %s", kr_json_string(arena, version)) : NULL;
    p->ranges = kr_json_index(arena, kr_json_member(json, "range_constraints"));
    kr_names outputs = kr_read_main_graph(p, kr_json_member(json, "graph_module"));
    tell_of_guards(p, kr_json_member(json, "guards_code"));
    return kr_flow_open(&p->flow, outputs);
}
