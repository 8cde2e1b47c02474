/* Editing the nodes that replacements name. */
#include <string.h>

#include "import/onnx/replace/edit.h"

/* ---- Attributes ---- */

static kr_proto_tensor *tensor_like(kr_context *ctx, const kr_replacement *r,
                                    const kr_proto_tensor *original)
{
    kr_dtype dtype;
    if (!kr_proto_has_dtype(original->element_type, &dtype))
        kr_reject_replacement(ctx, r, "kerf does not support the attribute's element type", "");
    kr_proto_tensor *tensor = KR_COPY(&ctx->arena, kr_proto_tensor, original, 1);
    tensor->constant = kr_replaced_values(ctx, r, dtype);
    return tensor;
}

/* JSON does not tell 1 from 1.0, and the node may have left the attribute out. So it gets every
 * kind that the values could be, and the operator picks. */
static void offer_kinds(kr_arena *arena, kr_proto_attribute *a, kr_literal values)
{
    for (int i = 0; i < values.count; i++) {
        if (values.ints)
            KR_PUSH(arena, a->integers, a->integer = values.ints[i]);
        if (values.reals)
            KR_PUSH(arena, a->reals, a->real = (float)values.reals[i]);
        if (values.strings)
            KR_PUSH(arena, a->strings, a->string = values.strings[i]);
    }
    unsigned single = values.count == 1;
    if (values.ints)
        a->offered_kinds |= 1U << KR_ATTRIBUTE_INTS | single << KR_ATTRIBUTE_INT;
    if (values.reals)
        a->offered_kinds |= 1U << KR_ATTRIBUTE_FLOATS | single << KR_ATTRIBUTE_FLOAT;
    if (values.strings)
        a->offered_kinds |= 1U << KR_ATTRIBUTE_STRINGS | single << KR_ATTRIBUTE_STRING;
}

static void set_attribute(kr_context *ctx, const kr_edit *edit)
{
    const kr_replacement *r = edit->replacement;
    kr_proto_attributes *all = &edit->node->attributes;
    int index = 0;
    while (index < all->count && strcmp(all->items[index]->name, edit->name) != 0)
        index++;
    if (index == all->count)
        KR_PUSH(&ctx->arena, *all, KR_NEW(&ctx->arena, kr_proto_attribute, 1));

    kr_proto_attribute *attribute = all->items[index];
    const kr_proto_tensor *original = attribute->tensor;
    *attribute = (kr_proto_attribute){edit->name, .reference = "", .replacement = r};
    if (original)
        attribute->tensor = tensor_like(ctx, r, original);
    else if (r->values.shape.rank <= 1)
        offer_kinds(&ctx->arena, attribute, r->values);
}

/* ---- Nodes ---- */

static void set_operator(kr_proto_node *node, const kr_onnx_op *op, const kr_replacement *r)
{
    node->op = op->name;
    node->own_op = op;
    node->replacement = r;
}

/* A node beside the edited one, and of its name, that reads one tensor and gives a new one. */
static kr_proto_node *add_node(kr_arena *arena, const kr_edit *edit, const kr_onnx_op *op,
                               const char *input)
{
    kr_proto_node *node = KR_NEW(arena, kr_proto_node, 1);
    *node = (kr_proto_node){edit->node->name, "", ""};
    set_operator(node, op, edit->replacement);
    KR_PUSH(arena, node->input_names, input);
    KR_PUSH(arena, node->output_names,
            kr_format(arena, "%s (replaced, %d)", edit->name, edit->graph->nodes.count));
    KR_PUSH(arena, edit->graph->nodes, node);
    return node;
}

/* A tensor that the node reads twice changes in both places. */
static kr_proto_node *insert_before(kr_arena *arena, const kr_edit *edit, const kr_onnx_op *op)
{
    kr_names *inputs = &edit->node->input_names;
    if (edit->index == inputs->count)
        KR_PUSH(arena, *inputs, "");
    const char *old = inputs->items[edit->index];
    kr_proto_node *added = add_node(arena, edit, op, old);
    for (int i = edit->index; i < inputs->count; i++)
        if (i == edit->index || (*old && strcmp(inputs->items[i], old) == 0))
            inputs->items[i] = added->output_names.items[0];
    return added;
}

/* The new node takes over the output's name, and with it all its readers. */
static kr_proto_node *insert_after(kr_arena *arena, const kr_edit *edit, const kr_onnx_op *op)
{
    kr_proto_node *added = add_node(arena, edit, op, "");
    edit->node->output_names.items[edit->index] = added->input_names.items[0] =
        added->output_names.items[0];
    added->output_names.items[0] = edit->name;
    return added;
}

bool kr_sizes_every_axis(const kr_edit *edit)
{
    const kr_proto_node *node = edit->node;
    for (int i = 0; i < node->attributes.count; i++)
        if (strcmp(node->attributes.items[i]->name, "axes") == 0)
            return false;
    bool resizes = strcmp(node->op, "Resize") == 0 || strcmp(node->op, "Upsample") == 0;
    return resizes && edit->index >= (node->input_names.count == 2 ? 1 : 2);
}

static void set_input(kr_arena *arena, const kr_edit *edit)
{
    if (!kr_sizes_every_axis(edit)) {
        insert_before(arena, edit, &kr_values_operator);
        return;
    }
    kr_proto_node *added = insert_before(arena, edit, &kr_spatial_values_operator);
    KR_PUSH(arena, added->input_names, edit->node->input_names.items[0]);
}

static void keep_only_data(kr_proto_node *node)
{
    node->attributes.count = 0;
    node->input_names.count = 1;
}

static void make_strided_slice(const kr_edit *edit)
{
    keep_only_data(edit->node);
    set_operator(edit->node, &kr_strided_slice_operator, edit->replacement);
}

static void make_reshape(kr_arena *arena, kr_edit edit)
{
    keep_only_data(edit.node);
    edit.node->op = "Reshape";
    edit.index = 1;
    insert_before(arena, &edit, &kr_values_operator);
}

static void apply(kr_proto_model *model, kr_edit edit)
{
    kr_context *ctx = model->ctx;
    kr_arena *arena = &ctx->arena;
    kr_proto_change change = {edit.replacement, edit.node};
    switch (edit.kind) {
    case KR_REPLACE_ATTRIBUTE: set_attribute(ctx, &edit); break;
    case KR_REPLACE_INPUT: set_input(arena, &edit); break;
    case KR_TRANSPOSE_INPUT: insert_before(arena, &edit, &kr_permute_operator); break;
    case KR_TRANSPOSE_OUTPUT: change.node = insert_after(arena, &edit, &kr_permute_operator); break;
    case KR_REPLACE_SLICE: make_strided_slice(&edit); break;
    default: make_reshape(arena, edit);
    }
    KR_PUSH(arena, model->changes, change);
}

/* Of entries for one parameter the first stands, but of those for a Slice the last: as in onnx2tf.
 */
static bool is_overruled(kr_context *ctx, const kr_edit *edits, int count, int index)
{
    const kr_edit *edit = &edits[index];
    int step = edit->kind == KR_REPLACE_SLICE ? -1 : 1;
    for (int i = step > 0 ? 0 : count - 1; i != index; i += step) {
        if (edits[i].node == edit->node && edits[i].kind == edit->kind &&
            strcmp(edits[i].name, edit->name) == 0) {
            kr_notify(ctx, "%s is left out, since %s changes the same thing",
                      edit->replacement->place, edits[i].replacement->place);
            return true;
        }
    }
    return false;
}

void kr_apply_replacements(kr_proto_model *model, kr_replacements all)
{
    kr_context *ctx = model->ctx;
    /* All are matched first, since edits change names. */
    kr_edit *edits = KR_NEW(&ctx->arena, kr_edit, all.count);
    for (int i = 0; i < all.count; i++) {
        edits[i] = (all.items[i].is_foreign ? kr_match_foreign
                                            : kr_match_replacement)(model, &all.items[i]);
        if (i == 0 || all.items[i].file != all.items[i - 1].file)
            KR_PUSH(&ctx->arena, model->base.files, all.items[i].file); /* not to be overwritten */
    }
    for (kr_replacement_kind kind = 0; kind < KR_REPLACEMENT_KINDS; kind++)
        for (int i = 0; i < all.count; i++)
            if (edits[i].node && edits[i].kind == kind && !is_overruled(ctx, edits, all.count, i))
                apply(model, edits[i]);
}

void kr_tell_of_idle_replacements(const kr_proto_model *model)
{
    for (int i = 0; i < model->changes.count; i++) {
        kr_proto_change change = model->changes.items[i];
        if (change.node->mark == KR_NODE_DEAD)
            kr_notify(model->ctx,
                      "%s has no effect: what it changes in node \"%s\" is cut away, or reaches no "
                      "output",
                      change.replacement->place,
                      kr_printable(&model->ctx->arena, change.node->name));
    }
}
