/* Every flag of onnx2tf 2.6, and what kerf does for it. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compat/onnx2tf/request.h"
#include "import/onnx/replace/replacement.h"

void kr_set_for_all(kr_request *r, const char *option, const char *value)
{
    kr_apply_setting(&(kr_setting){r->ctx, &r->options, option, value});
}

/* ---- Actions that read the flag's detail ---- */

static void avoid(kr_request *r, const kr_given_flag *given)
{
    kr_set_for_all(r, "avoid", given->flag->detail);
}

static void needless(kr_request *r, const kr_given_flag *given)
{
    kr_notify(r->ctx, "%s has no effect: %s", given->flag->short_name, given->flag->detail);
}

static void refuse(kr_request *r, const kr_given_flag *given)
{
    kr_fail(r->ctx, KR_UNSUPPORTED, "%s (%s): kerf %s\nleave it out, or use onnx2tf for this",
            given->flag->short_name, given->flag->name, given->flag->detail);
}

/* ---- Actions of their own ---- */

static void set_shapes(kr_request *r, const kr_given_flag *given)
{
    for (int i = 0; i < given->words.count; i++)
        kr_set_for_all(r, "shape", kr_as_assignment(r, given, given->words.items[i]));
}

static bool is_listed(kr_proto_infos ports, const char *name)
{
    for (int i = 0; i < ports.count; i++)
        if (strcmp(ports.items[i].name, name) == 0)
            return true;
    return false;
}

/* The newer backend leaves a tensor from inside the model in the source's axis order. */
static void cut(kr_request *r, const kr_given_flag *given)
{
    bool is_input = strcmp(given->flag->detail, "input") == 0;
    kr_names *kept = is_input ? &r->kept_inputs : &r->kept_outputs;
    for (int i = 0; i < given->words.count; i++) {
        const char *name = kr_source_spelling(r, given->words.items[i]);
        kr_set_for_all(r, given->flag->detail, name);
        if (!r->uses_old_backend &&
            !is_listed(is_input ? r->source->inputs : r->source->outputs, name))
            KR_PUSH(&r->ctx->arena, *kept, name);
    }
}

static void keep(kr_request *r, const kr_given_flag *given)
{
    for (int i = 0; i < given->words.count; i++)
        KR_PUSH(&r->ctx->arena, r->kept_inputs, kr_source_spelling(r, given->words.items[i]));
}

static void replace(kr_request *r, const kr_given_flag *given)
{
    if (*given->words.items[0])
        kr_set_for_all(r, "replace", given->words.items[0]);
    for (int i = 0; i < r->options.import.replacements.count; i++)
        r->options.import.replacements.items[i].is_foreign = true;
}

static const char *builtin_named(const char *word)
{
    static const char *const builtins[][2] = {
        {"abs", "ABS"},
        {"gathernd", "GATHER_ND"},
        {"gelu", "GELU"},
        {"hardswish", "HARD_SWISH"},
        {"leakyrelu", "LEAKY_RELU"},
        {"neg", "NEG"},
        {"pow", "POW"},
        {"power", "POW"},
        {"prelu", "PRELU"},
    };
    for (int i = 0; i < KR_COUNT_OF(builtins); i++)
        if (strcasecmp(word, builtins[i][0]) == 0)
            return builtins[i][1];
    return NULL;
}

/* The others that onnx2tf knows, such as Erf, would be Flex operators there. */
static void spell_out(kr_request *r, const kr_given_flag *given)
{
    for (int i = 0; i < given->words.count; i++) {
        const char *word = given->words.items[i];
        if (builtin_named(word))
            kr_set_for_all(r, "avoid", builtin_named(word));
        else
            kr_notify(r->ctx, "-rtpo %s has no effect: kerf writes no operator of that name",
                      kr_printable(&r->ctx->arena, word));
    }
}

static void reduce_arg_max(kr_request *r, const kr_given_flag *given)
{
    r->spells_out_arg_max = true;
    r->has_float_labels = strcmp(given->flag->detail, "float32") == 0;
}

static void fuse_arg_max(kr_request *r, const kr_given_flag *given)
{
    r->arg_max_ratio = strtod(kr_given_word(r, "-fasr", "0.5"), NULL);
    if (r->arg_max_ratio <= 0 || r->arg_max_ratio > 1)
        kr_reject_given(r->ctx, kr_find_given(r, "-fasr"), "must be above 0, and at most 1");
    r->has_float_labels = strcmp(given->flag->detail, "float32") == 0;
}

static void set_min_snr(kr_request *r, const kr_given_flag *given)
{
    kr_set_for_all(r, "min-snr", given->words.items[0]);
}

static void set_epsilon(kr_request *r, const kr_given_flag *given)
{
    double epsilon = strtod(given->words.items[0], NULL);
    r->options.import.variance_epsilon = KR_COPY(&r->ctx->arena, double, &epsilon, 1);
}

/* Three axes suffice to move or cut any one: those before it, itself, and those after. */
static int read_rank(kr_request *r, const kr_given_flag *given, int least)
{
    enum { LOWEST = 3 };
    int64_t rank = strtoll(given->words.items[0], NULL, 10);
    if (rank < least)
        kr_reject_given(r->ctx, given, kr_format(&r->ctx->arena, "must be at least %d", least));
    if (rank < LOWEST)
        kr_notify(r->ctx, "%s: kerf goes no lower than rank %d", given->flag->short_name, LOWEST);
    return (int)kr_min64(kr_max64(rank, LOWEST), KR_MAX_RANK);
}

static void limit_transposes(kr_request *r, const kr_given_flag *given)
{
    kr_edit_device(r->ctx, &r->options)->max_transpose_rank = read_rank(r, given, 2);
}

static void limit_slices(kr_request *r, const kr_given_flag *given)
{
    kr_edit_device(r->ctx, &r->options)->max_slice_rank = read_rank(r, given, 1);
}

/* ---- The table ---- */

static const char no_keras[] = "does not write Keras models or their weights";
static const char no_pytorch[] = "does not write PyTorch models";
static const char one_file[] = "kerf writes a model as one file, even beyond 2 GiB";
static const char own_norms[] = "-cind gives the mean and std for calibration";
static const char integer_types[] = "int8 uint8 float32";

/* clang-format off */
const kr_flag kr_onnx2tf_flags[] = {
    {"-h", "--help"},
    {"-V", "--version"},
    {"-i", "--input_onnx_file_path", KR_WORD},
    {"-n", "--non_verbose"},
    {"-v", "--verbosity", KR_WORD, .choices = "debug info warn error"},

    /* Which files are written */
    {"-o", "--output_folder_path", KR_WORD},
    {"-tb", "--tflite_backend", KR_WORD, .choices = "flatbuffer_direct tf_converter"},
    {"-osd", "--output_signaturedefs"},
    {"-fdosm", "--flatbuffer_direct_output_saved_model"},
    {"-otfv1pb", "--output_tfv1_pb"},
    {"-odrqt", "--output_dynamic_range_quantized_tflite"},
    {"-oiqt", "--output_integer_quantized_tflite"},
    {"-dms", "--disable_model_save"},

    /* The interface */
    {"-b", "--batch_size", KR_WHOLE_NUMBER},
    {"-ois", "--overwrite_input_shape", KR_SOME_WORDS, set_shapes},
    {"-k", "--keep_ncw_or_nchw_or_ncdhw_input_names", KR_SOME_WORDS, keep},
    {"-kt", "--keep_nwc_or_nhwc_or_ndhwc_input_names", KR_SOME_WORDS, keep},
    {"-kat", "--keep_shape_absolutely_input_names", KR_SOME_WORDS, keep},
    {"-inimc", "--input_names_to_interrupt_model_conversion", KR_SOME_WORDS, cut, "input"},
    {"-onimc", "--output_names_to_interrupt_model_conversion", KR_SOME_WORDS, cut, "output"},

    /* Quantization */
    {"-cind", "--custom_input_op_name_np_data_path", KR_REPEATED},
    {"-qt", "--quant_type", KR_WORD, .choices = "per-channel per-tensor"},
    {"-iqd", "--input_quant_dtype", KR_WORD, .choices = integer_types},
    {"-oqd", "--output_quant_dtype", KR_WORD, .choices = integer_types},
    {"-msnr", "--min_snr", KR_REAL_NUMBER, set_min_snr}, /* kerf's own */
    {"-qnm", "--quant_norm_mean", KR_WORD, needless, own_norms},
    {"-qns", "--quant_norm_std", KR_WORD, needless, own_norms},

    /* What operators compute */
    {"-onwdt", "--output_nms_with_dynamic_tensor"},
    {"-onwa", "--output_nms_with_argmax"},
    {"-snms", "--switch_nms_version", KR_WORD, needless,
     "both versions select the same boxes, and kerf chooses the operators", .choices = "v4 v5"},
    {"-rari64", "--replace_argmax_to_reducemax_and_indices_is_int64", KR_SWITCH,
     reduce_arg_max, "int64", .is_exclusive = true},
    {"-rarf32", "--replace_argmax_to_reducemax_and_indices_is_float32", KR_SWITCH,
     reduce_arg_max, "float32", .is_exclusive = true},
    {"-rafi64", "--replace_argmax_to_fused_argmax_and_indices_is_int64", KR_SWITCH,
     fuse_arg_max, "int64", .is_exclusive = true},
    {"-raff32", "--replace_argmax_to_fused_argmax_and_indices_is_float32", KR_SWITCH,
     fuse_arg_max, "float32", .is_exclusive = true},
    {"-fasr", "--fused_argmax_scale_ratio", KR_REAL_NUMBER},
    {"-me", "--mvn_epsilon", KR_REAL_NUMBER, set_epsilon},
    {"-prf", "--param_replacement_file", KR_WORD, replace},

    /* Devices */
    {"-rtpo", "--replace_to_pseudo_operators", KR_ANY_WORDS, spell_out},
    {"-dgc", "--disable_group_convolution", KR_SWITCH, avoid, "GROUPED_CONV"},
    {"-ebu", "--enable_batchmatmul_unfold"},
    {"-eru", "--enable_rnn_unroll"},
    {"-ofgd", "--optimization_for_gpu_delegate"},
    {"-eatfp16", "--enable_accumulation_type_float16"},
    {"-nodaftc", "--number_of_dimensions_after_flextranspose_compression", KR_WHOLE_NUMBER,
     limit_transposes},
    {"-nodafsc", "--number_of_dimensions_after_flexstridedslice_compression", KR_WHOLE_NUMBER,
     limit_slices},

    /* Checks */
    {"-coto", "--check_onnx_tf_outputs_elementwise_close"},
    {"-cotof", "--check_onnx_tf_outputs_elementwise_close_full"},
    {"-cotor", "--check_onnx_tf_outputs_elementwise_close_rtol", KR_REAL_NUMBER},
    {"-cotoa", "--check_onnx_tf_outputs_elementwise_close_atol", KR_REAL_NUMBER},
    {"-coton", "--check_onnx_tf_outputs_sample_data_normalization", KR_WORD,
     .choices = "norm denorm"},
    {"-tdnp", "--test_data_nhwc_path", KR_WORD},
    {"-sh", "--shape_hints", KR_SOME_WORDS},
    {"-vh", "--value_hints", KR_SOME_WORDS},
    {"-ewo", "--eval_with_onnx"},
    {"-ens", "--eval_num_samples", KR_WHOLE_NUMBER},
    {"-ert", "--eval_rtol", KR_REAL_NUMBER},
    {"-eat", "--eval_atol", KR_REAL_NUMBER},
    {"-efot", "--eval_fail_on_threshold"},
    {"-ett", "--eval_target_tflite", KR_WORD,
     .choices = "float32 float16 dynamic_range_quant integer_quant full_integer_quant "
                "integer_quant_with_int16_act full_integer_quant_with_int16_act"},
    {"-ecm", "--eval_compare_mode", KR_WORD, needless, "outputs are always compared dequantized",
     .choices = "auto dequant raw"},
    {"-roc", "--report_op_coverage", KR_SWITCH, needless,
     "kerf converts every node or fails, and `kerf inspect` lists the operators"},
    {"-cgdc", "--check_gpu_delegate_compatibility", KR_SWITCH, needless,
     "-ofgd says whether the delegate takes the whole model, as does `kerf inspect --profile gpu`"},

    /* Models in parts */
    {"-easm", "--enable_auto_split_model", KR_SWITCH, refuse, "does not split a model into parts"},
    {"-asms", "--auto_split_max_size", KR_WORD, needless, one_file},
    {"-asmmb", "--auto_split_max_size_mb", KR_WHOLE_NUMBER, needless, one_file},
    {"-tsmb", "--tflite_split_max_bytes", KR_WHOLE_NUMBER, needless, one_file},
    {"-tstb", "--tflite_split_target_bytes", KR_WHOLE_NUMBER, needless, one_file},
    {"-esm", "--eval_split_models", KR_WORD, needless, one_file, .choices = "unsplit_tflite onnx"},
    {"-esfot", "--eval_split_fail_on_threshold", KR_SWITCH, needless, one_file},

    /* Other formats */
    {"-it", "--input_tflite_file_path", KR_WORD},
    {"-oh5", "--output_h5", KR_SWITCH, refuse, no_keras},
    {"-okv3", "--output_keras_v3", KR_SWITCH, refuse, no_keras},
    {"-ow", "--output_weights", KR_SWITCH, refuse, no_keras},
    {"-fdopt", "--flatbuffer_direct_output_pytorch", KR_SWITCH, refuse, no_pytorch},
    {"-fdots", "--flatbuffer_direct_output_torchscript", KR_SWITCH, refuse, no_pytorch},
    {"-fdodo", "--flatbuffer_direct_output_dynamo_onnx", KR_SWITCH, refuse, no_pytorch},
    {"-fdoep", "--flatbuffer_direct_output_exported_program", KR_SWITCH, refuse, no_pytorch},

    /* Workarounds for faults that kerf does not have */
    {"-coion", "--copy_onnx_input_output_names_to_tflite"},
    {"-nuo", "--not_use_onnxsim"},
    {"-nuonag", "--not_use_opname_auto_generate"},
    {"-nlt", "--no_large_tensor"},
    {"-dsm", "--disable_strict_mode"},
    {"-dsft", "--disable_suppression_flextranspose"},
    {"-dsfs", "--disable_suppression_flexstridedslice"},
    {"-agj", "--auto_generate_json"},
    {"-agje", "--auto_generate_json_on_error"},
    {"-doem", "--disable_onnxruntime_output_memmap"},
    {"-oemd", "--onnxruntime_output_memmap_dir", KR_WORD},
    {"-fdaco", "--flatbuffer_direct_allow_custom_ops"},
    {"-fdcoa", "--flatbuffer_direct_custom_op_allowlist", KR_WORD},
    {"-npgts", "--native_pytorch_generation_timeout_sec", KR_WHOLE_NUMBER},
    {0},
};
/* clang-format on */
