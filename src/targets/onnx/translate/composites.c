/* The composites that stay ONNX operators: each in the forms that ONNX Runtime runs. */
#include <math.h>
#include <string.h>

#include "ir/composite.h"
#include "targets/onnx/translate/translate.h"

#define F16 KR_ONLY(KR_F16)
#define F32 KR_ONLY(KR_F32)
#define F64 KR_ONLY(KR_F64)

/* ---- What is kept ---- */

static bool floats_agree(const kr_node *node)
{
    for (int i = 1; i < node->input_count; i++)
        if (kr_is_float(node->inputs[i]->dtype) && node->inputs[i]->dtype != kr_node_dtype(node))
            return false;
    return true;
}

static bool is_cell_function(const char *name)
{
    static const char *const names[] = {"Sigmoid",    "Tanh",        "Relu",           "Affine",
                                        "LeakyRelu",  "Elu",         "Softsign",       "Softplus",
                                        "ScaledTanh", "HardSigmoid", "ThresholdedRelu"};
    for (int i = 0; i < KR_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static const char *check_recurrent(kr_builder *b, const kr_node *node)
{
    (void)b;
    const kr_recurrent_attrs *attrs = &node->attrs.composite.recurrent;
    for (int i = 0; i < attrs->function_count; i++) {
        if (!is_cell_function(attrs->functions[i].name))
            return "an activation is not among those of the standard";
        if (attrs->functions[i].parameter_count && node->attrs.composite.kind == KR_COMPOSITE_RNN)
            return "ONNX Runtime's RNN has its own way to share out alphas and betas";
    }
    if (!kr_is_static(kr_size(node->inputs[KR_RNN_R], 2)))
        return "the hidden size is dynamic";
    return attrs->batch_first ? "the batch comes first" : NULL;
}

static const char *check_grid_sample(kr_builder *b, const kr_node *node)
{
    (void)b;
    int rank = kr_rank(node->outputs);
    if (rank != 4 && (rank != 5 || node->attrs.composite.grid_sample.filter == KR_CUBIC))
        return "the filter does not take this many axes";
    return floats_agree(node) ? NULL : "the grid has another type";
}

static const char *check_planar(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_rank(node->outputs) == 4 && floats_agree(node) ? NULL
                                                             : "it takes 2-D images of one type";
}

/* Or 0 if it is known only at run time. */
static int64_t transform_length(kr_builder *b, const kr_node *node)
{
    kr_roles in = kr_operand_roles(node);
    bool is_short_time = node->attrs.composite.kind == KR_COMPOSITE_STFT;
    const kr_value *given = in.items[is_short_time ? 3 : 1];
    const kr_value *window = is_short_time ? in.items[2] : NULL;
    double number;
    if (given && !window)
        return kr_splat_of(b, given, &number) ? (int64_t)number : 0;
    kr_dim length =
        window ? kr_size(window, 0) : kr_size(in.items[0], node->attrs.composite.fourier.axis);
    return kr_is_static(length) ? length : 0;
}

static const char *check_fourier(kr_builder *b, const kr_node *node)
{
    const kr_composite_attrs *attrs = &node->attrs.composite;
    int64_t length = transform_length(b, node);
    if (length > 0 && (length & (length - 1)))
        return "ONNX Runtime loses digits at lengths other than powers of two";
    if (attrs->fourier.onesided && (attrs->fourier.inverse || kr_size(node->inputs[0], -1) != 1))
        return "only a real signal has a one-sided transform";
    return kr_rank(node->inputs[0]) >= 3 && floats_agree(node) ? NULL : "the signal lacks an axis";
}

/* Floats are not kept: ONNX Runtime takes a NaN for the equal of any number. */
static const char *check_unique(kr_builder *b, const kr_node *node)
{
    (void)b;
    return kr_result_roles(node).items[0] ? NULL : "the first output may not be omitted";
}

static const char *check_lrn(kr_builder *b, const kr_node *node)
{
    const kr_composite_attrs *attrs = &node->attrs.composite;
    if (attrs->lrn.size % 2 == 0 || attrs->lrn.alpha <= 0 || attrs->lrn.beta <= 0)
        return "the size must be odd, and alpha and beta positive";
    return check_planar(b, node);
}

const kr_op_support kr_onnx_composites_support[KR_COMPOSITE_COUNT] = {
    [KR_COMPOSITE_RNN] = {F32, .check = check_recurrent},
    [KR_COMPOSITE_GRU] = {F32, .check = check_recurrent},
    [KR_COMPOSITE_LSTM] = {F32, .check = check_recurrent},
    [KR_COMPOSITE_GRID_SAMPLE] = {F32, .check = check_grid_sample},
    [KR_COMPOSITE_ROI_ALIGN] = {F32 | F64, .check = check_planar},
    [KR_COMPOSITE_DEFORM_CONV] = {F32, .check = check_planar},
    [KR_COMPOSITE_COL2IM] = {F32, .check = check_planar},
    [KR_COMPOSITE_DFT] = {F32 | F64, .check = check_fourier},
    [KR_COMPOSITE_STFT] = {F32 | F64, .check = check_fourier},
    [KR_COMPOSITE_NON_MAX_SUPPRESSION] = {F32},
    [KR_COMPOSITE_GATHER_ELEMENTS] = {KR_ANY_DTYPE & ~KR_ONLY(KR_BF16)},
    [KR_COMPOSITE_SCATTER_ELEMENTS] = {F32 | F64 | KR_INDICES},
    [KR_COMPOSITE_UNIQUE] = {KR_ONLY(KR_I64) | KR_ONLY(KR_I8), .check = check_unique},
    [KR_COMPOSITE_LRN] = {F32, .check = check_lrn},
    [KR_COMPOSITE_DET] = {F32},
    [KR_COMPOSITE_ACOS] = {F32},
    [KR_COMPOSITE_ACOSH] = {F32},
    [KR_COMPOSITE_ASIN] = {F32},
    [KR_COMPOSITE_ASINH] = {F32},
    [KR_COMPOSITE_ATAN] = {F32},
    [KR_COMPOSITE_ATANH] = {F32},
    [KR_COMPOSITE_COSH] = {F32},
    [KR_COMPOSITE_SINH] = {F32},
    [KR_COMPOSITE_TAN] = {F32},
    [KR_COMPOSITE_MISH] = {F32},
    [KR_COMPOSITE_SOFTPLUS] = {F32},
    [KR_COMPOSITE_HARD_SIGMOID] = {F32 | F16},
    [KR_COMPOSITE_LAYER_NORM] = {F32 | F16 | F64},
    [KR_COMPOSITE_INSTANCE_NORM] = {F32 | F16},
    [KR_COMPOSITE_DEPTH_TO_SPACE] = {F32},
};

/* ---- Attributes ---- */

static void set_functions(kr_emitter *e, const kr_recurrent_attrs *attrs)
{
    int count = attrs->function_count;
    const char **names = KR_NEW(e->arena, const char *, count);
    KR_LIST(double) alphas = {0}, betas = {0};
    for (int i = 0; i < count; i++) {
        kr_cell_function f = attrs->functions[i];
        names[i] = f.name;
        if (f.parameter_count >= 1)
            KR_PUSH(e->arena, alphas, f.alpha);
        if (f.parameter_count == 2)
            KR_PUSH(e->arena, betas, f.beta);
    }
    kr_set_attribute(e, (kr_out_attribute){"activations", KR_TEXTS, count, .texts = names});
    if (alphas.count)
        kr_set_attribute(e, (kr_out_attribute){"activation_alpha", KR_REALS, alphas.count,
                                               .reals = alphas.items});
    if (betas.count)
        kr_set_attribute(
            e, (kr_out_attribute){"activation_beta", KR_REALS, betas.count, .reals = betas.items});
}

static void set_recurrent(kr_emitter *e, const kr_composite_attrs *attrs)
{
    static const char *const directions[] = {"forward", "reverse", "bidirectional"};
    kr_set_int(e, "hidden_size", kr_size(e->node->inputs[KR_RNN_R], 2));
    kr_set_text(e, "direction", directions[attrs->recurrent.direction]);
    set_functions(e, &attrs->recurrent);
    if (isfinite(attrs->recurrent.clip))
        kr_set_real(e, "clip", attrs->recurrent.clip);
    if (attrs->recurrent.couples_gates)
        kr_set_int(e, "input_forget", 1);
    if (attrs->recurrent.linear_before_reset)
        kr_set_int(e, "linear_before_reset", 1);
}

/* Opset 20 renamed the linear filter, which is the default, and the cubic one. */
static void set_grid_sample(kr_emitter *e, const kr_composite_attrs *attrs)
{
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    kr_resize_filter filter = attrs->grid_sample.filter;
    if (filter != KR_LINEAR)
        kr_set_text(e, "mode", filter == KR_CUBIC ? "cubic" : "nearest");
    kr_set_text(e, "padding_mode", paddings[attrs->grid_sample.padding]);
    kr_set_int(e, "align_corners", attrs->grid_sample.aligned);
    if (filter == KR_CUBIC || kr_rank(e->node->outputs) != 4)
        kr_require_version(e, 20);
}

static void set_roi_align(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_int(e, "output_height", kr_size(e->node->outputs, 2));
    kr_set_int(e, "output_width", kr_size(e->node->outputs, 3));
    kr_set_int(e, "sampling_ratio", attrs->roi_align.sampling_ratio);
    kr_set_real(e, "spatial_scale", attrs->roi_align.scale);
    kr_set_text(e, "mode", attrs->roi_align.takes_max ? "max" : "avg");
    kr_set_text(e, "coordinate_transformation_mode",
                attrs->roi_align.half_pixel ? "half_pixel" : "output_half_pixel");
}

static void set_patches(kr_emitter *e, const kr_composite_attrs *attrs)
{
    const kr_window *window = &attrs->patches.window;
    int count = kr_rank(e->node->outputs) - 2;
    int64_t pads[2 * KR_MAX_SPATIAL] = {0};
    for (int i = 0; i < count; i++) {
        pads[i] = window->before[i];
        pads[count + i] = window->after[i];
    }
    kr_set_ints(e, "strides", window->stride, count);
    kr_set_ints(e, "dilations", window->dilation, count);
    kr_set_ints(e, "pads", pads, 2 * count);
    if (attrs->kind != KR_COMPOSITE_DEFORM_CONV)
        return;
    kr_set_int(e, "group", attrs->patches.groups);
    kr_set_int(e, "offset_group", attrs->patches.offset_groups);
    kr_require_version(e, 19);
}

/* At rank 3 the default axis is the same in every opset. */
static void set_fourier(kr_emitter *e, const kr_composite_attrs *attrs)
{
    enum { AXIS_INPUT = 2 };
    kr_set_int(e, "onesided", attrs->fourier.onesided);
    if (attrs->fourier.inverse)
        kr_set_int(e, "inverse", 1);
    if (attrs->kind != KR_COMPOSITE_DFT)
        return;
    kr_out_tensor **axis = &kr_last_op(e)->inputs.items[AXIS_INPUT];
    *axis = NULL;
    if (attrs->fourier.axis == 1 && kr_rank(e->node->outputs) == 3)
        return;
    *axis = kr_emit_scalar(e, KR_I64, attrs->fourier.axis);
    kr_require_version(e, 20);
}

static void set_suppression(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_int(e, "center_point_box", attrs->suppression.centred);
}

static void set_elements(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_int(e, "axis", attrs->elements.axis);
    kr_onnx_set_reduction(e, attrs->elements.mode);
}

static void set_unique(kr_emitter *e, const kr_composite_attrs *attrs)
{
    if (attrs->unique.axis >= 0)
        kr_set_int(e, "axis", attrs->unique.axis);
    kr_set_int(e, "sorted", attrs->unique.sorted);
}

static void set_lrn(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_int(e, "size", attrs->lrn.size);
    kr_set_real(e, "alpha", attrs->lrn.alpha);
    kr_set_real(e, "beta", attrs->lrn.beta);
    kr_set_real(e, "bias", attrs->lrn.bias);
}

static void set_line(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_real(e, "alpha", attrs->line.alpha);
    kr_set_real(e, "beta", attrs->line.beta);
}

static void set_norm(kr_emitter *e, const kr_composite_attrs *attrs)
{
    if (attrs->kind == KR_COMPOSITE_LAYER_NORM)
        kr_set_int(e, "axis", -__builtin_popcount(attrs->norm.axes));
    kr_set_real(e, "epsilon", attrs->norm.epsilon);
}

static void set_shuffle(kr_emitter *e, const kr_composite_attrs *attrs)
{
    kr_set_int(e, "blocksize", attrs->shuffle.block);
    kr_set_text(e, "mode", attrs->shuffle.blocks_first ? "DCR" : "CRD");
}

/* ---- Nodes ---- */

static const struct {
    const char *op;
    void (*set_attributes)(kr_emitter *e, const kr_composite_attrs *attrs);
} operators[KR_COMPOSITE_COUNT] = {
    [KR_COMPOSITE_RNN] = {"RNN", set_recurrent},
    [KR_COMPOSITE_GRU] = {"GRU", set_recurrent},
    [KR_COMPOSITE_LSTM] = {"LSTM", set_recurrent},
    [KR_COMPOSITE_GRID_SAMPLE] = {"GridSample", set_grid_sample},
    [KR_COMPOSITE_ROI_ALIGN] = {"RoiAlign", set_roi_align},
    [KR_COMPOSITE_DEFORM_CONV] = {"DeformConv", set_patches},
    [KR_COMPOSITE_COL2IM] = {"Col2Im", set_patches},
    [KR_COMPOSITE_DFT] = {"DFT", set_fourier},
    [KR_COMPOSITE_STFT] = {"STFT", set_fourier},
    [KR_COMPOSITE_NON_MAX_SUPPRESSION] = {"NonMaxSuppression", set_suppression},
    [KR_COMPOSITE_GATHER_ELEMENTS] = {"GatherElements", set_elements},
    [KR_COMPOSITE_SCATTER_ELEMENTS] = {"ScatterElements", set_elements},
    [KR_COMPOSITE_UNIQUE] = {"Unique", set_unique},
    [KR_COMPOSITE_LRN] = {"LRN", set_lrn},
    [KR_COMPOSITE_DET] = {"Det"},
    [KR_COMPOSITE_ACOS] = {"Acos"},
    [KR_COMPOSITE_ACOSH] = {"Acosh"},
    [KR_COMPOSITE_ASIN] = {"Asin"},
    [KR_COMPOSITE_ASINH] = {"Asinh"},
    [KR_COMPOSITE_ATAN] = {"Atan"},
    [KR_COMPOSITE_ATANH] = {"Atanh"},
    [KR_COMPOSITE_COSH] = {"Cosh"},
    [KR_COMPOSITE_SINH] = {"Sinh"},
    [KR_COMPOSITE_TAN] = {"Tan"},
    [KR_COMPOSITE_MISH] = {"Mish"},
    [KR_COMPOSITE_SOFTPLUS] = {"Softplus"},
    [KR_COMPOSITE_HARD_SIGMOID] = {"HardSigmoid", set_line},
    [KR_COMPOSITE_LAYER_NORM] = {"LayerNormalization", set_norm},
    [KR_COMPOSITE_INSTANCE_NORM] = {"InstanceNormalization", set_norm},
    [KR_COMPOSITE_DEPTH_TO_SPACE] = {"DepthToSpace", set_shuffle},
};

static kr_out_tensor *translate_composite(kr_emitter *e, const kr_node *node)
{
    const kr_composite_attrs *attrs = &node->attrs.composite;
    kr_roles operands = kr_operand_roles(node), results = kr_result_roles(node);
    kr_out_tensor *inputs[KR_MAX_ROLES] = {0};
    for (int role = 0; role < KR_MAX_ROLES; role++)
        if (operands.items[role])
            inputs[role] = kr_tensor_of(e, operands.items[role]);
    kr_out_op *written =
        kr_new_op(e, operators[attrs->kind].op, (kr_out_tensors){inputs, KR_MAX_ROLES});
    if (operators[attrs->kind].set_attributes)
        operators[attrs->kind].set_attributes(e, attrs);

    for (int role = 0; attrs->result_roles >> role; role++) {
        const kr_value *like = results.items[role] ? results.items[role] : node->outputs;
        kr_out_tensor *output = kr_add_result(e, written, like->dtype, like->shape);
        if (results.items[role])
            kr_onnx_define(e, like, output);
        else
            output->name = "";
    }
    return kr_tensor_of(e, node->outputs);
}

const kr_translation kr_onnx_composite_translations[KR_OP_COUNT] = {
    [KR_OP_COMPOSITE] = {.translate = translate_composite},
};
