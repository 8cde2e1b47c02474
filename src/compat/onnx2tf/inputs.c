/* The flags whose meaning depends on the model's inputs. */
#include <stdlib.h>
#include <string.h>

#include "compat/onnx2tf/request.h"

static void warn_of_unknown_kept_names(const kr_request *r)
{
    kr_arena *arena = &r->ctx->arena;
    for (int i = 0; i < r->kept_inputs.count; i++)
        if (!kr_has_name(r->probe->input_names, r->kept_inputs.items[i]))
            kr_notify(r->ctx, "there is no input \"%s\" to keep in its layout; the inputs are: %s",
                      kr_printable(arena, r->kept_inputs.items[i]),
                      kr_names_text(arena, r->probe->input_names));
}

static bool has_given_shape(const kr_import_options *options, const char *input)
{
    for (int i = 0; i < options->shapes.count; i++)
        if (strcmp(options->shapes.items[i].input, input) == 0)
            return true;
    return false;
}

/* Unlike --batch, -b leaves a static size alone. */
static void pin_batch(kr_request *r, const kr_given_flag *given)
{
    int64_t size = strtoll(given->words.items[0], NULL, 10);
    if (size < 1 || size > KR_MAX_SIZE)
        kr_reject_given(r->ctx, given, "must be from 1 to 2147483647");
    for (int i = 0; i < r->probe->input_names.count; i++) {
        const kr_value *input = r->probe->main->parameters.items[i];
        const char *name = r->probe->input_names.items[i];
        if (kr_rank(input) == 0 || has_given_shape(&r->options.import, name))
            continue;
        if (kr_is_static(kr_size(input, 0))) {
            if (kr_size(input, 0) != size)
                kr_notify(r->ctx, "-b leaves the input \"%s\" as it is: its axis 0 is static",
                          kr_printable(&r->ctx->arena, name));
            continue;
        }
        kr_text shape = {&r->ctx->arena};
        kr_text_append(&shape, "%s=%lld", name, (long long)size);
        for (int axis = 1; axis < kr_rank(input); axis++)
            kr_text_append(&shape, ",?");
        kr_set_for_all(r, "shape", shape.chars);
    }
}

/* A batch of unknown size cannot be unrolled, and any other way would take far more memory. */
static void unfold_products(kr_request *r)
{
    for (int i = 0; i < r->probe->input_names.count; i++) {
        if (kr_shape_is_static(r->probe->main->parameters.items[i]->shape))
            continue;
        kr_notify(r->ctx, "-ebu has no effect, since the input \"%s\" has dynamic sizes",
                  kr_printable(&r->ctx->arena, r->probe->input_names.items[i]));
        return;
    }
    kr_set_for_all(r, "avoid", "BATCH_MATMUL");
}

/* ---- Calibration ---- */

/* A mean or a std, which broadcasts as in NumPy. */
static kr_channel_option read_numbers(kr_request *r, const kr_given_flag *given, int word, int rank)
{
    kr_arena *arena = &r->ctx->arena;
    const char *text = given->words.items[word];
    kr_setting setting = {r->ctx, &r->options, given->flag->name + 2, text};
    const kr_constant *numbers = kr_read_array(&setting, text, "x x.npy [[[[0,0,0]]]] 255");
    numbers = kr_constant_dense(arena, kr_constant_cast(arena, numbers, KR_F64));
    kr_channel_option option = {given->words.items[0], (int)kr_static_count(numbers->shape),
                                (const double *)numbers->bytes};
    for (int axis = -numbers->shape.rank; axis < 0; axis++) {
        kr_dim size = numbers->shape.dims[numbers->shape.rank + axis];
        if (size != 1 && (size == 0 || option.axis || axis <= -rank))
            kr_reject_given(r->ctx, given,
                            "takes a mean and a std that vary along one axis of a sample at most\n"
                            "normalize the array itself, and give 0 and 1");
        option.axis = size == 1 ? option.axis : axis;
    }
    return option;
}

static void add_samples(kr_request *r, const kr_given_flag *given, int rank)
{
    kr_arena *arena = &r->ctx->arena;
    KR_PUSH(arena, r->samples.data,
            kr_format(arena, "%s=%s", given->words.items[0], given->words.items[1]));
    if (given->words.count == 2)
        return;
    kr_channel_option mean = read_numbers(r, given, 2, rank), std = read_numbers(r, given, 3, rank);
    if (mean.axis && std.axis && mean.axis != std.axis)
        kr_reject_given(r->ctx, given, "has a mean and a std along different axes");
    for (int i = 0; i < std.count; i++)
        if (std.values[i] == 0)
            kr_reject_given(r->ctx, given, "divides by the std, so that cannot be 0");
    KR_PUSH(arena, r->samples.means, mean);
    KR_PUSH(arena, r->samples.scales, std);
}

static void read_data(kr_request *r, const kr_given_flag *given)
{
    kr_arena *arena = &r->ctx->arena;
    if (given->words.count != 2 && given->words.count != 4)
        kr_reject_given(r->ctx, given, "takes NAME FILE.npy, or NAME FILE.npy MEAN STD");
    given->words.items[0] = kr_source_spelling(r, given->words.items[0]);
    const char *name = given->words.items[0];
    int input = kr_name_index(r->probe->input_names, name);
    if (input < 0)
        kr_reject_given(r->ctx, given,
                        kr_format(arena, "names \"%s\", which is no input\nname one of %s",
                                  kr_printable(arena, name),
                                  kr_names_text(arena, r->probe->input_names)));
    if (!kr_map_get(&r->data, name))
        kr_map_set(arena, &r->data, name, (void *)given->words.items[1]);
    add_samples(r, given, kr_rank(r->probe->main->parameters.items[input]));
}

static void require_data(const kr_request *r, const char *input)
{
    const char *name = kr_printable(&r->ctx->arena, input);
    if (!kr_map_get(&r->data, input))
        kr_fail(r->ctx, KR_BAD_USAGE,
                "-oiqt needs samples of the input \"%s\"\nadd -cind %s FILE.npy MEAN STD", name,
                name);
}

const kr_proto_graph *kr_require_onnx_graph(const kr_request *r, const kr_model *model)
{
    if (model->format)
        kr_fail(r->ctx, KR_BAD_USAGE,
                "onnx2tf reads only ONNX, and this is a %s model\nuse `kerf convert`",
                model->format);
    return ((const kr_proto_model *)model)->main;
}

/* Returns whether all of it can be imported. If not, the first conversion will say why. */
static bool look_at_model(kr_request *r)
{
    r->ctx->limits_memory = true;
    kr_model *model = kr_open_model(r->ctx, (kr_source){r->model}, &r->options.import);
    r->graph = kr_require_onnx_graph(r, model);
    kr_import import = kr_import_model(r->ctx, model, &r->options.import);
    r->probe = import.module;
    return import.problems.count == 0;
}

void kr_fit_to_inputs(kr_request *r)
{
    bool is_whole = look_at_model(r);
    warn_of_unknown_kept_names(r);
    if (kr_find_given(r, "-b")) {
        pin_batch(r, kr_find_given(r, "-b"));
        is_whole = look_at_model(r);
    }
    if (is_whole)
        kr_choose_layouts(r);
    if (kr_find_given(r, "-ebu"))
        unfold_products(r);
    for (int i = 0; i < r->given.count; i++)
        if (strcmp(r->given.items[i].flag->short_name, "-cind") == 0)
            read_data(r, &r->given.items[i]);
    for (int i = 0; i < r->probe->input_names.count && kr_find_given(r, "-oiqt"); i++)
        require_data(r, r->probe->input_names.items[i]);
}
