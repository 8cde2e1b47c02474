/* Given data are in the source's axis order, as for calibration and `kerf verify`. Those that fit
 * only the converted file's order are taken as they are. */
#include "check/check.h"
#include "ir/print.h"
#include "passes/interface/ports.h"

static bool fits(const kr_constant *data, const kr_value *input)
{
    for (int axis = 0; axis < data->shape.rank && axis < kr_rank(input); axis++)
        if (kr_is_static(kr_size(input, axis)) && kr_size(input, axis) != data->shape.dims[axis])
            return false;
    return data->shape.rank == kr_rank(input);
}

/* NULL if the type has no room for the values. A float may round them. */
static const kr_constant *retyped(kr_arena *arena, const kr_constant *data, kr_dtype dtype)
{
    const kr_constant *cast = kr_constant_dense(arena, kr_constant_cast(arena, data, dtype));
    kr_difference d = {0};
    kr_add_difference(&d, kr_constant_dense(arena, data), cast);
    bool is_kept = d.count == kr_static_count(data->shape) && !d.unequal;
    return is_kept || kr_is_float(dtype) ? cast : NULL;
}

static const kr_constant *fitted(const kr_compilation *c, int index, const kr_constant *data)
{
    const kr_module *module = c->module;
    kr_arena *arena = &module->ctx->arena;
    const char *name = module->input_names.items[index];
    const kr_value *input = module->main->parameters.items[index];
    const kr_constant *x = data;
    if (x->shape.rank == kr_rank(input))
        x = kr_constant_permute(arena, x, kr_turn_of_port(c, name, input));
    x = fits(x, input) ? x : data;
    x = fits(x, input) ? retyped(arena, x, input->dtype) : NULL;
    if (!x)
        kr_fail(module->ctx, KR_INVALID_MODEL, "the input %s, but its data are %s",
                kr_port_text(module, name, input),
                kr_type_text(module->dims, data->dtype, data->shape));
    return x;
}

const kr_constant **kr_fit_feeds(const kr_compilation *c, const kr_constant *const *feeds)
{
    int count = c->module->input_names.count;
    const kr_constant **inputs = KR_NEW(&c->module->ctx->arena, const kr_constant *, count);
    for (int i = 0; i < count; i++)
        inputs[i] = feeds[i] ? fitted(c, i, feeds[i]) : NULL;
    return inputs;
}
