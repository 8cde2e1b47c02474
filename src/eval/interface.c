/* Checking the data that a model is given. */
#include "eval/machine.h"
#include "ir/print.h"

typedef struct matcher {
    kr_arena *arena;
    const kr_module *module;
    const kr_dims *dims;
    const kr_constant *const *inputs;
    kr_dim_values *symbols;
    const char **sources; /* by expression: the input that gave a symbol its value, or NULL */
} matcher;

static const char *input_name(const matcher *m, int input)
{
    if (input >= m->module->input_names.count)
        return kr_format(m->arena, "input %d", input);
    return kr_format(m->arena, "the input \"%.200s\"",
                     kr_printable(m->arena, m->module->input_names.items[input]));
}

_Noreturn static void refuse(const matcher *m, int input, const char *detail)
{
    const kr_dims *dims = m->dims;
    kr_fail(dims->ctx, KR_INVALID_MODEL, "%s is %s, but the model wants %s%s", input_name(m, input),
            kr_type_text(dims, m->inputs[input]->dtype, m->inputs[input]->shape),
            kr_value_type_text(dims, m->module->main->parameters.items[input]), detail);
}

static void bind_symbol(const matcher *m, int input, kr_dim wanted, int64_t found)
{
    const kr_expr *expr = kr_is_static(wanted) ? NULL : kr_dim_expr(m->dims, wanted);
    if (!expr || expr->kind != KR_EXPR_SYMBOL || m->sources[kr_dim_index(wanted)])
        return;
    int64_t nearest = kr_max64(expr->range.low, kr_min64(found, expr->range.high));
    if (nearest != found)
        refuse(m, input,
               kr_format(m->arena, ", where %s is at %s %lld", kr_dim_text(m->dims, wanted),
                         found < nearest ? "least" : "most", (long long)nearest));
    kr_dim_values_set(m->symbols, wanted, found);
    m->sources[kr_dim_index(wanted)] = input_name(m, input);
}

static void check_size(const matcher *m, int input, kr_dim wanted, int64_t found)
{
    const kr_dims *dims = m->dims;
    if (kr_dim_evaluate(m->symbols, wanted) == found)
        return;
    kr_text detail = {m->arena};
    const kr_expr *expr = kr_is_static(wanted) ? NULL : kr_dim_expr(dims, wanted);
    for (int i = 0; expr && i < expr->symbol_count; i++)
        kr_text_append(&detail, ", and %s makes %s %lld",
                       m->sources[kr_dim_index(expr->symbols[i])],
                       kr_dim_text(dims, expr->symbols[i]),
                       (long long)kr_dim_evaluate(m->symbols, expr->symbols[i]));
    refuse(m, input, kr_text_string(&detail));
}

static void visit_axes(const matcher *m, void (*visit)(const matcher *, int, kr_dim, int64_t))
{
    for (int input = 0; input < m->module->main->parameters.count; input++) {
        const kr_value *wanted = m->module->main->parameters.items[input];
        const kr_constant *found = m->inputs[input];
        if (found->dtype != wanted->dtype || found->shape.rank != kr_rank(wanted))
            refuse(m, input, "");
        for (int axis = 0; axis < kr_rank(wanted); axis++)
            visit(m, input, kr_size(wanted, axis), found->shape.dims[axis]);
    }
}

void kr_match_inputs(kr_arena *scratch, const kr_module *module, const kr_dims *dims,
                     const kr_constant *const *inputs, kr_dim_values *symbols)
{
    matcher m = {scratch, module,  dims,
                 inputs,  symbols, KR_NEW(scratch, const char *, dims->exprs.count)};
    visit_axes(&m, bind_symbol);
    visit_axes(&m, check_size);
}
