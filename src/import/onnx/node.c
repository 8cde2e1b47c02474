/* A node's inputs and outputs, and the checks on axes and sizes that operators share. */
#include <string.h>

#include "import/onnx/held.h"
#include "import/onnx/importer.h"

int kr_onnx_opset(const kr_onnx_node *node)
{
    return node->proto->opset;
}

const kr_onnx_op *kr_onnx_operator(const kr_onnx_node *node)
{
    return node->op;
}

int kr_onnx_variant(const kr_onnx_node *node)
{
    return node->op->variant;
}

const kr_import_options *kr_onnx_options(const kr_onnx_node *node)
{
    return node->scope->importer->options;
}

bool kr_is_own_operator(const kr_onnx_node *node)
{
    const kr_import_options *options = kr_onnx_options(node);
    for (int i = 0; i < options->own_operators.count; i++)
        if (options->own_operators.items[i] == node->op)
            return true;
    return false;
}

int kr_onnx_input_count(const kr_onnx_node *node)
{
    return node->proto->input_names.count;
}

kr_item kr_onnx_item(kr_onnx_node *node, int index)
{
    if (index >= node->inputs_asked)
        node->inputs_asked = index + 1;
    bool listed = index >= 0 && index < kr_onnx_input_count(node);
    return kr_scope_get(node->scope, listed ? node->proto->inputs[index] : NULL);
}

kr_value *kr_onnx_input(kr_onnx_node *node, int index)
{
    kr_builder *b = &node->builder;
    kr_item item = kr_onnx_item(node, index);
    if (item.tensor && (!item.held_type || (index == 0 && kr_passes_held_type(node))))
        return item.tensor;
    const char *name =
        item.held_type ? kr_printable(b->arena, node->proto->inputs[index]->name) : NULL;
    return kr_item_tensor(b, item,
                          name ? kr_format(b->arena, "the tensor \"%s\"", name)
                               : kr_format(b->arena, "its input %d", index));
}

kr_value *kr_onnx_optional_input(kr_onnx_node *node, int index)
{
    return kr_onnx_item(node, index).kind == KR_ITEM_OMITTED ? NULL : kr_onnx_input(node, index);
}

static const kr_definition *definition_of(const kr_onnx_node *node, int input)
{
    return input < kr_onnx_input_count(node) ? node->proto->inputs[input] : NULL;
}

bool kr_onnx_comes_from(const kr_onnx_node *node, int input, const char *op)
{
    const kr_definition *read = definition_of(node, input);
    return read && read->producer && strcmp(read->producer->op, op) == 0;
}

bool kr_onnx_is_only_read_by(const kr_onnx_node *node, int output, const char *op,
                             const char *attribute, int64_t *value)
{
    const kr_proto_node *reader =
        kr_onnx_wants_output(node, output) ? node->proto->outputs[output]->sole_reader : NULL;
    if (!reader || strcmp(reader->op, op) != 0)
        return false;
    for (int i = 0; i < reader->attributes.count; i++) {
        const kr_proto_attribute *a = reader->attributes.items[i];
        if (strcmp(a->name, attribute) != 0)
            continue;
        *value = a->integer;
        return !*a->reference;
    }
    return true;
}

bool kr_onnx_is_only_cast_to_float(const kr_onnx_node *node, int output)
{
    int64_t to = 0;
    kr_dtype dtype;
    return kr_onnx_is_only_read_by(node, output, "Cast", "to", &to) &&
           kr_proto_has_dtype(to, &dtype) && kr_is_float(dtype) && dtype != KR_F64;
}

int kr_onnx_output_count(const kr_onnx_node *node)
{
    return node->proto->output_names.count;
}

bool kr_onnx_wants_output(const kr_onnx_node *node, int index)
{
    return index >= 0 && index < kr_onnx_output_count(node) && node->proto->outputs[index] &&
           node->proto->outputs[index]->used;
}

void kr_onnx_set_item(kr_onnx_node *node, int index, kr_item item)
{
    if (kr_onnx_wants_output(node, index))
        *kr_scope_slot(node->scope, node->proto->outputs[index]) = item;
}

void kr_onnx_set_items(kr_onnx_node *node, kr_items items)
{
    for (int i = 0; i < items.count; i++)
        kr_onnx_set_item(node, i, items.items[i]);
}

void kr_onnx_set_output(kr_onnx_node *node, int index, kr_value *value)
{
    if (!value)
        return;
    int held_type = kr_scope_get(node->scope, definition_of(node, 0)).held_type;
    kr_onnx_set_held_output(node, index, value,
                            held_type && kr_passes_held_type(node) ? held_type : 0);
}

int kr_onnx_axis(kr_builder *b, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank)
        kr_fail(b->ctx, KR_INVALID_MODEL, "axis %lld is out of range for rank %d", (long long)axis,
                rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

kr_axes kr_onnx_axes(kr_builder *b, kr_onnx_ints axes, int rank)
{
    kr_require_modest_rank(b, rank);
    kr_axes set = 0;
    for (int i = 0; i < axes.count; i++) {
        int axis = kr_onnx_axis(b, axes.items[i], rank);
        if (kr_has_axis(set, axis))
            kr_fail(b->ctx, KR_INVALID_MODEL, "axis %d is listed twice", axis);
        set |= KR_AXIS(axis);
    }
    return set;
}

kr_onnx_ints kr_onnx_constant_ints(kr_builder *b, const kr_value *value, const char *what)
{
    enum { MAX_COUNT = 1 << 24 };
    if (!kr_dtype_in(value->dtype, KR_BITS))
        kr_fail(b->ctx, KR_INVALID_MODEL, "%s must hold integers, not %s", what,
                kr_dtype_name(value->dtype));
    if (kr_shape_is_empty(value->shape))
        return (kr_onnx_ints){0};

    const kr_constant *symbolic = value->node->op == KR_OP_DIMS ? kr_dim_elements(b, value) : NULL;
    for (int64_t i = 0; symbolic && i < kr_static_count(symbolic->shape); i++)
        kr_require_static(b->dims, ((const kr_dim *)symbolic->bytes)[i], what);
    const kr_constant *c = kr_constant_of(value);
    if (!c)
        kr_fail(b->ctx, KR_UNSUPPORTED, "%s must be constant, not computed at run time", what);
    if (kr_static_count(c->shape) > MAX_COUNT)
        kr_fail(b->ctx, KR_UNSUPPORTED, "there are too many elements in %s", what);
    return (kr_onnx_ints){(int)kr_static_count(c->shape), kr_constant_ints(b->arena, c)};
}
