#include "passes/legalize/forms.h"

#include "passes/legalize/reductions.h"
#include "passes/legalize/windows.h"

const char *kr_check_wrapping_cast(kr_builder *b, const kr_node *node)
{
    (void)b;
    kr_dtype from = node->inputs[0]->dtype, to = node->outputs->dtype;
    bool saturates = kr_is_float(from) && kr_dtype_in(to, KR_INTEGERS & ~KR_INDICES);
    return saturates ? "it saturates where the model would wrap" : NULL;
}

const char *kr_check_same_shapes(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_shape_equal(node->inputs[0]->shape, node->inputs[1]->shape) ? NULL : "it broadcasts";
}

const char *kr_check_short_sum(kr_builder *b, const kr_node *node)
{
    return kr_is_long_sum(b, node) ? kr_many_terms : NULL;
}

const char *kr_check_last_axis(kr_builder *b, const kr_node *node)
{
    (void)b;
    return node->attrs.axis == kr_rank(node->outputs) - 1 ? NULL : "the axis is not the last";
}

const char *kr_check_image_window(kr_builder *b, const kr_node *node)
{
    const kr_window *window = &node->attrs.window;
    if (kr_rank(node->outputs) != 4 || !window->channels_last)
        return "the data is not a channels-last image";
    if (node->op != KR_OP_CONV && (window->dilation[0] > 1 || window->dilation[1] > 1))
        return "it is dilated";
    if (node->op == KR_OP_CONV_TRANSPOSE && node->attrs.conv.groups > 1)
        return "it has groups";
    return kr_classify_padding(b->dims, node) == KR_PADDING_OTHER
               ? "the padding is neither SAME nor VALID"
               : NULL;
}

const char *kr_check_scatter_from(kr_builder *b, const kr_node *node, double start)
{
    const kr_value *rows = node->inputs[1];
    bool is_segment_reduction = node->attrs.scatter != KR_SCATTER_REPLACE &&
                                rows->dtype == KR_I32 && kr_rank(rows) == 2 &&
                                kr_size(rows, 1) == 1;
    return is_segment_reduction && kr_is_splat(b, node->inputs[0], start)
               ? NULL
               : "it is not a reduction into blank rows";
}

const char *kr_check_segment_scatter(kr_builder *b, const kr_node *node)
{
    double identity = kr_scatter_identity(node->attrs.scatter, node->outputs->dtype);
    return kr_check_scatter_from(b, node, identity);
}
