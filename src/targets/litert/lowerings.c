/* The lowerings that only LiteRT needs. */
#include "passes/legalize/windows.h"
#include "targets/litert/emitter.h"
#include "targets/litert/litert.h"

/* Filters are [outputs, height, width, inputs], but a depthwise one is the other way round. */
static kr_value *order_filter(kr_builder *b, const kr_node *node, kr_demand demand)
{
    if (demand.objection.form != kr_litert_filter_order)
        return NULL;
    kr_conv_attrs conv = {node->attrs.window, node->attrs.conv.groups, 0, 3};
    kr_value *filter = kr_filter_inputs_last(b, node);
    if (kr_tfl_is_depthwise(node)) {
        filter = kr_transpose(b, filter, KR_PERM(3, 1, 2, 0));
        conv.out_axis = 3;
        conv.in_axis = 0;
    }
    return kr_conv(b, node->op, node->inputs[0], filter, node->inputs[2], conv);
}

const kr_lowering kr_litert_lowerings[] = {
    {"order a filter as LiteRT does", KR_OP_CONV, KR_LACKS_FORM, order_filter},
    {"order a filter as LiteRT does", KR_OP_CONV_TRANSPOSE, KR_LACKS_FORM, order_filter},
    {0},
};
