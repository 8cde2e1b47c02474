/* Matrix products, Einsum and Det. */
#include <math.h>

#include "formulas/products.h"
#include "import/onnx/ops/layers.h"
#include "import/onnx/ops/operands.h"

static void import_matmul(kr_builder *b, kr_onnx_node *node)
{
    kr_value *lhs = kr_onnx_input(node, 0), *rhs = kr_onnx_input(node, 1);
    kr_onnx_set_output(node, 0, kr_numpy_matmul(b, lhs, rhs));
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
    kr_value *y = kr_numpy_matmul(b, lhs, rhs);
    double alpha = kr_onnx_float(node, "alpha", 1), beta = kr_onnx_float(node, "beta", 1);
    if (!kr_is_float(y->dtype) && (alpha != floor(alpha) || beta != floor(beta)))
        y = kr_widen(b, y);
    y = kr_scale(b, y, alpha);
    if (c && beta != 0)
        y = kr_binary_onto(b, KR_OP_ADD, y, kr_scale(b, kr_cast(b, c, y->dtype), beta));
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

static void import_einsum(kr_builder *b, kr_onnx_node *node)
{
    int count = (int)kr_max64(kr_onnx_input_count(node), 1);
    kr_values operands = {count, KR_NEW(b->arena, kr_value *, count)};
    for (int i = 0; i < count; i++)
        operands.items[i] = kr_onnx_input(node, i);
    kr_onnx_set_output(node, 0, kr_einsum(b, kr_onnx_string(node, "equation", ""), operands));
}

static void import_det(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_composite(b, node, (kr_composite_attrs){.kind = KR_COMPOSITE_DET},
                      kr_onnx_roles(node, 1, 1));
}

const kr_onnx_op kr_onnx_products_ops[] = {
    {"Det", import_det},
    {"Einsum", import_einsum, .limits = "more than 256 operands"},
    {"Gemm", import_gemm},
    {"MatMul", import_matmul},
    {0},
};
