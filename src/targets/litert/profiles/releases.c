/* When each operator reached the runtime, in each of its versions and types. */
#include "targets/litert/profiles/allowed_ops.h"

enum { MOST_VERSIONS = 14 };

/* By version, from 1: the N of TensorFlow Lite 2.N. An operator that is not here had all its
 * versions by 2.0. Where the runtime's own table names a release that does not yet register the
 * version, this has the first that does. */
static const unsigned char minors[KR_TFL_BUILTIN_COUNT][MOST_VERSIONS] = {
    [KR_TFL_ABS] = {0, 4, 5, 6, 12},
    [KR_TFL_ADD] = {0, 0, 4, 6, 13, 23},
    [KR_TFL_ARG_MAX] = {0, 0, 9},
    [KR_TFL_ARG_MIN] = {0, 0, 9},
    [KR_TFL_ATAN2] = {10},
    [KR_TFL_AVERAGE_POOL_2D] = {0, 0, 3},
    [KR_TFL_BATCH_MATMUL] = {3, 3, 4, 5},
    [KR_TFL_BITCAST] = {13},
    [KR_TFL_BITWISE_XOR] = {13},
    [KR_TFL_BROADCAST_TO] = {5, 5, 5, 23},
    [KR_TFL_CAST] = {0, 7, 8, 9, 13, 15, 19, 21, 23},
    [KR_TFL_CONCATENATION] = {0, 0, 3, 14, 21, 23, 23},
    [KR_TFL_CONV_2D] = {0, 0, 0, 3, 4, 9, 12, 15},
    [KR_TFL_COS] = {0, 23},
    [KR_TFL_CUMSUM] = {4},
    [KR_TFL_DEPTHWISE_CONV_2D] = {0, 0, 0, 2, 3, 3, 13},
    [KR_TFL_DEQUANTIZE] = {0, 0, 0, 2, 7, 18, 21, 22, 23},
    [KR_TFL_DIV] = {0, 3},
    [KR_TFL_DYNAMIC_UPDATE_SLICE] = {9},
    [KR_TFL_EQUAL] = {0, 0, 3, 13, 21},
    [KR_TFL_EXP] = {0, 13},
    [KR_TFL_FLOOR_DIV] = {0, 0, 13},
    [KR_TFL_FLOOR_MOD] = {0, 13},
    [KR_TFL_FULLY_CONNECTED] = {0, 0, 0, 0, 0, 1, 3, 3, 3, 13, 15, 17, 18, 21},
    [KR_TFL_GATHER] = {0, 0, 0, 4, 5, 13, 15, 23},
    [KR_TFL_GATHER_ND] = {0, 3, 5, 13, 16, 23},
    [KR_TFL_GELU] = {9, 9, 23},
    [KR_TFL_LEAKY_RELU] = {0, 3},
    [KR_TFL_LESS] = {0, 0, 13},
    [KR_TFL_LOG] = {0, 15},
    [KR_TFL_LOGISTIC] = {0, 0, 3},
    [KR_TFL_MAXIMUM] = {0, 0, 3, 3},
    [KR_TFL_MAX_POOL_2D] = {0, 0, 3},
    [KR_TFL_MEAN] = {0, 0, 4},
    [KR_TFL_MINIMUM] = {0, 0, 3, 3},
    [KR_TFL_MUL] = {0, 0, 0, 3, 6, 11, 13, 23},
    [KR_TFL_NON_MAX_SUPPRESSION_V4] = {1},
    [KR_TFL_NOT_EQUAL] = {0, 0, 3, 21},
    [KR_TFL_PAD] = {0, 0, 4, 6, 20, 23},
    [KR_TFL_PADV2] = {0, 0, 4, 6, 20, 23},
    [KR_TFL_QUANTIZE] = {0, 0, 7, 21, 21, 21},
    [KR_TFL_RANDOM_STANDARD_NORMAL] = {8},
    [KR_TFL_RANDOM_UNIFORM] = {8},
    [KR_TFL_RANGE] = {0, 14},
    [KR_TFL_REDUCE_ALL] = {6},
    [KR_TFL_REDUCE_MAX] = {0, 0, 5},
    [KR_TFL_REDUCE_MIN] = {0, 0, 5},
    [KR_TFL_REDUCE_PROD] = {0, 6},
    [KR_TFL_RELU] = {0, 1, 5},
    [KR_TFL_RELU6] = {0, 0, 5},
    [KR_TFL_RESIZE_BILINEAR] = {0, 0, 2, 5},
    [KR_TFL_RESIZE_NEAREST_NEIGHBOR] = {0, 0, 3, 4},
    [KR_TFL_REVERSE_V2] = {0, 2, 5, 23},
    [KR_TFL_RSQRT] = {0, 5, 15},
    [KR_TFL_SELECT_V2] = {2, 14},
    [KR_TFL_SIGN] = {11, 12},
    [KR_TFL_SIN] = {0, 23},
    [KR_TFL_SLICE] = {0, 0, 0, 4, 5, 14, 21, 23},
    [KR_TFL_SOFTMAX] = {0, 0, 3, 23},
    [KR_TFL_SQRT] = {0, 21},
    [KR_TFL_STRIDED_SLICE] = {0, 0, 1, 2, 5, 6, 14, 14},
    [KR_TFL_SUB] = {0, 0, 3, 4, 4},
    [KR_TFL_TANH] = {0, 0, 3},
    [KR_TFL_TILE] = {0, 2, 8},
    [KR_TFL_TOPK_V2] = {0, 0, 13},
    [KR_TFL_TRANSPOSE] = {0, 0, 0, 3, 4, 12, 20, 22, 23},
    [KR_TFL_TRANSPOSE_CONV] = {0, 2, 3, 13, 15},
    [KR_TFL_UNSORTED_SEGMENT_MAX] = {10},
    [KR_TFL_UNSORTED_SEGMENT_MIN] = {11},
    [KR_TFL_UNSORTED_SEGMENT_PROD] = {10},
    [KR_TFL_UNSORTED_SEGMENT_SUM] = {10},
    [KR_TFL_WHERE] = {0, 8},
};

/* Likewise, the types that a kernel gained or got right without a new version, so that an older
 * runtime loads the file, and then fails or gives other numbers. Each has the first release on
 * which it was seen to work, except that LiteRT 1.4 has those of 2.20, which 1.0 lacks. */
static const unsigned char late_types[KR_TFL_BUILTIN_COUNT][KR_DTYPE_COUNT] = {
    [KR_TFL_ADD] = {[KR_I16] = 7},
    [KR_TFL_CAST] = {[KR_I16] = 7},
    [KR_TFL_GATHER] = {[KR_F16] = 20},
    [KR_TFL_GELU] = {[KR_I16] = 20},
    [KR_TFL_LOGISTIC] = {[KR_I16] = 7},
    [KR_TFL_LOG_SOFTMAX] = {[KR_I8] = 7},
    [KR_TFL_RESHAPE] = {[KR_U16] = 9, [KR_U32] = 7},
    [KR_TFL_RESIZE_BILINEAR] = {[KR_I8] = 7},
    [KR_TFL_SUB] = {[KR_I16] = 7},
    [KR_TFL_SUM] = {[KR_I16] = 20}, /* before that, it cannot change the scale */
    [KR_TFL_TANH] = {[KR_I16] = 7},
    [KR_TFL_TILE] = {[KR_I16] = 23},
    [KR_TFL_TRANSPOSE_CONV] = {[KR_I8] = 7, [KR_I16] = 7},
};

int kr_first_release(kr_tfl_builtin builtin, int version)
{
    return version > MOST_VERSIONS ? KR_NEWEST_RELEASE
                                   : KR_RELEASE(2, minors[builtin][version - 1]);
}

int kr_first_release_for(kr_tfl_builtin builtin, kr_dtype dtype)
{
    return (int)kr_max64(kr_first_release(builtin, kr_tfl_version_for(builtin, dtype)),
                         KR_RELEASE(2, late_types[builtin][dtype]));
}

const char *kr_release_text(kr_arena *arena, int release)
{
    return kr_format(arena, "%d.%d", release / KR_RELEASE(1, 0), release % KR_RELEASE(1, 0));
}
