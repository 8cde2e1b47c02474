/* onnx2tf's checking flags, as arguments for `kerf verify`. */
#include <stdlib.h>
#include <string.h>

#include "compat/onnx2tf/request.h"
#include "eval/npy.h"

typedef struct plan {
    const kr_request *request;
    kr_arena *arena;
    kr_names arguments;
} plan;

static void add(plan *p, const char *flag, const char *value)
{
    KR_PUSH(p->arena, p->arguments, kr_format(p->arena, "--%s=%s", flag, value));
}

static void add_named(plan *p, const char *flag, const char *name, const char *value)
{
    add(p, flag, kr_format(p->arena, "%s=%s", name, value));
}

/* Unless the user sets one, verify's own apply, which scale with the output and its precision. */
static void add_tolerances(plan *p, const char *relative, const char *absolute,
                           const char *usual_relative)
{
    const kr_request *r = p->request;
    if (!kr_find_given(r, relative) && !kr_find_given(r, absolute))
        return;
    add(p, "rtol", kr_given_word(r, relative, usual_relative));
    add(p, "atol", kr_given_word(r, absolute, "1e-4"));
}

/* ---- Inputs ---- */

/* The value that -vh has for a name, or NULL. */
static const char *hinted_value(const plan *p, const char *name)
{
    const kr_given_flag *hints = kr_find_given(p->request, "-vh");
    for (int i = 0; hints && i < hints->words.count; i++) {
        const char *hint = kr_as_assignment(p->request, hints, hints->words.items[i]);
        if (strncmp(hint, name, strlen(name)) == 0 && hint[strlen(name)] == '=')
            return hint + strlen(name) + 1;
    }
    return NULL;
}

/* Whether the images, which are channels-last, have the size of an input that is channels-first. */
static bool takes_images(const kr_request *r, const kr_value *input, const char *path)
{
    kr_shape images = kr_open_npy(&r->ctx->arena, path).array->shape;
    if (images.rank != 4)
        kr_reject_given(r->ctx, kr_find_given(r, "-tdnp"), "takes an array of the shape [N,H,W,3]");
    for (int axis = 1; axis < 4; axis++) {
        kr_dim size = kr_size(input, axis == 3 ? 1 : axis + 1);
        if (kr_is_static(size) && size != images.dims[axis])
            return false;
    }
    return true;
}

static void add_image(plan *p, const char *name, const kr_value *input)
{
    const kr_request *r = p->request;
    const char *images = kr_given_word(r, "-tdnp", NULL);
    if (images && takes_images(r, input, images)) {
        add_named(p, "feed", name, images);
        return;
    }
    if (images)
        kr_notify(r->ctx, "-tdnp: the images do not fit \"%s\", which gets generated values",
                  kr_printable(p->arena, name));
    add_named(p, "values", name, kr_given_is(r, "-coton", "denorm") ? "0..255" : "0..1");
}

static void add_input(plan *p, const char *name, const kr_value *input)
{
    const char *data = kr_map_get(&p->request->data, name), *value = hinted_value(p, name);
    if (!value)
        value = hinted_value(p, "*");
    if (data)
        add_named(p, "feed", name, data);
    else if (value)
        add_named(p, "values", name, value);
    else if (kr_rank(input) == 4 && kr_is_float(input->dtype))
        add_image(p, name, input);
}

static void add_interface(plan *p)
{
    const kr_request *r = p->request;
    for (int i = 0; i < r->probe->input_names.count; i++)
        add_input(p, r->probe->input_names.items[i], r->probe->main->parameters.items[i]);
    const kr_given_flag *shapes = kr_find_given(r, "-sh");
    for (int i = 0; shapes && i < shapes->words.count; i++)
        add(p, "shape", kr_as_assignment(r, shapes, shapes->words.items[i]));
    for (int i = 0; i < r->probe->output_names.count; i++)
        add(p, "output", r->probe->output_names.items[i]);
}

/* ---- The whole ---- */

static const char *file_to_check(const kr_request *r, bool evaluates)
{
    const char *name = evaluates ? kr_given_word(r, "-ett", "float32") : "float32";
    const char *kind = kr_format(&r->ctx->arena, "%s.tflite", name);
    if (!kr_writes_variant(r, kind))
        kr_reject_given(r->ctx, kr_find_given(r, "-ett"),
                        "names a file that no flag asks for\nadd -odrqt or -oiqt");
    return kr_variant_path(r, kind);
}

static void add_run_count(plan *p)
{
    const kr_given_flag *count = kr_find_given(p->request, "-ens");
    if (count && strtoll(count->words.items[0], NULL, 10) < 1)
        kr_reject_given(p->request->ctx, count, "must be at least 1");
    add(p, "runs", count ? count->words.items[0] : "10");
}

kr_onnx2tf_check kr_plan_check(const kr_request *r)
{
    bool evaluates = kr_find_given(r, "-ewo");
    bool lists_tensors = kr_find_given(r, "-cotof");
    if (!evaluates && !lists_tensors && !kr_find_given(r, "-coto"))
        return (kr_onnx2tf_check){0};

    plan p = {r, &r->ctx->arena};
    if (lists_tensors)
        KR_PUSH(p.arena, p.arguments, "--verbose");
    if (evaluates) {
        add_run_count(&p);
        add_tolerances(&p, "-ert", "-eat", "1e-4");
    } else {
        add_tolerances(&p, "-cotor", "-cotoa", "0");
    }
    add_interface(&p);
    const char *const ending[] = {"--", r->model, file_to_check(r, evaluates), NULL};
    for (int i = 0; i < KR_COUNT_OF(ending); i++)
        KR_PUSH(p.arena, p.arguments, ending[i]);
    return (kr_onnx2tf_check){p.arguments.items, .must_run = evaluates || r->uses_old_backend,
                              .must_match = evaluates && kr_find_given(r, "-efot")};
}
