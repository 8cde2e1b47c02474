/* As much of TensorFlow's op registry as it takes to write a node. */
#include "targets/saved_model/file/file.h"

#define OPS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The first serves for every op that is not listed. */
static const kr_tf_op_def defs[] = {
    {OPS("Identity"), {"output"}, {"T"}},
    {OPS("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "Log", "Neg", "Round", "Rsqrt", "Sigmoid",
         "Sign", "Sin", "Sqrt", "Square", "Tanh", "Transpose"),
     {"y"},
     {"T"}},
    {OPS("AddV2", "Atan2", "BitwiseXor", "Div", "DivNoNan", "Equal", "FloorDiv", "FloorMod", "Less",
         "LessEqual", "Maximum", "Minimum", "Mul", "NotEqual", "Pow", "RealDiv", "Sub"),
     {"z"},
     {"T"}},
    {OPS("Elu", "LeakyRelu", "Relu", "Relu6"), {"activations"}, {"T"}},
    {OPS("LogicalAnd", "LogicalOr"), {"z"}},
    {OPS("LogicalNot"), {"y"}},
    {OPS("All", "Any"), {"output"}},
    {OPS("Const", "Placeholder"), {"output"}, {0}, "dtype"},
    {OPS("RandomStandardNormal", "RandomUniform"), {"output"}, {"T"}, "dtype"},
    {OPS("Range"), {"output"}, {"Tidx"}},
    {OPS("Cast"), {"y"}, {"SrcT"}, "DstT"},
    {OPS("Bitcast"), {"output"}, {"T"}, "type"},
    {OPS("SelectV2", "Conv2DBackpropInput"), {"output"}, {0}, "T"},
    {OPS("ArgMax", "ArgMin"), {"output"}, {"T"}, "output_type"},
    {OPS("Cumsum"), {"out"}, {"T"}},
    {OPS("Softmax"), {"softmax"}, {"T"}},
    {OPS("LogSoftmax"), {"logsoftmax"}, {"T"}},
    {OPS("TopKV2"), {"values", "indices"}, {"T"}},
    {OPS("MatMul"), {"product"}, {"T"}},
    {OPS("ResizeBilinear", "ResizeNearestNeighbor"), {"resized_images"}, {"T"}},
    {OPS("StridedSlice"), {"output"}, {"T", "Index"}},
    {OPS("GatherNd"), {"output"}, {"Tparams", "Tindices"}},
    {OPS("GatherV2"), {"output"}, {"Tparams", "Tindices", "Taxis"}},
    {OPS("UnsortedSegmentMax", "UnsortedSegmentMin", "UnsortedSegmentProd", "UnsortedSegmentSum"),
     {"output"},
     {"T", "Tindices"}},
    {OPS("NonMaxSuppressionV4"), {"selected_indices", "valid_outputs"}, {"T"}},
    {OPS("Where"), {"index"}, {"T"}},
    {OPS("If", "StatelessIf"),
     {"output"},
     {"Tcond"},
     .call = {{"then_branch", "else_branch"}, "Tin", "Tout", "output_shapes"}},
    {OPS("While", "StatelessWhile"),
     {"output"},
     .call = {{"cond", "body"}, "T", NULL, "output_shapes"}},
    {OPS("PartitionedCall", "StatefulPartitionedCall"),
     {"output"},
     .call = {{"f"}, "Tin", "Tout", "_output_shapes"}},
};

const kr_tf_op_def *kr_tf_op_def_of(kr_tf_encoder *encoder, const char *type)
{
    kr_table *by_type = &encoder->op_defs;
    if (!by_type->count)
        for (int i = 0; i < KR_COUNT_OF(defs); i++)
            for (const char *const *op = defs[i].ops; *op; op++)
                kr_map_set(encoder->arena, by_type, *op, (void *)&defs[i]);
    const kr_tf_op_def *def = kr_map_get(by_type, type);
    return def ? def : defs;
}
