/* The types that the IR keeps, but that the CPU plugin replaces on loading. */
#include "ir/print.h"
#include "ir/schedule.h"
#include "passes/legalize/ranges.h"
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

static void vet_constant(kr_builder *b, const kr_value *value)
{
    if (kr_ov_fits_int32(b->ctx, kr_constant_of(value)))
        return;
    KR_FOR_USES (use, value) {
        if (is_only_a_bound(use->user))
            continue;
        const kr_origin *origin = use->user->origin;
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "%s: OpenVINO holds %s in int32, which a constant exceeds\nchoose another target",
                origin ? kr_origin_text(b->dims, origin) : "an output",
                kr_dtype_name(value->dtype));
    }
}

static void vet(kr_builder *b, const kr_value *value)
{
    const char *name = kr_dtype_name(value->dtype);
    if (value->dtype == KR_F64)
        kr_notify(b->ctx, "OpenVINO holds the model's float64 numbers in float32");
    else if (value->dtype != KR_F32 && kr_is_float(value->dtype) && value->node->op == KR_OP_CAST)
        kr_notify(b->ctx, "OpenVINO may round to %s only at the model's outputs", name);
    else if (kr_dtype_in(value->dtype, KR_OV_TOO_WIDE) && kr_constant_of(value))
        vet_constant(b, value);
    else if (kr_dtype_in(value->dtype, KR_OV_TOO_WIDE) && value->node->op != KR_OP_DIMS &&
             !kr_fits_dtype(b, value, KR_I32))
        kr_notify(b->ctx, "OpenVINO computes %s in int32: the model's numbers must fit", name);
}

static void vet_outputs(const kr_module *module)
{
    for (int i = 0; i < module->output_names.count; i++)
        if (module->main->result->inputs[i]->dtype == KR_F64)
            kr_fail(module->ctx, KR_UNSUPPORTED,
                    "the output \"%s\" is float64, which OpenVINO gives with float32's digits and "
                    "no infinities\ncast it to float32 in the model",
                    kr_printable(&module->ctx->arena, module->output_names.items[i]));
}

void kr_ov_vet_dtypes(kr_module *module)
{
    vet_outputs(module);
    kr_builder b = kr_builder_for(module);
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_schedule_module(&scratch, module);
    for (int i = 0; i < order.count; i++) {
        kr_ov_vet_weights(&b, order.items[i]);
        for (int j = 0; j < order.items[i]->output_count; j++)
            vet(&b, &order.items[i]->outputs[j]);
    }
    kr_arena_clear(&scratch);
}
