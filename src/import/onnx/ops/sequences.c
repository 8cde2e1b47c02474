/* Sequences, whose lengths are known at conversion: they dissolve into their tensors. */
#include "formulas/shapes.h"
#include "import/onnx/structure.h"

static kr_values input_sequence(kr_builder *b, kr_onnx_node *node)
{
    return kr_item_elements(b, kr_onnx_item(node, 0), "its first input");
}

static kr_item append_range(kr_builder *b, kr_item sequence, kr_values elements, int first, int end)
{
    for (int i = first; i < end; i++)
        sequence = kr_sequence_append(b, sequence, elements.items[i]);
    return sequence;
}

static kr_value *input_position(kr_builder *b, kr_onnx_node *node, int index)
{
    return kr_item_scalar(b, kr_onnx_item(node, index), KR_INDICES, "the position");
}

/* A constant position up to `last`, which is also its default. A negative one counts back. */
static int constant_position(kr_builder *b, kr_onnx_node *node, int index, int length, int last)
{
    int64_t position = last;
    if (kr_onnx_optional_input(node, index))
        position =
            kr_onnx_constant_ints(b, input_position(b, node, index), "the position").items[0];
    if (position < -length || position > last)
        kr_fail(b->ctx, KR_INVALID_MODEL, "position %lld is outside a sequence of %d elements",
                (long long)position, length);
    return (int)(position < 0 ? position + length : position);
}

static void import_empty(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_has(node, "dtype"); /* the elements will tell */
    kr_onnx_set_item(node, 0, kr_empty_sequence(b));
}

static void import_construct(kr_builder *b, kr_onnx_node *node)
{
    kr_item sequence = kr_empty_sequence(b);
    for (int i = 0; i < kr_onnx_input_count(node); i++)
        sequence = kr_sequence_append(b, sequence, kr_onnx_input(node, i));
    kr_onnx_set_item(node, 0, sequence);
}

static void import_length(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_scalar(b, KR_I64, input_sequence(b, node).count));
}

static void import_insert(kr_builder *b, kr_onnx_node *node)
{
    kr_values elements = input_sequence(b, node);
    int at = constant_position(b, node, 2, elements.count, elements.count);
    kr_item front = at == elements.count ? kr_onnx_item(node, 0)
                                         : append_range(b, kr_empty_sequence(b), elements, 0, at);
    front = kr_sequence_append(b, front, kr_onnx_input(node, 1));
    kr_onnx_set_item(node, 0, append_range(b, front, elements, at, elements.count));
}

static void import_erase(kr_builder *b, kr_onnx_node *node)
{
    kr_values elements = input_sequence(b, node);
    int at = constant_position(b, node, 1, elements.count, elements.count - 1);
    kr_item front = kr_onnx_item(node, 0);
    front.length = at;
    kr_onnx_set_item(node, 0, append_range(b, front, elements, at + 1, elements.count));
}

static kr_value *element_at_run_time(kr_builder *b, kr_values elements, kr_value *position)
{
    for (int i = 1; i < elements.count; i++)
        if (!kr_shape_equal(elements.items[i]->shape, elements.items[0]->shape))
            kr_fail(b->ctx, KR_UNSUPPORTED,
                    "the position must be constant, since the elements differ in shape");
    kr_value *stacked = kr_stack(b, elements, 0);
    kr_value *index = kr_cast(b, position, KR_I32);
    return kr_gather(b, stacked, kr_binary_scalar(b, KR_OP_MOD, index, elements.count), 0);
}

static void import_at(kr_builder *b, kr_onnx_node *node)
{
    kr_values elements = input_sequence(b, node);
    kr_value *position = input_position(b, node, 1);
    if (!elements.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the sequence is empty");
    kr_onnx_set_output(
        node, 0,
        kr_constant_of(position)
            ? elements.items[constant_position(b, node, 1, elements.count, elements.count - 1)]
            : element_at_run_time(b, elements, position));
}

static void import_concat(kr_builder *b, kr_onnx_node *node)
{
    kr_values elements = input_sequence(b, node);
    if (!elements.count)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the sequence is empty");
    bool new_axis = kr_onnx_int(node, "new_axis", 0) && !kr_onnx_item(node, 0).is_stacked;
    int axis =
        kr_onnx_axis(b, kr_onnx_required_int(node, "axis"), kr_rank(elements.items[0]) + new_axis);
    kr_onnx_set_output(node, 0, (new_axis ? kr_stack : kr_concat)(b, elements, axis));
}

/* The last chunk may be shorter. ONNX squeezes only when no chunk size is given, but ONNX Runtime
 * does so whenever it can. */
static kr_item split_into_chunks(kr_builder *b, kr_value *x, int axis, kr_dim chunk, bool squeeze)
{
    int64_t size = kr_require_static(b->dims, x->shape.dims[axis], "the size of the split axis");
    if (kr_require_static(b->dims, chunk, "the size of a chunk") <= 0)
        kr_fail(b->ctx, KR_INVALID_MODEL, "the size of a chunk must be positive");
    kr_axes dropped = squeeze && kr_min64(chunk, size) == 1 ? KR_AXIS(axis) : 0;
    kr_item sequence = kr_empty_sequence(b);
    for (int64_t start = 0, length; start < size; start += length) {
        length = kr_min64(chunk, size - start);
        kr_value *part = kr_slice_axis(b, x, axis, start, length, 1);
        sequence = kr_sequence_append(b, sequence, kr_squeeze(b, part, dropped));
    }
    return sequence;
}

static kr_item split_by_lengths(kr_builder *b, kr_value *x, int axis, kr_value *lengths)
{
    int64_t count =
        kr_require_static(b->dims, kr_shape_count(b->dims, lengths->shape), "the number of parts");
    kr_item sequence = kr_empty_sequence(b);
    kr_dim start = 0;
    for (int64_t i = 0; i < count; i++) {
        kr_dim length = kr_element_as_dim(b, lengths, i);
        sequence = kr_sequence_append(b, sequence, kr_slice_axis(b, x, axis, start, length, 1));
        start = kr_dim_add(b->dims, start, length);
    }
    if (!kr_dim_unify(b->dims, start, kr_size(x, axis), &start))
        kr_fail(b->ctx, KR_INVALID_MODEL, "the lengths add up to %s, but the axis has size %s",
                kr_dim_text(b->dims, start), kr_dim_text(b->dims, kr_size(x, axis)));
    return sequence;
}

static void import_split(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0), *split = kr_onnx_optional_input(node, 1);
    int axis = kr_onnx_axis(b, kr_onnx_int(node, "axis", 0), kr_rank(x));
    bool squeeze = !kr_onnx_int(node, "keepdims", 1);
    if (split && kr_rank(split) > 0) {
        kr_onnx_set_item(node, 0, split_by_lengths(b, x, axis, split));
        return;
    }
    kr_dim chunk = split ? kr_element_as_dim(b, split, 0) : 1;
    kr_onnx_set_item(node, 0, split_into_chunks(b, x, axis, chunk, squeeze));
}

/* Sequences give the body their elements in step; a tensor is the same each time. */
static kr_items map_arguments(kr_builder *b, kr_onnx_node *node, int position, int length)
{
    kr_items arguments = kr_items_new(b, kr_onnx_input_count(node));
    for (int i = 0; i < arguments.count; i++) {
        kr_item item = kr_onnx_item(node, i);
        if (item.kind == KR_ITEM_SEQUENCE && item.length != length)
            kr_fail(b->ctx, KR_INVALID_MODEL, "its sequences differ in length");
        arguments.items[i] =
            item.kind == KR_ITEM_SEQUENCE ? kr_tensor_item(item.elements->items[position]) : item;
    }
    return arguments;
}

static void import_map(kr_builder *b, kr_onnx_node *node)
{
    const kr_proto_graph *body = kr_onnx_graph(node, "body");
    int length = input_sequence(b, node).count;
    kr_onnx_item(node, kr_onnx_input_count(node) - 1); /* none is surplus, even with no elements */
    kr_items outputs = kr_items_new(b, body->results.count);
    for (int i = 0; i < outputs.count; i++)
        outputs.items[i] = kr_empty_sequence(b);
    for (int position = 0; position < length; position++) {
        kr_items results = kr_onnx_inline(b, node, body, map_arguments(b, node, position, length));
        for (int i = 0; i < outputs.count; i++)
            outputs.items[i] = kr_sequence_append(
                b, outputs.items[i], kr_item_tensor(b, results.items[i], "an output of the body"));
    }
    kr_onnx_set_items(node, outputs);
}

#define CONSTANT_POSITION "the position must be known at conversion"

const kr_onnx_op kr_onnx_sequences_ops[] = {
    {"ConcatFromSequence", import_concat},
    {"SequenceAt", import_at, .limits = CONSTANT_POSITION ", unless the elements have one shape"},
    {"SequenceConstruct", import_construct},
    {"SequenceEmpty", import_empty},
    {"SequenceErase", import_erase, .limits = CONSTANT_POSITION},
    {"SequenceInsert", import_insert, .limits = CONSTANT_POSITION},
    {"SequenceLength", import_length},
    {"SequenceMap", import_map},
    {"SplitToSequence", import_split,
     .limits = "the number of parts must be known at conversion, and at most 4096"},
    {0},
};
