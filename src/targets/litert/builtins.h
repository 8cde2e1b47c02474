/* The LiteRT operators that kerf writes, as X(name, operator code, tag of its options or 0). */
#ifndef KR_TARGETS_LITERT_BUILTINS_H
#define KR_TARGETS_LITERT_BUILTINS_H

/* clang-format off */
#define KR_TFL_BUILTINS(X) \
    X(ADD, 0, 11) \
    X(AVERAGE_POOL_2D, 1, 5) \
    X(CONCATENATION, 2, 10) \
    X(CONV_2D, 3, 1) \
    X(DEPTHWISE_CONV_2D, 4, 2) \
    X(DEQUANTIZE, 6, 0) \
    X(FLOOR, 8, 0) \
    X(FULLY_CONNECTED, 9, 8) \
    X(LOGISTIC, 14, 0) \
    X(MAX_POOL_2D, 17, 5) \
    X(MUL, 18, 21) \
    X(RELU, 19, 0) \
    X(RELU_N1_TO_1, 20, 0) \
    X(RELU6, 21, 0) \
    X(RESHAPE, 22, 0) \
    X(RESIZE_BILINEAR, 23, 15) \
    X(SOFTMAX, 25, 9) \
    X(TANH, 28, 0) \
    X(PAD, 34, 0) \
    X(GATHER, 36, 23) \
    X(TRANSPOSE, 39, 0) \
    X(MEAN, 40, 27) \
    X(SUB, 41, 28) \
    X(DIV, 42, 29) \
    X(STRIDED_SLICE, 45, 32) \
    X(EXP, 47, 0) \
    X(TOPK_V2, 48, 0) \
    X(LOG_SOFTMAX, 50, 0) \
    X(CAST, 53, 0) \
    X(PRELU, 54, 0) \
    X(MAXIMUM, 55, 0) \
    X(ARG_MAX, 56, 40) \
    X(MINIMUM, 57, 0) \
    X(LESS, 58, 0) \
    X(NEG, 59, 0) \
    X(PADV2, 60, 0) \
    X(LESS_EQUAL, 63, 0) \
    X(SLICE, 65, 0) \
    X(SIN, 66, 0) \
    X(TRANSPOSE_CONV, 67, 49) \
    X(TILE, 69, 0) \
    X(EQUAL, 71, 0) \
    X(NOT_EQUAL, 72, 0) \
    X(LOG, 73, 0) \
    X(SUM, 74, 27) \
    X(SQRT, 75, 0) \
    X(RSQRT, 76, 0) \
    X(SHAPE, 77, 55) \
    X(POW, 78, 0) \
    X(ARG_MIN, 79, 57) \
    X(REDUCE_PROD, 81, 27) \
    X(REDUCE_MAX, 82, 27) \
    X(LOGICAL_OR, 84, 0) \
    X(LOGICAL_AND, 86, 0) \
    X(LOGICAL_NOT, 87, 0) \
    X(REDUCE_MIN, 89, 27) \
    X(FLOOR_DIV, 90, 0) \
    X(REDUCE_ANY, 91, 27) \
    X(SQUARE, 92, 0) \
    X(FLOOR_MOD, 95, 0) \
    X(RANGE, 96, 0) \
    X(RESIZE_NEAREST_NEIGHBOR, 97, 74) \
    X(LEAKY_RELU, 98, 75) \
    X(ABS, 101, 0) \
    X(CEIL, 104, 0) \
    X(REVERSE_V2, 105, 0) \
    X(GATHER_ND, 107, 0) \
    X(COS, 108, 0) \
    X(WHERE, 109, 0) \
    X(ELU, 111, 0) \
    X(QUANTIZE, 114, 0) \
    X(ROUND, 116, 0) \
    X(HARD_SWISH, 117, 0) \
    X(IF, 118, 92) \
    X(WHILE, 119, 93) \
    X(NON_MAX_SUPPRESSION_V4, 120, 0) \
    X(SELECT_V2, 123, 0) \
    X(BATCH_MATMUL, 126, 101) \
    X(CUMSUM, 128, 102) \
    X(BROADCAST_TO, 130, 0) \
    X(REDUCE_ALL, 140, 27) \
    X(RANDOM_STANDARD_NORMAL, 146, 114) \
    X(RANDOM_UNIFORM, 148, 114) \
    X(GELU, 150, 116) \
    X(UNSORTED_SEGMENT_PROD, 153, 0) \
    X(UNSORTED_SEGMENT_MAX, 154, 0) \
    X(UNSORTED_SEGMENT_SUM, 155, 0) \
    X(ATAN2, 156, 0) \
    X(UNSORTED_SEGMENT_MIN, 157, 0) \
    X(SIGN, 158, 0) \
    X(BITCAST, 159, 0) \
    X(BITWISE_XOR, 160, 0)
/* clang-format on */

typedef enum kr_tfl_builtin {
#define KR_ENUMERATE(name, ...) KR_TFL_##name,
    KR_TFL_BUILTINS(KR_ENUMERATE)
#undef KR_ENUMERATE
        KR_TFL_BUILTIN_COUNT
} kr_tfl_builtin;

#endif
