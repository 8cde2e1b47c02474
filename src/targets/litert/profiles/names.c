/* Operators by the names that users give. */
#include <strings.h>

#include "targets/litert/profiles/allowed_ops.h"

static const char grouped_conv[] = "GROUPED_CONV"; /* not an operator, but a form of CONV_2D */

/* A device's list of what it lacks may also have these, which kerf never writes. */
/* clang-format off */
static const char *const unwritten[] = {
    "ADD_N", "ASSIGN_VARIABLE", "BATCH_TO_SPACE_ND", "BIDIRECTIONAL_SEQUENCE_LSTM",
    "BIDIRECTIONAL_SEQUENCE_RNN", "BROADCAST_ARGS", "BUCKETIZE", "CALL", "CALL_ONCE", "COMPLEX_ABS",
    "CONCAT_EMBEDDINGS", "CONV_3D", "CONV_3D_TRANSPOSE", "CUSTOM", "DELEGATE", "DENSIFY",
    "DEPTH_TO_SPACE", "DILATE", "DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP",
    "EMBEDDING_LOOKUP_SPARSE", "EXPAND_DIMS", "FAKE_QUANT", "FILL", "GREATER", "GREATER_EQUAL",
    "HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_LOOKUP", "HASHTABLE_SIZE", "IMAG",
    "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION", "LSH_PROJECTION", "LSTM",
    "MATRIX_DIAG", "MATRIX_SET_DIAG", "MIRROR_PAD", "MULTINOMIAL", "NON_MAX_SUPPRESSION_V5",
    "ONE_HOT", "PACK", "RANK", "READ_VARIABLE", "REAL", "REDUCE_WINDOW", "RELU_0_TO_1",
    "REVERSE_SEQUENCE", "RFFT2D", "RIGHT_SHIFT", "RNN", "SCATTER_ND", "SEGMENT_SUM", "SELECT",
    "SKIP_GRAM", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPARSE_TO_DENSE", "SPLIT", "SPLIT_V",
    "SQUARED_DIFFERENCE", "SQUEEZE", "SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "UNIDIRECTIONAL_SEQUENCE_RNN", "UNIQUE", "UNPACK", "VAR_HANDLE", "ZEROS_LIKE",
};
/* clang-format on */

void kr_avoid_operator(kr_context *ctx, kr_device_options *options, const char *name)
{
    const char *names[KR_TFL_BUILTIN_COUNT + KR_COUNT_OF(unwritten) + 1];
    int count = 0;
    for (; count < KR_TFL_BUILTIN_COUNT; count++)
        names[count] = kr_tfl_builtins[count].name;
    for (int i = 0; i < KR_COUNT_OF(unwritten); i++)
        names[count++] = unwritten[i];
    names[count++] = grouped_conv;

    const char *nearest = kr_nearest_name(name, (kr_names){names, count});
    if (strcasecmp(name, nearest) != 0)
        kr_fail(ctx, KR_BAD_USAGE, "--avoid: LiteRT has no operator \"%s\"\nthe nearest name is %s",
                kr_printable(&ctx->arena, name), nearest);
    options->avoids_any = true;
    options->avoids_groups |= nearest == grouped_conv;
    for (int i = 0; i < KR_TFL_BUILTIN_COUNT; i++)
        options->avoided[i] |= nearest == names[i];
}
