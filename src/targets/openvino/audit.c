/* Notices and refusals for the types that the IR keeps, but that the CPU plugin narrows. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "targets/common/graph.h"
#include "targets/openvino/openvino.h"

typedef struct visit {
    kr_builder *builder;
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

static void give_notice(kr_builder *b, const kr_value *value)
{
    const char *name = kr_dtype_name(value->dtype);
    kr_op op = value->node->op;
    if (value->dtype == KR_F64)
        kr_notify(b->ctx, "OpenVINO holds the model's float64 numbers in float32");
    else if (value->dtype != KR_F32 && kr_is_float(value->dtype) && op == KR_OP_CAST)
        kr_notify(b->ctx, "OpenVINO may round to %s only at the model's outputs", name);
}

void kr_ov_audit(const kr_target *target, const kr_out_model *model, kr_problems *problems)
{
    (void)target;
    kr_module *module = model->module;
    kr_builder b = kr_builder_for(module);
    kr_values outputs = kr_graph_results(module->main);
    for (int i = 0; i < outputs.count; i++)
        if (outputs.items[i]->dtype == KR_F64 &&
            !kr_try(b.ctx, refuse_output, &(visit){&b, module->output_names.items[i]}))
            kr_record_problem(b.dims, problems, NULL, NULL);

    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count && !problems->count; i++)
        for (int j = 0; j < order.items[i]->output_count; j++)
            give_notice(&b, &order.items[i]->outputs[j]);
    kr_arena_clear(&scratch);
}
