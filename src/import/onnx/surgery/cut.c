/* From --input, --output and --freeze to the model's new ends. */
#include "import/onnx/surgery/surgery.h"

typedef struct cutter {
    kr_proto_model *model;
    kr_arena *arena;
    kr_import_options options; /* with the values that have been frozen so far */
    kr_proto_infos frozen;
} cutter;

static void add_tensor(const cutter *c, kr_names *tensors, const char *option, const char *name)
{
    const char *tensor = kr_find_tensor(c->model, option, name);
    if (kr_has_name(*tensors, tensor))
        kr_fail(c->model->ctx, KR_BAD_USAGE, "--%s names the tensor \"%s\" twice", option,
                kr_printable(c->arena, tensor));
    KR_PUSH(c->arena, *tensors, tensor);
}

static kr_names find_tensors(const cutter *c, const char *option, kr_names names)
{
    kr_names tensors = {0};
    for (int i = 0; i < names.count; i++)
        add_tensor(c, &tensors, option, names.items[i]);
    return tensors;
}

static kr_proto_infos inner_types(const cutter *c, kr_names tensors)
{
    kr_names inner = {0};
    for (int i = 0; i < tensors.count; i++)
        if (!kr_source_input(c->model->main, tensors.items[i]))
            KR_PUSH(c->arena, inner, tensors.items[i]);
    return kr_probe_types(c->model, &c->options, c->frozen, inner);
}

static void freeze(cutter *c, kr_freeze_option given, const kr_proto_info *found)
{
    if (!found)
        return;
    kr_proto_info type = *found;
    kr_freeze(c->model, &c->options, given, &type);
    KR_PUSH(c->arena, c->frozen, type);
}

/* Inputs go first, since their values may settle the types of inner tensors. */
static void freeze_all(cutter *c, const kr_import_options *given)
{
    kr_names tensors = {0};
    for (int i = 0; i < given->frozen.count; i++)
        add_tensor(c, &tensors, "freeze", given->frozen.items[i].tensor);
    for (int i = 0; i < tensors.count; i++)
        freeze(c, given->frozen.items[i], kr_source_input(c->model->main, tensors.items[i]));
    kr_proto_infos types = inner_types(c, tensors);
    for (int i = 0; i < tensors.count; i++)
        freeze(c, given->frozen.items[i], kr_info_named(types, tensors.items[i]));
}

static kr_proto_info completed_type(const cutter *c, kr_proto_info type)
{
    kr_context *ctx = c->model->ctx;
    const char *name = kr_printable(c->arena, type.name);
    if (type.container || (type.element_type && type.has_rank))
        return type;
    if (!kr_given_shape(&c->options, type.name))
        kr_fail(ctx, KR_UNSUPPORTED,
                "--input %s: what computes this tensor cannot be imported, and the model does not "
                "declare its shape\n"
                "give that with --shape %s=SIZE,SIZE,... (-1 keeps a size dynamic)",
                name, name);
    if (!type.element_type) {
        kr_notify(ctx, "nothing tells the element type of \"%s\", so it is taken to be float32",
                  name);
        type.element_type = kr_proto_element_type(KR_F32);
    }
    return type;
}

/* The types of the inputs, and then of the frozen tensors. */
static kr_proto_infos input_types(const cutter *c, kr_names inputs)
{
    kr_proto_infos inner = inner_types(c, inputs), types = {0};
    for (int i = 0; i < inputs.count; i++) {
        if (kr_info_named(c->frozen, inputs.items[i]))
            kr_fail(c->model->ctx, KR_BAD_USAGE, "--input and --freeze both name \"%s\"",
                    kr_printable(c->arena, inputs.items[i]));
        const kr_proto_info *own = kr_source_input(c->model->main, inputs.items[i]);
        KR_PUSH(c->arena, types,
                own ? *own : completed_type(c, *kr_info_named(inner, inputs.items[i])));
    }
    for (int i = 0; i < c->frozen.count; i++)
        KR_PUSH(c->arena, types, c->frozen.items[i]);
    return types;
}

static void require_used(const cutter *c, const char *input)
{
    const kr_definition *definition = kr_map_get(&c->model->main->names, input);
    if (!definition->used)
        kr_fail(c->model->ctx, KR_BAD_USAGE,
                "--input %s: no output depends on it\n"
                "check that it lies before an output, and that no other cut lies between them",
                kr_printable(c->arena, input));
}

kr_import_options kr_cut_model(kr_proto_model *model, const kr_import_options *options)
{
    if (!kr_cuts_model(options)) {
        kr_proto_link(model);
        return *options;
    }
    cutter c = {model, &model->ctx->arena, *options};
    c.options.frozen = (kr_freeze_options){0};
    kr_names inputs = find_tensors(&c, "input", options->inputs);
    kr_names outputs = find_tensors(&c, "output", options->outputs);
    freeze_all(&c, options);
    kr_link_between(model, &c.options, input_types(&c, inputs), outputs);
    for (int i = 0; i < inputs.count; i++)
        require_used(&c, inputs.items[i]);
    return c.options;
}
