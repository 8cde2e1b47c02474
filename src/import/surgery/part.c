/* Importing what lies between some inputs and some outputs. */
#include "eval/eval.h"
#include "import/surgery/surgery.h"
#include "ir/build.h"

/* Each round starts from the equalities that the one before learned. */
enum { MAX_ROUNDS = 4 };

void kr_select_part(kr_part *part, kr_tensor_specs cuts)
{
    kr_arena *arena = &part->ctx->arena;
    kr_model *model = part->model;
    kr_names names = {0};
    for (int i = 0; i < cuts.count; i++) {
        KR_PUSH(arena, names, cuts.items[i].name);
        KR_PUSH(arena, part->inputs, cuts.items[i]);
    }
    model->reader->select(model, names, part->outputs);

    /* Idle inputs that can be imported stay for now, so that options may still name their sizes. */
    for (int i = 0; i < model->inputs.count; i++) {
        const kr_tensor_spec *input = &model->inputs.items[i];
        bool is_idle = kr_is_cut(part) && !model->reader->needs(model, input->name);
        if (!kr_has_name(names, input->name) && (!is_idle || kr_can_be_input(part, input)))
            KR_PUSH(arena, part->inputs, *input);
    }
}

typedef struct attempt {
    const kr_part *part;
    kr_import import;
} attempt;

static void build(void *argument)
{
    attempt *a = argument;
    kr_builder b = kr_builder_for(a->import.module);
    kr_named_values outputs = kr_build_model(a->part->model, &b, &a->part->options,
                                             kr_declare_inputs(a->part, &b), &a->import.problems);
    for (int i = 0; i < outputs.count; i++) {
        KR_PUSH(b.arena, b.module->output_names, outputs.items[i].name);
        kr_return(&b, KR_VALUES(outputs.items[i].value));
    }
}

kr_import kr_import_part(const kr_part *part, kr_dims *dims)
{
    kr_notice **own_notices = kr_end_of_notices(part->ctx);
    for (int round = 1;; round++) {
        int equality_count = dims->equality_count;
        for (int i = 0; i < dims->exprs.count; i++)
            dims->exprs.items[i]->binder = NULL;
        *own_notices = NULL;

        attempt a = {part, {kr_module_new(dims, kr_fold_node), .input_count = part->inputs.count}};
        dims->learning = true;
        bool finished = kr_try(part->ctx, build, &a);
        dims->learning = false;
        if (dims->equality_count > equality_count && round < MAX_ROUNDS)
            continue;
        if (!finished)
            kr_rethrow(part->ctx);
        kr_module *module = a.import.module;
        /* Only ONNX's reader has a form of its own for --nms fixed. */
        module->pads_outputs |=
            part->options.pads_outputs || (part->options.fixed_nms && part->model->format);
        if (module->pads_outputs && !part->is_probe && !a.import.problems.count)
            kr_pad_outputs(module, !part->options.omits_counts);
        if (kr_is_cut(part) && !part->is_probe)
            kr_prune_inputs(part, &a.import);
        return a.import;
    }
}
