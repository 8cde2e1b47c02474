/* The TensorFlow ops that are written, as X(name, first result, attribute for the dtype of the
 * first operand). Inside a function, a tensor is referred to by the name of its result. */
#ifndef KR_TARGETS_SAVED_MODEL_OP_NAMES_H
#define KR_TARGETS_SAVED_MODEL_OP_NAMES_H

/* clang-format off */
#define KR_TF_OPS(X) \
    X(Abs,                     "y",                "T") \
    X(AddV2,                   "z",                "T") \
    X(All,                     "output",           NULL) \
    X(Any,                     "output",           NULL) \
    X(ArgMax,                  "output",           "T") \
    X(ArgMin,                  "output",           "T") \
    X(Atan2,                   "z",                "T") \
    X(AvgPool,                 "output",           "T") \
    X(BatchMatMulV2,           "output",           "T") \
    X(BiasAdd,                 "output",           "T") \
    X(Bitcast,                 "output",           "T") \
    X(BitwiseXor,              "z",                "T") \
    X(BroadcastTo,             "output",           "T") \
    X(Cast,                    "y",                "SrcT") \
    X(Ceil,                    "y",                "T") \
    X(ConcatV2,                "output",           "T") \
    X(Const,                   "output",           NULL) \
    X(Conv2D,                  "output",           "T") \
    X(Conv2DBackpropInput,     "output",           NULL) \
    X(Conv3D,                  "output",           "T") \
    X(Cos,                     "y",                "T") \
    X(Cumsum,                  "out",              "T") \
    X(DepthwiseConv2dNative,   "output",           "T") \
    X(Div,                     "z",                "T") \
    X(DivNoNan,                "z",                "T") \
    X(Elu,                     "activations",      "T") \
    X(Equal,                   "z",                "T") \
    X(Erf,                     "y",                "T") \
    X(Exp,                     "y",                "T") \
    X(Floor,                   "y",                "T") \
    X(FloorDiv,                "z",                "T") \
    X(FloorMod,                "z",                "T") \
    X(GatherNd,                "output",           "Tparams") \
    X(GatherV2,                "output",           "Tparams") \
    X(Identity,                "output",           "T") \
    X(If,                      "output",           "Tcond") \
    X(LeakyRelu,               "activations",      "T") \
    X(Less,                    "z",                "T") \
    X(LessEqual,               "z",                "T") \
    X(Log,                     "y",                "T") \
    X(LogSoftmax,              "logsoftmax",       "T") \
    X(LogicalAnd,              "z",                NULL) \
    X(LogicalNot,              "y",                NULL) \
    X(LogicalOr,               "z",                NULL) \
    X(MatMul,                  "product",          "T") \
    X(Max,                     "output",           "T") \
    X(MaxPool,                 "output",           "T") \
    X(Maximum,                 "z",                "T") \
    X(Mean,                    "output",           "T") \
    X(Min,                     "output",           "T") \
    X(Minimum,                 "z",                "T") \
    X(MirrorPad,               "output",           "T") \
    X(Mul,                     "z",                "T") \
    X(Neg,                     "y",                "T") \
    X(NonMaxSuppressionV4,     "selected_indices", "T") \
    X(NotEqual,                "z",                "T") \
    X(Pack,                    "output",           "T") \
    X(Pad,                     "output",           "T") \
    X(PadV2,                   "output",           "T") \
    X(PartitionedCall,         "output",           NULL) \
    X(Placeholder,             "output",           NULL) \
    X(Pow,                     "z",                "T") \
    X(Prod,                    "output",           "T") \
    X(RandomStandardNormal,    "output",           "T") \
    X(RandomUniform,           "output",           "T") \
    X(Range,                   "output",           "Tidx") \
    X(RealDiv,                 "z",                "T") \
    X(Relu,                    "activations",      "T") \
    X(Relu6,                   "activations",      "T") \
    X(Reshape,                 "output",           "T") \
    X(ResizeBilinear,          "resized_images",   "T") \
    X(ResizeNearestNeighbor,   "resized_images",   "T") \
    X(ReverseV2,               "output",           "T") \
    X(Round,                   "y",                "T") \
    X(Rsqrt,                   "y",                "T") \
    X(SelectV2,                "output",           NULL) \
    X(Shape,                   "output",           "T") \
    X(Sigmoid,                 "y",                "T") \
    X(Sign,                    "y",                "T") \
    X(Sin,                     "y",                "T") \
    X(Softmax,                 "softmax",          "T") \
    X(Sqrt,                    "y",                "T") \
    X(Square,                  "y",                "T") \
    X(StatefulPartitionedCall, "output",           NULL) \
    X(StatelessIf,             "output",           "Tcond") \
    X(StatelessWhile,          "output",           NULL) \
    X(StridedSlice,            "output",           "T") \
    X(Sub,                     "z",                "T") \
    X(Sum,                     "output",           "T") \
    X(Tanh,                    "y",                "T") \
    X(Tile,                    "output",           "T") \
    X(TopKV2,                  "values",           "T") \
    X(Transpose,               "y",                "T") \
    X(UnsortedSegmentMax,      "output",           "T") \
    X(UnsortedSegmentMin,      "output",           "T") \
    X(UnsortedSegmentProd,     "output",           "T") \
    X(UnsortedSegmentSum,      "output",           "T") \
    X(Where,                   "index",            "T") \
    X(While,                   "output",           NULL)
/* clang-format on */

typedef enum kr_tf_op {
#define KR_TF_ENUMERATE(name, ...) KR_TF_##name,
    KR_TF_OPS(KR_TF_ENUMERATE)
#undef KR_TF_ENUMERATE
} kr_tf_op;

#endif
