/* Running an operator's import function: for complex numbers, in reverse for a write through a
 * view, and against the types that the program declares. */
#include "formulas/images.h"
#include "formulas/shapes.h"
#include "import/pytorch/node.h"
#include "ir/print.h"

static void require_known(kr_context *ctx, const kr_flow_node *node)
{
    if (!((const kr_aten_call *)node->definition)->op)
        kr_fail(
            ctx, KR_UNSUPPORTED,
            "kerf does not know this operator\n"
            "save the program's .run_decompositions(), which may spell it out, or cut this step "
            "off with --input or --output");
}

/* What the import function ignored might have changed the meaning. These cannot: the types that
 * they ask for are declared. */
static void require_all_asked(const kr_aten_node *node)
{
    kr_names harmless = KR_NAMES("dtype", "out_dtype", "layout", "device", "pin_memory",
                                 "memory_format", "non_blocking", "copy", "generator", "out");
    for (int i = 0; i < node->call->arguments.count; i++) {
        kr_aten_arg argument = &node->call->arguments.items[i];
        if (!node->is_asked[i] && argument->kind != KR_ATEN_NONE &&
            !kr_has_name(harmless, argument->name))
            kr_fail(node->b->ctx, KR_UNSUPPORTED, "kerf does not convert its argument \"%s\"",
                    kr_printable(node->b->arena, argument->name));
    }
}

static bool has_complex(const kr_aten_node *node)
{
    bool found = false;
    for (int i = 0; i < node->flow->reads.count; i++)
        found |= kr_type_in(node->scope->graph, node->flow->reads.items[i])->is_complex;
    for (int i = 0; i < node->call->arguments.count; i++)
        found |= node->call->arguments.items[i].kind == KR_ATEN_COMPLEX;
    return found || kr_aten_gives_complex(node);
}

static void import_parts(kr_builder *b, kr_aten_node *node,
                         void (*import)(kr_builder *, kr_aten_node *))
{
    node->part = 0;
    import(b, node);
    if (!kr_aten_gives_complex(node))
        return;
    kr_value **reals = node->outputs;
    node->outputs = KR_NEW(b->arena, kr_value *, node->output_count);
    node->part = 1;
    import(b, node);
    for (int i = 0; i < node->output_count; i++)
        if (reals[i] && node->outputs[i])
            node->outputs[i] =
                kr_stack(b, KR_VALUES(reals[i], node->outputs[i]), kr_rank(reals[i]));
    node->placement.kind = KR_ANYWHERE;
}

static void run(kr_builder *b, kr_aten_node *node, void (*import)(kr_builder *, kr_aten_node *))
{
    unsigned traits = node->call->op->traits;
    if (node->part >= 0 || traits & KR_ATEN_COMPLEX_AWARE || !has_complex(node))
        import(b, node);
    else if (traits & KR_ATEN_LINEAR)
        import_parts(b, node, import);
    else
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "kerf does not convert this operator for complex numbers\n"
                "apply it to .real and .imag");
}

/* The view that the node's operator makes of x; `copy` gets its placement. */
static kr_value *view_of(const kr_aten_node *node, void (*view)(kr_builder *, kr_aten_node *),
                         kr_value *x, kr_aten_node *copy)
{
    *copy = *node;
    copy->first_read = x;
    copy->outputs = KR_NEW(node->b->arena, kr_value *, node->output_count);
    run(node->b, copy, view);
    kr_value *result = copy->outputs[node->call->write ? node->call->write->output : 0];
    KR_REQUIRE(node->b, result, "it has no such output");
    return result;
}

static kr_value *write_run(kr_builder *b, kr_value *x, kr_value *contents, kr_placement run)
{
    kr_dim end = kr_dim_add(b->dims, run.start, run.size);
    kr_value *before = kr_slice_axis(b, x, run.axis, 0, run.start, 1);
    kr_value *after =
        kr_slice_axis(b, x, run.axis, end, kr_dim_sub(b->dims, kr_size(x, run.axis), end), 1);
    contents = kr_reshape(b, contents, kr_shape_with(x->shape, run.axis, run.size));
    return kr_concat(b, KR_VALUES(before, contents, after), run.axis);
}

kr_value *kr_write_into_view(kr_aten_node *node, void (*view)(kr_builder *, kr_aten_node *),
                             kr_value *contents)
{
    kr_builder *b = node->b;
    kr_aten_node copy;
    kr_value *x = kr_aten_input(node, 0);
    kr_shape shape = view_of(node, view, NULL, &copy)->shape;
    contents = kr_broadcast(b, kr_with_rank(b, kr_cast(b, contents, x->dtype), shape.rank), shape);
    switch (copy.placement.kind) {
    case KR_IN_ORDER: return kr_reshape(b, contents, x->shape);
    case KR_TRANSPOSED: return kr_transpose(b, contents, kr_perm_invert(copy.placement.perm));
    case KR_IN_RUN: return kr_reshape(b, write_run(b, x, contents, copy.placement), x->shape);
    default: break;
    }
    /* The same view of the elements' numbers tells where each belongs. */
    kr_value *places = kr_numbered(b, x->shape);
    if (node->part >= 0 && kr_aten_is_complex(node, kr_aten_at(node, 0)))
        places = kr_stack(b, KR_VALUES(places, places), kr_rank(places));
    places = view_of(node, view, places, &copy);
    places = kr_unsqueeze(b, kr_merge_axes(b, places, 0, kr_rank(places)), 1);
    contents = kr_merge_axes(b, contents, 0, kr_rank(contents));
    kr_value *all = kr_merge_axes(b, x, 0, kr_rank(x));
    return kr_reshape(b, kr_scatter_nd(b, all, places, contents, KR_SCATTER_REPLACE), x->shape);
}

/* A size that is declared static may be so only while the dynamic ones are at least 2, as that of
 * x[:2] is. So shapes are only checked. A number that data decides does get its declared range. */
static kr_value *as_declared(kr_builder *b, const kr_program *program, kr_value *value,
                             const kr_flow_tensor *tensor)
{
    const kr_tensor_spec *spec = &tensor->spec;
    if (spec->refusal)
        kr_fail(b->ctx, KR_UNSUPPORTED, "%s", spec->refusal);
    bool fits = kr_rank(value) == spec->rank || spec->rank < 0;
    for (int axis = 0; fits && axis < spec->rank && !program->symbols.count; axis++)
        fits = !kr_dim_differ(b->dims, kr_size(value, axis), spec->sizes[axis].low);
    KR_REQUIRE(b, fits,
               "its result \"%s\" would be %s, which is not the shape that the program declares",
               kr_printable(b->arena, spec->name), kr_value_type_text(b->dims, value));
    value = kr_cast(b, value, spec->dtype);

    const kr_torch_type *type = tensor->declaration;
    kr_range range = type->range;
    if (type->meta || spec->dtype != KR_I64 || kr_constant_of(value) || kr_dim_elements(b, value) ||
        range.low <= -KR_MAX_RUNTIME_DIM || range.high >= KR_MAX_RUNTIME_DIM ||
        range.low > range.high)
        return value;
    value = kr_cast(b, kr_clamp(b, value, (double)range.low, (double)range.high), KR_I32);
    return kr_dim_scalar(b, KR_I64, kr_scalar_as_dim(b, value, range));
}

static void import_write(kr_builder *b, kr_aten_node *node)
{
    const kr_aten_write *write = node->call->write;
    int *slots = KR_NEW(b->arena, int, write->output_count);
    for (int i = 0; i < write->output_count; i++)
        slots[i] = i == write->output ? write->view : KR_OMITTED;
    kr_aten_node view = *node;
    view.output_count = write->output_count;
    view.output_slots = slots;
    kr_value *contents =
        kr_flow_value(node->scope, node->flow->reads.items[node->flow->reads.count - 1]);
    kr_aten_set(node, kr_write_into_view(&view, node->call->op->import, contents));
}

static void import_node(kr_builder *b, kr_flow_scope *scope, const kr_flow_node *flow)
{
    const kr_aten_call *call = flow->definition;
    kr_aten_node node = {b,
                         scope,
                         flow,
                         call,
                         call->op->variant,
                         KR_NEW(b->arena, bool, call->arguments.count),
                         flow->writes.count,
                         flow->writes.items,
                         KR_NEW(b->arena, kr_value *, flow->writes.count),
                         .part = -1};
    if (call->write)
        import_write(b, &node);
    else
        run(b, &node, call->op->import);
    require_all_asked(&node);
    for (int i = 0; i < node.output_count; i++) {
        int slot = flow->writes.items[i];
        if (slot != KR_OMITTED && node.outputs[i] && scope->graph->tensors.items[slot].is_needed)
            scope->values[slot] = as_declared(b, (const kr_program *)scope->model, node.outputs[i],
                                              &scope->graph->tensors.items[slot]);
    }
}

const kr_flow_reader kr_aten_reader = {require_known, import_node};
