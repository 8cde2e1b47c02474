/* Operators of the default domain that kerf knows and does not convert. */
#include "import/onnx/node.h"

#define STRINGS "it works on strings, and kerf has only numbers and booleans"

const kr_onnx_op kr_onnx_refused_ops[] = {
    {"DequantizePacked", .limits = "no target has the block formats of GGUF"},
    {"ImageDecoder", .limits = "no target decodes images, so that is left to the application"},
    {"RegexFullMatch", .limits = STRINGS},
    {"StringConcat", .limits = STRINGS},
    {"StringNormalizer", .limits = STRINGS},
    {"StringSplit", .limits = STRINGS},
    {"TfIdfVectorizer", .limits = "counting n-grams is text processing, left to the application"},
    {0},
};
