/* ONNX's element types. */
#include "import/onnx/proto.h"

/* By ONNX's number. A type has a dtype, or else a name to be refused by. */
static const struct {
    kr_dtype dtype;
    const char *lacking;
    kr_packing packing;
    kr_float_format format;
} types[] = {
    [1] = {KR_F32},
    [2] = {KR_U8},
    [3] = {KR_I8},
    [4] = {KR_U16},
    [5] = {KR_I16},
    [6] = {KR_I32},
    [7] = {KR_I64},
    [KR_PROTO_STRING] = {.lacking = "string"},
    [9] = {KR_BOOL},
    [10] = {KR_F16},
    [11] = {KR_F64},
    [12] = {KR_U32},
    [13] = {KR_U64},
    [14] = {.lacking = "complex64"},
    [15] = {.lacking = "complex128"},
    [16] = {KR_BF16},
    [17] = {.lacking = "float8e4m3fn", {8}, {4, 3, 7, KR_ONES_ARE_NAN}},
    [18] = {.lacking = "float8e4m3fnuz", {8}, {4, 3, 8, KR_MINUS_ZERO_IS_NAN}},
    [19] = {.lacking = "float8e5m2", {8}, {5, 2, 15, KR_IEEE_SPECIALS}},
    [20] = {.lacking = "float8e5m2fnuz", {8}, {5, 2, 16, KR_MINUS_ZERO_IS_NAN}},
    [21] = {.lacking = "uint4", {4, KR_UNSIGNED_FIELDS}},
    [22] = {.lacking = "int4", {4, KR_TWOS_COMPLEMENT}},
    [23] = {.lacking = "float4e2m1", {4}, {2, 1, 1, KR_NO_SPECIALS}},
    [24] = {.lacking = "float8e8m0", {8}, {8, 0, 127, KR_ONES_ARE_NAN}},
    [25] = {.lacking = "uint2", {2, KR_UNSIGNED_FIELDS}},
    [26] = {.lacking = "int2", {2, KR_TWOS_COMPLEMENT}},
    [27] = {.lacking = "float6e2m3"},
    [28] = {.lacking = "float6e3m2"},
};

static bool is_known(int64_t element_type)
{
    return element_type > 0 && element_type < KR_COUNT_OF(types);
}

bool kr_proto_has_dtype(int64_t element_type, kr_dtype *dtype)
{
    if (!is_known(element_type) || types[element_type].lacking)
        return false;
    *dtype = types[element_type].dtype;
    return true;
}

kr_packing kr_proto_packing(int64_t element_type)
{
    return is_known(element_type) ? types[element_type].packing : (kr_packing){0};
}

kr_float_format kr_proto_float_format(int64_t element_type)
{
    return is_known(element_type) ? types[element_type].format : (kr_float_format){0};
}

const char *kr_proto_type_refusal(kr_arena *arena, const char *what, int64_t element_type)
{
    if (!is_known(element_type))
        return kr_format(arena, "%s has the unknown element type %lld", what,
                         (long long)element_type);
    return kr_format(arena, "%s has the element type %s, which kerf does not support", what,
                     types[element_type].lacking);
}
