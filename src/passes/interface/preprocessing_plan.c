/* Pairs --input-type, --reverse-channels, --mean and --scale with the model's inputs. */
#include "ir/state.h"
#include "passes/interface/ports.h"

enum { COLOURS = 3 };

typedef struct planner {
    kr_module *module;
    const kr_interface_options *options;
    kr_value **inputs;
    int count, only; /* as kr_only_input has it */
    kr_preprocessing *plans;
} planner;

static const char *described(const planner *p, int input)
{
    return kr_port_text(p->module, p->module->input_names.items[input], p->inputs[input]);
}

static bool is_fed(const planner *p, int input)
{
    return !kr_is_required_state(p->module, false, input);
}

static void refuse_repeat(const planner *p, bool is_repeated, const char *flag, int input)
{
    if (is_repeated)
        kr_fail(p->module->ctx, KR_BAD_USAGE, "--%s is given twice for \"%s\"\nkeep one", flag,
                kr_printable(&p->module->ctx->arena, p->module->input_names.items[input]));
}

/* An option without a name is for the only input, or else for the only one that has floats. */
static int input_meant(const planner *p, const char *flag, const char *name)
{
    if (name)
        return kr_input_named(p->module, flag, name);
    int found = 0, candidates = 0;
    for (int i = 0; i < p->count; i++) {
        if (i == p->only || (is_fed(p, i) && kr_is_float(p->inputs[i]->dtype))) {
            found = i;
            candidates++;
        }
    }
    if (candidates != 1)
        kr_ask_for_input(p->module, flag);
    return found;
}

/* ---- Channels ---- */

static void find_channels(const planner *p)
{
    const kr_axes *read = kr_find_channel_axes(p->module);
    for (int i = 0; i < p->count; i++) {
        const kr_value *input = p->inputs[i];
        int *found = &p->plans[i].channel_axis;
        *found = kr_layout_of(p->module, p->options, p->module->input_names.items[i], input)
                     .channel_axis;
        for (int axis = 0; axis < kr_rank(input) && *found < 0; axis++)
            *found = read[input->id] == KR_AXIS(axis) ? axis : -1;
    }
}

static void require_channels(const planner *p, int input, const char *flag, int count)
{
    kr_context *ctx = p->module->ctx;
    const char *name = kr_printable(&ctx->arena, p->module->input_names.items[input]);
    int axis = p->plans[input].channel_axis;
    if (axis < 0)
        kr_fail(ctx, KR_BAD_USAGE,
                "--%s: %s, and no convolution settles which axis has its channels\n"
                "label its axes, with c for the channels: --layout %s=nc... or --layout %s=...c",
                flag, described(p, input), name, name);
    kr_dim size = kr_size(p->inputs[input], axis);
    if (size != count)
        kr_fail(ctx, KR_BAD_USAGE, "--%s is for %d channels, but %s, with %s on axis %d\n%s", flag,
                count, described(p, input), kr_dim_text(p->module->dims, size), axis,
                kr_is_static(size) ? "check the option, and any --layout"
                                   : "fix that size with --shape");
}

static void reverse(const planner *p, int input)
{
    require_channels(p, input, "reverse-channels", COLOURS);
    p->plans[input].reverses = true;
}

static bool may_have_colours(const planner *p, int input)
{
    const kr_value *x = p->inputs[input];
    if (p->plans[input].channel_axis >= 0)
        return kr_size(x, p->plans[input].channel_axis) == COLOURS;
    for (int axis = 0; axis < kr_rank(x) && kr_rank(x) >= 3; axis++)
        if (kr_size(x, axis) == COLOURS)
            return true;
    return false;
}

static void plan_reversals(const planner *p)
{
    for (int i = 0; i < p->options->reversed.count; i++)
        reverse(p, kr_input_named(p->module, "reverse-channels", p->options->reversed.items[i]));
    if (!p->options->reverses_all)
        return;
    bool is_used = false;
    for (int i = 0; i < p->count; i++) {
        if (i == p->only || (is_fed(p, i) && may_have_colours(p, i)))
            reverse(p, i);
        is_used |= p->plans[i].reverses;
    }
    if (!is_used)
        kr_fail(p->module->ctx, KR_BAD_USAGE,
                "--reverse-channels: no input has 3 channels\nfix their number with --shape");
}

static void plan_numbers(const planner *p, kr_channel_options options, bool are_means)
{
    const char *flag = are_means ? "mean" : "scale";
    for (const kr_channel_option *o = options.items; o && o < options.items + options.count; o++) {
        int input = input_meant(p, flag, o->input);
        kr_dtype dtype = p->inputs[input]->dtype;
        if (!kr_is_float(dtype))
            kr_fail(p->module->ctx, KR_BAD_USAGE, "--%s is for an input of floats, but %s", flag,
                    described(p, input));
        if (o->count > 1)
            require_channels(p, input, flag, o->count);
        for (int i = 0; i < o->count; i++)
            if (fabs(are_means ? o->values[i] : 1 / o->values[i]) > kr_greatest_finite(dtype))
                kr_fail(p->module->ctx, KR_BAD_USAGE, "--%s %g is out of range, since %s", flag,
                        o->values[i], described(p, input));
        const kr_channel_option **slot = are_means ? &p->plans[input].mean : &p->plans[input].scale;
        refuse_repeat(p, *slot != NULL, flag, input);
        *slot = o;
    }
}

/* ---- Types ---- */

/* Floats may round, but an integer must arrive as it is. */
static bool can_feed(kr_dtype fed, kr_dtype wanted)
{
    return kr_is_float(wanted) || kr_dtype_holds(wanted, fed) ||
           (wanted == KR_BOOL && !kr_is_float(fed));
}

/* Without a name, int32 is for all the int64 inputs, and a float type for all the floats. */
static bool retype_like_inputs(const planner *p, kr_dtype dtype)
{
    bool is_used = false;
    for (int i = 0; i < p->count; i++) {
        kr_dtype own = p->inputs[i]->dtype;
        bool is_like = kr_is_float(dtype) ? kr_is_float(own) : dtype == KR_I32 && own == KR_I64;
        if (is_like && is_fed(p, i)) {
            p->plans[i].dtype = dtype;
            is_used = true;
        }
    }
    if (!is_used && p->only < 0 && p->count &&
        kr_dtype_size(dtype) >= 4) /* which is not for pixels */
        kr_ask_for_input(p->module, "input-type");
    return is_used;
}

static void plan_types(const planner *p)
{
    bool *is_set = KR_NEW(&p->module->ctx->arena, bool, p->count);
    for (int named = 0; named < 2; named++) {
        for (int i = 0; i < p->options->types.count; i++) {
            kr_type_option o = p->options->types.items[i];
            if ((o.input != NULL) != named || (!named && retype_like_inputs(p, o.dtype)))
                continue;
            int input = input_meant(p, "input-type", o.input);
            refuse_repeat(p, is_set[input], "input-type", input);
            if (!can_feed(o.dtype, p->inputs[input]->dtype))
                kr_fail(p->module->ctx, KR_BAD_USAGE,
                        "--input-type: %s, which cannot hold every %s\nchoose a narrower integer",
                        described(p, input), kr_dtype_name(o.dtype));
            p->plans[input].dtype = o.dtype;
            is_set[input] = true;
        }
    }
}

const kr_preprocessing *kr_plan_preprocessing(kr_module *module,
                                              const kr_interface_options *options)
{
    int count = module->input_names.count;
    planner p = {module,
                 options,
                 module->main->parameters.items,
                 count,
                 kr_only_input(module),
                 KR_NEW(&module->ctx->arena, kr_preprocessing, count)};
    for (int i = 0; i < count; i++)
        p.plans[i].dtype = p.inputs[i]->dtype;
    find_channels(&p);
    plan_types(&p);
    plan_reversals(&p);
    plan_numbers(&p, options->means, true);
    plan_numbers(&p, options->scales, false);
    return p.plans;
}
