/* Matrix products. */
#include <math.h>

#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/operands.h"

kr_value *kr_onnx_matmul(kr_builder *b, kr_value *lhs, kr_value *rhs)
{
    bool row = kr_rank(lhs) == 1, column = kr_rank(rhs) == 1;
    lhs = row ? kr_unsqueeze(b, lhs, 0) : lhs;
    rhs = column ? kr_unsqueeze(b, rhs, 1) : rhs;
    kr_value *y = kr_matmul(b, lhs, rhs);
    kr_axes added = (row ? KR_AXIS(kr_rank(y) - 2) : 0) | (column ? KR_AXIS(kr_rank(y) - 1) : 0);
    return kr_squeeze(b, y, added);
}

static void import_matmul(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = kr_onnx_input(node, 0), *rhs = kr_onnx_input(node, 1);
    kr_onnx_set_output(node, 0, kr_onnx_matmul(b, lhs, rhs));
}

static kr_value *factor(kr_builder *b, kr_onnx_node *node, kr_value *x, const char *transposed)
{
    int last = kr_rank(x) - 1;
    return kr_onnx_int(node, transposed, 0) && last > 0 ? kr_move_axis(b, x, last, last - 1) : x;
}

/* alpha * A * B + beta * C */
kr_value *kr_onnx_multiply_add(kr_builder *b, kr_onnx_node *node, kr_value *lhs, kr_value *rhs,
                               kr_value *c)
{
    lhs = factor(b, node, lhs, "transA");
    rhs = factor(b, node, rhs, "transB");
    kr_require_rank(b->dims, rhs, "B", 2);
    kr_value *y = kr_onnx_matmul(b, lhs, rhs);
    double alpha = kr_onnx_float(node, "alpha", 1), beta = kr_onnx_float(node, "beta", 1);
    if (!kr_is_float(y->dtype) && (alpha != floor(alpha) || beta != floor(beta)))
        y = kr_onnx_widen(b, y);
    y = kr_scale(b, y, alpha);
    if (c && beta != 0)
        y = kr_onnx_apply(b, KR_OP_ADD, y, kr_scale(b, kr_cast(b, c, y->dtype), beta));
    return kr_cast(b, y, lhs->dtype);
}

kr_value *kr_onnx_gemm(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = kr_onnx_input(node, 0), *rhs = kr_onnx_input(node, 1);
    return kr_onnx_multiply_add(b, node, lhs, rhs, kr_onnx_optional_input(node, 2));
}

static void import_gemm(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_set_output(node, 0, kr_onnx_gemm(b, node));
}

const kr_onnx_op kr_onnx_products_ops[] = {
    {"Gemm", import_gemm},
    {"MatMul", import_matmul},
    {0},
};
