#include "formats/litert.h"

#include "base/text.h"

#define DESCRIBE(name, code, tag) [code] = {#name, tag},
const kr_tfl_operator kr_tfl_operators[KR_TFL_CODE_COUNT] = {KR_TFL_OPERATORS(DESCRIBE)};

int kr_tfl_type_code(kr_dtype dtype)
{
    static const int codes[KR_DTYPE_COUNT] = {
        [KR_F32] = 0,  [KR_F16] = 1,  [KR_I32] = 2,   [KR_U8] = 3,   [KR_I64] = 4,
        [KR_BOOL] = 6, [KR_I16] = 7,  [KR_I8] = 9,    [KR_F64] = 10, [KR_U64] = 12,
        [KR_U32] = 15, [KR_U16] = 16, [KR_BF16] = 18,
    };
    return codes[dtype];
}

kr_dtype kr_tfl_dtype_of(int type_code)
{
    kr_dtype dtype = 0;
    while (dtype < KR_DTYPE_COUNT && kr_tfl_type_code(dtype) != type_code)
        dtype++;
    return dtype;
}

bool kr_tfl_is_reserved_key(const char *key)
{
    return kr_has_name(KR_NAMES(KR_TFL_DESCRIPTION_KEY, KR_TFL_PRECISION_KEY, "min_runtime_version",
                                "model_control_dependencies", "buffer_location",
                                "OfflineMemoryAllocation", "CONVERSION_METADATA",
                                "odml_infra_build_stamp", "LiteRtStamp", "keep_stablehlo_constant"),
                       key);
}
