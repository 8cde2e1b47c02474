/* PyTorch's type promotion. Tensors with axes outrank scalar tensors, which outrank Python's
 * numbers, unless those are of a higher category: bool, integer or float. */
#include "import/pytorch/node.h"

static int category(kr_dtype dtype)
{
    return kr_is_float(dtype) ? 2 : dtype != KR_BOOL;
}

static kr_dtype promote(kr_dtype a, kr_dtype b)
{
    if (category(a) != category(b))
        return category(a) > category(b) ? a : b;
    if (kr_dtype_holds(a, b) || kr_dtype_holds(b, a))
        return kr_dtype_holds(a, b) ? a : b;
    if (kr_is_float(a))
        return KR_F32;
    return kr_dtype_size(a) == 1 && kr_dtype_size(b) == 1 ? KR_I16 : KR_I32;
}

enum { NUMBER, SCALAR_TENSOR, TENSOR };

static int standing_of(kr_aten_node *node, kr_aten_arg argument)
{
    if (!kr_aten_declared(node, argument))
        return NUMBER;
    return kr_rank(kr_aten_value(node, argument)) ? TENSOR : SCALAR_TENSOR;
}

kr_dtype kr_aten_common_dtype(kr_aten_node *node, kr_aten_arg x, kr_aten_arg y)
{
    kr_dtype a = kr_aten_value(node, x)->dtype, b = kr_aten_value(node, y)->dtype;
    int first = standing_of(node, x), second = standing_of(node, y);
    if (first == second)
        return promote(a, b);
    kr_dtype senior = first > second ? a : b, junior = first > second ? b : a;
    if (category(junior) <= category(senior))
        return senior;
    return junior == KR_F64 && (first == NUMBER || second == NUMBER) ? KR_F32 : junior;
}
