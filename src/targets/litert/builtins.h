/* The LiteRT operators that kerf writes (formats/litert_operators.h has them all). */
#ifndef KR_TARGETS_LITERT_BUILTINS_H
#define KR_TARGETS_LITERT_BUILTINS_H

/* clang-format off */
#define KR_TFL_BUILTINS(X) \
    X(ADD) \
    X(AVERAGE_POOL_2D) \
    X(CONCATENATION) \
    X(CONV_2D) \
    X(DEPTHWISE_CONV_2D) \
    X(DEQUANTIZE) \
    X(FLOOR) \
    X(FULLY_CONNECTED) \
    X(LOGISTIC) \
    X(MAX_POOL_2D) \
    X(MUL) \
    X(RELU) \
    X(RELU_N1_TO_1) \
    X(RELU6) \
    X(RESHAPE) \
    X(RESIZE_BILINEAR) \
    X(SOFTMAX) \
    X(TANH) \
    X(PAD) \
    X(GATHER) \
    X(TRANSPOSE) \
    X(MEAN) \
    X(SUB) \
    X(DIV) \
    X(STRIDED_SLICE) \
    X(EXP) \
    X(TOPK_V2) \
    X(LOG_SOFTMAX) \
    X(CAST) \
    X(PRELU) \
    X(MAXIMUM) \
    X(ARG_MAX) \
    X(MINIMUM) \
    X(LESS) \
    X(NEG) \
    X(PADV2) \
    X(LESS_EQUAL) \
    X(SLICE) \
    X(SIN) \
    X(TRANSPOSE_CONV) \
    X(TILE) \
    X(EQUAL) \
    X(NOT_EQUAL) \
    X(LOG) \
    X(SUM) \
    X(SQRT) \
    X(RSQRT) \
    X(SHAPE) \
    X(POW) \
    X(ARG_MIN) \
    X(REDUCE_PROD) \
    X(REDUCE_MAX) \
    X(LOGICAL_OR) \
    X(LOGICAL_AND) \
    X(LOGICAL_NOT) \
    X(REDUCE_MIN) \
    X(FLOOR_DIV) \
    X(REDUCE_ANY) \
    X(SQUARE) \
    X(FLOOR_MOD) \
    X(RANGE) \
    X(RESIZE_NEAREST_NEIGHBOR) \
    X(LEAKY_RELU) \
    X(ABS) \
    X(CEIL) \
    X(REVERSE_V2) \
    X(GATHER_ND) \
    X(COS) \
    X(WHERE) \
    X(ELU) \
    X(QUANTIZE) \
    X(ROUND) \
    X(HARD_SWISH) \
    X(IF) \
    X(WHILE) \
    X(NON_MAX_SUPPRESSION_V4) \
    X(SELECT_V2) \
    X(BATCH_MATMUL) \
    X(CUMSUM) \
    X(CALL_ONCE) \
    X(BROADCAST_TO) \
    X(REDUCE_ALL) \
    X(VAR_HANDLE) \
    X(READ_VARIABLE) \
    X(ASSIGN_VARIABLE) \
    X(RANDOM_STANDARD_NORMAL) \
    X(RANDOM_UNIFORM) \
    X(GELU) \
    X(DYNAMIC_UPDATE_SLICE) \
    X(UNSORTED_SEGMENT_PROD) \
    X(UNSORTED_SEGMENT_MAX) \
    X(UNSORTED_SEGMENT_SUM) \
    X(ATAN2) \
    X(UNSORTED_SEGMENT_MIN) \
    X(SIGN) \
    X(BITCAST) \
    X(BITWISE_XOR)
/* clang-format on */

typedef enum kr_tfl_builtin {
#define KR_ENUMERATE(name) KR_TFL_##name,
    KR_TFL_BUILTINS(KR_ENUMERATE)
#undef KR_ENUMERATE
        KR_TFL_BUILTIN_COUNT
} kr_tfl_builtin;

#endif
