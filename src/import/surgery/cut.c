/* From --input, --output and --freeze to the model's new ends. */
#include "import/surgery/surgery.h"

static void add_tensor(const kr_part *part, kr_tensor_specs *tensors, const char *option,
                       const char *name)
{
    kr_arena *arena = &part->ctx->arena;
    kr_tensor_spec tensor = part->model->reader->find(part->model, option, name);
    if (kr_spec_named(*tensors, tensor.name))
        kr_fail(part->ctx, KR_BAD_USAGE, "--%s names the tensor \"%s\" twice", option,
                kr_printable(arena, tensor.name));
    KR_PUSH(arena, *tensors, tensor);
}

/* Leaves the names as the model spells them. */
static kr_tensor_specs find_tensors(const kr_part *part, const char *option, kr_names *names)
{
    kr_tensor_specs tensors = {0};
    kr_names found = {0};
    for (int i = 0; i < names->count; i++) {
        add_tensor(part, &tensors, option, names->items[i]);
        KR_PUSH(&part->ctx->arena, found, tensors.items[i].name);
    }
    *names = found;
    return tensors;
}

/* Inputs go first, since their values may settle the types of inner tensors. */
static kr_tensor_specs freeze_all(const kr_part *part)
{
    kr_arena *arena = &part->ctx->arena;
    kr_freeze_options given = part->options.frozen;
    kr_tensor_specs tensors = {0}, frozen = {0};
    for (int i = 0; i < given.count; i++)
        add_tensor(part, &tensors, "freeze", given.items[i].tensor);
    for (int i = 0; i < given.count; i++)
        if (kr_spec_named(part->model->inputs, tensors.items[i].name))
            KR_PUSH(arena, frozen, kr_freeze(part, tensors.items[i], given.items[i]));
    kr_infer_types(part, frozen, tensors);
    for (int i = 0; i < given.count; i++)
        if (!kr_spec_named(part->model->inputs, tensors.items[i].name))
            KR_PUSH(arena, frozen, kr_freeze(part, tensors.items[i], given.items[i]));
    return frozen;
}

static void complete_type(const kr_part *part, kr_tensor_spec *input)
{
    const char *name = kr_printable(&part->ctx->arena, input->name);
    if (input->refusal || (input->has_dtype && input->rank >= 0))
        return;
    if (!kr_given_shape(&part->options, input->name))
        kr_fail(part->ctx, KR_UNSUPPORTED,
                "--input %s: what computes this tensor cannot be imported, and the model does not "
                "declare its shape\n"
                "give that with --shape %s=SIZE,SIZE,... (-1 keeps a size dynamic)",
                name, name);
    if (input->has_dtype)
        return;
    kr_notify(part->ctx, "nothing tells the element type of \"%s\", so it is taken to be float32",
              name);
    input->dtype = KR_F32;
    input->has_dtype = true;
}

kr_part kr_cut(kr_context *ctx, kr_model *model, const kr_import_options *options)
{
    kr_part part = {ctx, model, *options};
    kr_tensor_specs cuts = find_tensors(&part, "input", &part.options.inputs);
    find_tensors(&part, "output", &part.options.outputs);
    kr_tensor_specs frozen = freeze_all(&part);

    kr_infer_types(&part, frozen, cuts);
    for (int i = 0; i < cuts.count; i++) {
        if (kr_spec_named(frozen, cuts.items[i].name))
            kr_fail(ctx, KR_BAD_USAGE, "--input and --freeze both name \"%s\"",
                    kr_printable(&ctx->arena, cuts.items[i].name));
        if (!kr_spec_named(model->inputs, cuts.items[i].name))
            complete_type(&part, &cuts.items[i]);
    }
    for (int i = 0; i < frozen.count; i++)
        KR_PUSH(&ctx->arena, cuts, frozen.items[i]);

    part.outputs = options->outputs.count ? part.options.outputs : model->outputs;
    kr_select_part(&part, cuts);
    for (int i = 0; i < options->inputs.count; i++)
        if (!model->reader->needs(model, cuts.items[i].name))
            kr_fail(ctx, KR_BAD_USAGE,
                    "--input %s: no output depends on it\n"
                    "check that it lies before an output, and that no other cut lies between them",
                    kr_printable(&ctx->arena, cuts.items[i].name));
    return part;
}
