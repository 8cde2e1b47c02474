/* Notices and refusals for the types that the IR keeps, but that the CPU plugin narrows. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
#include "targets/common/graph.h"
#include "targets/openvino/openvino.h"

/* The plugin saturates a constant, which keeps its meaning as a bound or a marker. */
static bool is_only_a_bound(const kr_node *user)
{
    switch (user->op) {
    case KR_OP_MIN:
    case KR_OP_MAX:
    case KR_OP_SELECT:
    case KR_OP_EQUAL:
    case KR_OP_NOT_EQUAL:
    case KR_OP_LESS:
    case KR_OP_LESS_EQUAL: return true;
    default: return false;
    }
}

bool kr_ov_fits_int32(kr_context *ctx, const kr_constant *c)
{
    kr_arena scratch = {ctx};
    const double *elements = kr_constant_reals(&scratch, c);
    bool all = true;
    for (int64_t i = 0; i < kr_static_count(c->shape); i++)
        all &= elements[i] >= INT32_MIN && elements[i] <= INT32_MAX;
    kr_arena_clear(&scratch);
    return all;
}

typedef struct visit {
    kr_builder *builder;
    const kr_node *node; /* or else */
    const char *output;
} visit;

static void refuse_output(void *argument)
{
    const visit *v = argument;
    kr_fail(v->builder->ctx, KR_UNSUPPORTED,
            "the output \"%s\" is float64, which OpenVINO gives with float32's digits and no "
            "infinities\ncast it to float32 in the model",
            kr_printable(v->builder->arena, v->output));
}

static void vet_constants(void *argument)
{
    const visit *v = argument;
    for (int i = 0; i < v->node->input_count && !is_only_a_bound(v->node); i++) {
        const kr_constant *c = kr_constant_of(v->node->inputs[i]);
        if (c && kr_dtype_in(c->dtype, KR_OV_TOO_WIDE) && !kr_ov_fits_int32(v->builder->ctx, c))
            kr_fail(v->builder->ctx, KR_UNSUPPORTED,
                    "OpenVINO holds %s in int32, which a constant exceeds\nchoose another target",
                    kr_dtype_name(c->dtype));
    }
}

static void vet(void (*check)(void *), visit v, kr_problems *problems)
{
    if (!kr_try(v.builder->ctx, check, &v))
        kr_record_problem(v.builder->dims, problems, v.node ? v.node->origin : NULL,
                          v.node ? v.node->reason : NULL);
}

static void give_notice(kr_builder *b, const kr_value *value)
{
    const char *name = kr_dtype_name(value->dtype);
    kr_op op = value->node->op;
    if (value->dtype == KR_F64)
        kr_notify(b->ctx, "OpenVINO holds the model's float64 numbers in float32");
    else if (value->dtype != KR_F32 && kr_is_float(value->dtype) && op == KR_OP_CAST)
        kr_notify(b->ctx, "OpenVINO may round to %s only at the model's outputs", name);
    else if (kr_dtype_in(value->dtype, KR_OV_TOO_WIDE) && op != KR_OP_CONSTANT &&
             op != KR_OP_DIMS && !kr_fits_dtype(b, value, KR_I32))
        kr_notify(b->ctx, "OpenVINO computes %s in int32: the model's numbers must fit", name);
}

void kr_ov_audit(const kr_target *target, const kr_out_model *model, kr_problems *problems)
{
    (void)target;
    kr_module *module = model->module;
    kr_builder b = kr_builder_for(module);
    kr_values outputs = kr_graph_results(module->main);
    for (int i = 0; i < outputs.count; i++)
        if (outputs.items[i]->dtype == KR_F64)
            vet(refuse_output, (visit){&b, NULL, module->output_names.items[i]}, problems);

    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count; i++) {
        const kr_node *node = order.items[i];
        vet(vet_constants, (visit){&b, node}, problems);
        kr_ov_vet_weights(&b, node);
        for (int j = 0; j < node->output_count && !problems->count; j++)
            give_notice(&b, &node->outputs[j]);
    }
    kr_arena_clear(&scratch);
}
