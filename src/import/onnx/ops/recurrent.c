/* RNN, GRU and LSTM. */
#include <math.h>

#include "formulas/cells.h"
#include "import/onnx/ops/codes.h"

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

static kr_composite_attrs read_form(kr_builder *b, kr_onnx_node *node)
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
    return attrs;
}

static void import_recurrent(kr_builder *b, kr_onnx_node *node)
{
    kr_composite_attrs attrs = read_form(b, node);
    int last = attrs.kind == KR_COMPOSITE_LSTM ? KR_RNN_PEEPHOLES : KR_RNN_H;
    kr_onnx_composite(b, node, attrs, kr_onnx_roles(node, KR_RNN_R + 1, last + 1));
}

/* A scale or zero point is one for each direction, or for each of its columns. */
static kr_value *per_column(kr_builder *b, kr_value *parameter)
{
    KR_REQUIRE(b, kr_rank(parameter) == 1 || kr_rank(parameter) == 2,
               "each scale and zero point must have rank 1 or 2");
    return kr_unsqueeze(
        b, kr_merge_axes(b, kr_unsqueeze(b, parameter, 1), 1, kr_rank(parameter) + 1), 2);
}

/* The codes are the transpose of an LSTM's weights. */
static kr_value *real_weights(kr_builder *b, kr_onnx_node *node, kr_value *codes, int scale)
{
    kr_require_rank(b->dims, codes, "W and R", 3);
    codes = kr_move_axis(b, codes, 2, 1);
    kr_value *step = per_column(b, kr_onnx_input(node, scale));
    kr_value *zero = per_column(b, kr_onnx_input(node, scale + 1));
    return kr_onnx_allow_hybrid(b, kr_onnx_dequantize(b, codes, step, zero, 0));
}

/* ONNX Runtime also rounds the input and each step's state to 8 bits, in groups of rows that depend
 * on its threads. That is left to the targets that multiply integers. */
static void import_quantized_lstm(kr_builder *b, kr_onnx_node *node)
{
    enum { W_SCALE = KR_RNN_PEEPHOLES + 1, R_SCALE = W_SCALE + 2 };
    kr_composite_attrs attrs = read_form(b, node);
    kr_roles in = kr_onnx_roles(node, KR_RNN_R + 1, KR_RNN_PEEPHOLES + 1);
    in.items[KR_RNN_W] = real_weights(b, node, in.items[KR_RNN_W], W_SCALE);
    in.items[KR_RNN_R] = real_weights(b, node, in.items[KR_RNN_R], R_SCALE);
    kr_notify(b->ctx, "DynamicQuantizeLSTM does not round its "
                      "activations as ONNX Runtime does, so results differ by that rounding");
    kr_onnx_composite(b, node, attrs, in);
}

const kr_onnx_op kr_onnx_recurrent_ops[] = {
    {"GRU", import_recurrent, KR_COMPOSITE_GRU},
    {"LSTM", import_recurrent, KR_COMPOSITE_LSTM},
    {"RNN", import_recurrent, KR_COMPOSITE_RNN},
    {"com.microsoft.DynamicQuantizeLSTM", import_quantized_lstm, KR_COMPOSITE_LSTM},
    {0},
};
