/* Every core op, as X(enum suffix, name, family, operand dtypes, traits).
 *
 * A family shares attributes, a type rule and an axis rule (kr_family_NAME, in ir/ops/) and a
 * kernel (kr_eval_NAME, in eval/). ir/build.h says what each op means. */
#ifndef KR_IR_OP_TABLE_H
#define KR_IR_OP_TABLE_H

/* clang-format off */
#define KR_OPS(X) \
    X(PARAMETER,      parameter,      parameter,      KR_ANY_DTYPE, KR_OPAQUE | KR_PLUMBING) \
    X(RETURN,         return,         result,         KR_ANY_DTYPE, KR_OPAQUE | KR_PLUMBING) \
    X(BIND,           bind,           bind,           KR_ANY_DTYPE, KR_OPAQUE | KR_PLUMBING) \
    X(CONSTANT,       constant,       constant,       KR_ANY_DTYPE, KR_PLUMBING) \
    X(DIMS,           dims,           dims,           KR_ANY_DTYPE, 0) \
    X(IOTA,           iota,           iota,           KR_ANY_DTYPE, 0) \
    X(RANDOM_UNIFORM, random_uniform, random,         KR_ANY_DTYPE, KR_OPAQUE) \
    X(RANDOM_NORMAL,  random_normal,  random,         KR_ANY_DTYPE, KR_OPAQUE) \
    X(IF,             if,             branch,         KR_ANY_DTYPE, KR_OPAQUE) \
    X(WHILE,          while,          loop,           KR_ANY_DTYPE, KR_OPAQUE) \
    X(COMPOSITE,      composite,      composite,      KR_ANY_DTYPE, KR_OPAQUE) \
    X(BARRIER,        barrier,        barrier,        KR_ANY_DTYPE, KR_OPAQUE) \
    \
    X(ABS,            abs,            unary,          KR_NUMBERS,   KR_ELEMENTWISE) \
    X(NEG,            neg,            unary,          KR_NUMBERS,   KR_ELEMENTWISE) \
    X(SIGN,           sign,           unary,          KR_NUMBERS,   KR_ELEMENTWISE) \
    X(FLOOR,          floor,          unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(CEIL,           ceil,           unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(ROUND,          round,          unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(SQRT,           sqrt,           unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(RSQRT,          rsqrt,          unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(EXP,            exp,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(LOG,            log,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(SIN,            sin,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(COS,            cos,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(TANH,           tanh,           unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(SIGMOID,        sigmoid,        unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(ERF,            erf,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(GELU,           gelu,           unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(GELU_TANH,      gelu_tanh,      unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(HARD_SWISH,     hard_swish,     unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(ELU,            elu,            unary,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(NOT,            not,            unary,          KR_BITS,      KR_ELEMENTWISE) \
    X(CLAMP,          clamp,          clamp,          KR_FLOATS,    KR_ELEMENTWISE) \
    X(CAST,           cast,           cast,           KR_ANY_DTYPE, KR_ELEMENTWISE) \
    X(BITCAST,        bitcast,        bitcast,        KR_NUMBERS,   0) \
    X(QUANTIZE,       quantize,       quantize,       KR_ONLY(KR_F32), KR_ELEMENTWISE) \
    X(DEQUANTIZE,     dequantize,     dequantize,     KR_CODES | KR_ONLY(KR_I32), KR_ELEMENTWISE) \
    \
    X(ADD,            add,            binary,         KR_NUMBERS,   KR_ELEMENTWISE | KR_COMMUTES) \
    X(SUB,            sub,            binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(MUL,            mul,            binary,         KR_NUMBERS,   KR_ELEMENTWISE | KR_COMMUTES) \
    X(DIV,            div,            binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(MOD,            mod,            binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(REM,            rem,            binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(POW,            pow,            binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(MIN,            min,            binary,         KR_NUMBERS,   KR_ELEMENTWISE | KR_COMMUTES) \
    X(MAX,            max,            binary,         KR_NUMBERS,   KR_ELEMENTWISE | KR_COMMUTES) \
    X(ATAN2,          atan2,          binary,         KR_FLOATS,    KR_ELEMENTWISE) \
    X(PRELU,          prelu,          binary,         KR_NUMBERS,   KR_ELEMENTWISE) \
    X(AND,            and,            binary,         KR_BITS,      KR_ELEMENTWISE | KR_COMMUTES) \
    X(OR,             or,             binary,         KR_BITS,      KR_ELEMENTWISE | KR_COMMUTES) \
    X(XOR,            xor,            binary,         KR_BITS,      KR_ELEMENTWISE | KR_COMMUTES) \
    X(EQUAL,          equal,          compare,        KR_ANY_DTYPE, KR_ELEMENTWISE | KR_COMMUTES) \
    X(NOT_EQUAL,      not_equal,      compare,        KR_ANY_DTYPE, KR_ELEMENTWISE | KR_COMMUTES) \
    X(LESS,           less,           compare,        KR_NUMBERS,   KR_ELEMENTWISE) \
    X(LESS_EQUAL,     less_equal,     compare,        KR_NUMBERS,   KR_ELEMENTWISE) \
    X(SELECT,         select,         select,         KR_ANY_DTYPE, KR_ELEMENTWISE | KR_MOVES_DATA) \
    \
    X(REDUCE_SUM,     reduce_sum,     reduce,         KR_NUMBERS,   0) \
    X(REDUCE_MEAN,    reduce_mean,    reduce,         KR_FLOATS,    0) \
    X(REDUCE_PROD,    reduce_prod,    reduce,         KR_NUMBERS,   0) \
    X(REDUCE_MIN,     reduce_min,     reduce,         KR_ANY_DTYPE, 0) \
    X(REDUCE_MAX,     reduce_max,     reduce,         KR_ANY_DTYPE, 0) \
    X(ARG_MIN,        arg_min,        arg_reduce,     KR_NUMBERS,   0) \
    X(ARG_MAX,        arg_max,        arg_reduce,     KR_NUMBERS,   0) \
    X(CUMSUM,         cumsum,         cumsum,         KR_NUMBERS,   0) \
    X(SOFTMAX,        softmax,        softmax,        KR_FLOATS,    0) \
    X(LOG_SOFTMAX,    log_softmax,    softmax,        KR_FLOATS,    0) \
    X(NORMALIZE,      normalize,      normalize,      KR_FLOATS,    0) \
    X(TOP_K,          top_k,          top_k,          KR_NUMBERS,   0) \
    \
    X(MATMUL,         matmul,         matmul,         KR_NUMBERS,   0) \
    X(DENSE,          dense,          dense,          KR_FLOATS,    0) \
    X(CONV,           conv,           conv,           KR_FLOATS,    0) \
    X(CONV_TRANSPOSE, conv_transpose, conv_transpose, KR_FLOATS,    0) \
    X(MAX_POOL,       max_pool,       pool,           KR_NUMBERS,   0) \
    X(AVERAGE_POOL,   average_pool,   pool,           KR_FLOATS,    0) \
    X(RESIZE,         resize,         resize,         KR_ANY_DTYPE, 0) \
    \
    X(RESHAPE,        reshape,        reshape,        KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(TRANSPOSE,      transpose,      transpose,      KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(BROADCAST,      broadcast,      broadcast,      KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(TILE,           tile,           tile,           KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(TILE_AXIS,      tile_axis,      tile_axis,      KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(REVERSE,        reverse,        reverse,        KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(SLICE,          slice,          slice,          KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(UPDATE_SLICE,   update_slice,   update_slice,   KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(CONCAT,         concat,         concat,         KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(PAD,            pad,            pad,            KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(GATHER,         gather,         gather,         KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(GATHER_ND,      gather_nd,      gather_nd,      KR_ANY_DTYPE, KR_MOVES_DATA) \
    X(SCATTER_ND,     scatter_nd,     scatter_nd,     KR_ANY_DTYPE, 0) \
    X(NMS,            nms,            nms,            KR_ONLY(KR_F32), 0) \
    X(NONZERO,        nonzero,        nonzero,        KR_ONLY(KR_BOOL), 0)
/* clang-format on */

#endif
