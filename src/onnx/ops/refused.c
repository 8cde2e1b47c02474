/* Operators of the default domain that kerf knows and does not convert. */
#include "onnx/node.h"

#define STRINGS "it works on strings, and kerf has only numbers and booleans"
#define QUANTIZED "quantized operators are not supported yet"

const kr_onnx_op kr_onnx_refused_ops[] = {
    {"ConvInteger", .limits = QUANTIZED},
    {"DequantizeLinear", .limits = QUANTIZED},
    {"DequantizePacked", .limits = QUANTIZED},
    {"DynamicQuantizeLinear", .limits = QUANTIZED},
    {"ImageDecoder", .limits = "no target decodes images, so that is left to the application"},
    {"MatMulInteger", .limits = QUANTIZED},
    {"QLinearConv", .limits = QUANTIZED},
    {"QLinearMatMul", .limits = QUANTIZED},
    {"QuantizeLinear", .limits = QUANTIZED},
    {"RegexFullMatch", .limits = STRINGS},
    {"StringConcat", .limits = STRINGS},
    {"StringNormalizer", .limits = STRINGS},
    {"StringSplit", .limits = STRINGS},
    {"TfIdfVectorizer", .limits = "counting n-grams is text processing, left to the application"},
    {0},
};
