/* Finding the type of a tensor by importing the part of the model that computes it. */
#include <string.h>

#include "import/onnx/surgery/surgery.h"

typedef struct size_name {
    kr_dim size;
    const char *name;
} size_name;

typedef struct probe {
    const kr_proto_model *source;
    kr_import_options options;
    kr_proto_infos cuts;
    kr_names tensors;
    const kr_module *module; /* NULL if nothing could be imported */
    KR_LIST(size_name) size_names;
} probe;

/* Linking changes a model, so this reads another copy. */
static void import_head(void *argument)
{
    probe *p = argument;
    kr_context *ctx = p->source->ctx;
    kr_proto_model *model = kr_read_source(ctx, p->source->source, &p->options);
    kr_link_between(model, &p->options, p->cuts, p->tensors);
    p->module = kr_import_model(model, &p->options, kr_dims_new(ctx)).module;
}

/* The interface's symbols keep their names. Any other size is named after the first axis that has
 * it, so that sizes which were equal stay so. */
static const char *name_of_size(probe *p, kr_dim size, const char *tensor, int axis)
{
    const kr_expr *expr = kr_dim_expr(p->module->dims, size);
    if (expr->declared)
        return expr->name;
    for (int i = 0; i < p->size_names.count; i++)
        if (p->size_names.items[i].size == size)
            return p->size_names.items[i].name;
    kr_arena *arena = &p->source->ctx->arena;
    const char *name = kr_format(arena, "%s:%d", tensor, axis);
    KR_PUSH(arena, p->size_names, ((size_name){size, name}));
    return name;
}

static kr_proto_info inferred_type(probe *p, const char *tensor, const kr_value *value)
{
    kr_proto_info info = {tensor, NULL, kr_proto_element_type(value->dtype), .has_rank = true};
    for (int axis = 0; axis < kr_rank(value); axis++) {
        kr_proto_dim dim = {kr_size(value, axis), ""};
        if (!kr_is_static(dim.size))
            dim = (kr_proto_dim){-1, name_of_size(p, dim.size, tensor, axis)};
        KR_PUSH(&p->source->ctx->arena, info.dims, dim);
    }
    return info;
}

static kr_proto_info type_of(probe *p, const char *tensor)
{
    for (int i = 0; p->module && i < p->module->output_names.count; i++)
        if (strcmp(p->module->output_names.items[i], tensor) == 0)
            return inferred_type(p, tensor, p->module->main->result->inputs[i]);
    const kr_proto_graph *graph = p->source->main;
    const kr_proto_info *declared = kr_info_named(graph->outputs, tensor);
    if (!declared)
        declared = kr_info_named(graph->value_infos, tensor);
    return declared ? *declared : (kr_proto_info){tensor};
}

kr_proto_infos kr_probe_types(const kr_proto_model *model, const kr_import_options *options,
                              kr_proto_infos cuts, kr_names tensors)
{
    kr_context *ctx = model->ctx;
    probe p = {model, *options, cuts, tensors};
    p.options.is_probe = true;
    p.options.target = NULL;
    kr_notice **own_notices = kr_end_of_notices(ctx);
    if (tensors.count && !kr_try(ctx, import_head, &p) &&
        (ctx->error.status == KR_OUT_OF_MEMORY || ctx->error.status == KR_BAD_USAGE))
        kr_rethrow(ctx);
    *own_notices = NULL;

    kr_proto_infos types = {0};
    for (int i = 0; i < tensors.count; i++)
        KR_PUSH(&ctx->arena, types, type_of(&p, tensors.items[i]));
    return types;
}
