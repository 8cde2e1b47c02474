/* Finding the type of a tensor by importing the part of the model that computes it. */
#include <string.h>

#include "import/surgery/surgery.h"

typedef struct probe {
    kr_part head;
    kr_tensor_specs cuts;
    const kr_module *module; /* NULL if nothing could be imported */
    const char **size_names; /* by kr_dim_index */
} probe;

static void import_head(void *argument)
{
    probe *p = argument;
    kr_select_part(&p->head, p->cuts);
    p->module = kr_import_part(&p->head, kr_dims_new(p->head.ctx)).module;
    p->size_names = KR_NEW(&p->head.ctx->arena, const char *, p->module->dims->exprs.count);
}

/* The interface's symbols keep their names. Any other size is named after the first axis that has
 * it, so that sizes which were equal stay so. */
static const char *name_of_size(const probe *p, kr_dim size, const char *tensor, int axis)
{
    const kr_expr *expr = kr_dim_expr(p->module->dims, size);
    const char **name = &p->size_names[kr_dim_index(size)];
    if (!*name)
        *name = expr->declared ? expr->name : kr_axis_symbol(&p->head.ctx->arena, tensor, axis);
    return *name;
}

static kr_tensor_spec type_of(const probe *p, const char *tensor, const kr_value *value)
{
    kr_tensor_spec type = {tensor, value->dtype, .has_dtype = true, .rank = kr_rank(value)};
    for (int axis = 0; axis < type.rank; axis++) {
        kr_dim size = kr_size(value, axis);
        type.sizes[axis] = kr_is_static(size) ? (kr_range){size, size} : KR_ANY_SIZE;
        type.symbols[axis] = kr_is_static(size) ? NULL : name_of_size(p, size, tensor, axis);
    }
    return type;
}

static void infer_type(const probe *p, kr_tensor_spec *tensor)
{
    for (int i = 0; i < p->module->output_names.count; i++)
        if (strcmp(p->module->output_names.items[i], tensor->name) == 0)
            *tensor = type_of(p, tensor->name, p->module->main->result->inputs[i]);
}

void kr_infer_types(const kr_part *part, kr_tensor_specs cuts, kr_tensor_specs tensors)
{
    kr_context *ctx = part->ctx;
    probe p = {{ctx, part->model, part->options, .is_probe = true}, cuts};
    for (int i = 0; i < tensors.count; i++)
        if (!kr_spec_named(part->model->inputs, tensors.items[i].name))
            KR_PUSH(&ctx->arena, p.head.outputs, tensors.items[i].name);

    kr_notice **own_notices = kr_end_of_notices(ctx);
    if (p.head.outputs.count && !kr_try(ctx, import_head, &p) &&
        (kr_is_fatal(&ctx->error) || ctx->error.status == KR_BAD_USAGE))
        kr_rethrow(ctx);
    *own_notices = NULL;
    for (int i = 0; p.module && i < tensors.count; i++)
        infer_type(&p, &tensors.items[i]);
}
