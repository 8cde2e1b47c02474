/* RNN, GRU and LSTM. */
#include <math.h>

#include "formulas/cells.h"
#include "import/onnx/ops/operands.h"

static void read_functions(kr_builder *b, kr_onnx_node *node, kr_recurrent_attrs *form)
{
    kr_onnx_strings names = kr_onnx_string_list(node, "activations");
    kr_onnx_floats alphas = kr_onnx_float_list(node, "activation_alpha");
    kr_onnx_floats betas = kr_onnx_float_list(node, "activation_beta");
    if (!names.count)
        return;
    KR_REQUIRE(b, names.count >= form->function_count, "each direction needs %d activations",
               form->function_count / kr_direction_count(form->direction));
    kr_cell_function *functions = KR_NEW(b->arena, kr_cell_function, form->function_count);
    for (int i = 0; i < form->function_count; i++)
        functions[i] = kr_onnx_activation(b, names.items[i], &alphas, &betas);
    form->functions = functions;
}

static void import_recurrent(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_kind kind = kr_onnx_variant(node);
    kr_direction direction =
        kr_onnx_choice(node, "direction", KR_CHOICES("forward", "reverse", "bidirectional"));
    kr_composite_attrs attrs = kr_usual_recurrence(b->arena, kind, direction);
    kr_recurrent_attrs *form = &attrs.recurrent;
    form->batch_first = kr_onnx_int(node, "layout", 0);
    form->hidden_size =
        kr_onnx_has(node, "hidden_size") ? kr_onnx_count(b, node, "hidden_size") : 0;
    form->must_unroll = kr_onnx_options(node)->unrolls_recurrences;
    form->clip = kr_onnx_float(node, "clip", INFINITY);
    KR_REQUIRE(b, form->clip > 0, "clip must be positive");
    form->couples_gates = kind == KR_COMPOSITE_LSTM && kr_onnx_int(node, "input_forget", 0);
    form->linear_before_reset =
        kind == KR_COMPOSITE_GRU && kr_onnx_int(node, "linear_before_reset", 0);
    read_functions(b, node, form);
    int last = kind == KR_COMPOSITE_LSTM ? KR_RNN_PEEPHOLES : KR_RNN_H;
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, KR_RNN_R + 1, last + 1));
}

const kr_onnx_op kr_onnx_recurrent_ops[] = {
    {"GRU", import_recurrent, KR_COMPOSITE_GRU},
    {"LSTM", import_recurrent, KR_COMPOSITE_LSTM},
    {"RNN", import_recurrent, KR_COMPOSITE_RNN},
    {0},
};
