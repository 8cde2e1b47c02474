/* Complex numbers, as pairs along a last axis. */
#include "formulas/shapes.h"
#include "import/pytorch/ops/shared.h"

kr_complex kr_split_parts(kr_builder *b, kr_value *pairs)
{
    kr_value *real = kr_pick(b, pairs, kr_rank(pairs) - 1, 0);
    return (kr_complex){real, kr_pick(b, pairs, kr_rank(pairs) - 1, 1)};
}

kr_complex kr_aten_complex(kr_aten_node *node, kr_aten_arg argument, kr_dtype dtype)
{
    kr_value *x = kr_cast(node->b, kr_aten_value(node, argument), dtype);
    return kr_aten_is_complex(node, argument)
               ? kr_split_parts(node->b, x)
               : (kr_complex){x, kr_full(node->b, dtype, x->shape, 0)};
}

kr_value *kr_join_parts(kr_builder *b, kr_complex z)
{
    kr_shape shape = kr_shape_broadcast(b->dims, z.real->shape, z.imaginary->shape);
    z.real = kr_broadcast(b, z.real, shape);
    z.imaginary = kr_broadcast(b, z.imaginary, shape);
    return kr_stack(b, KR_VALUES(z.real, z.imaginary), shape.rank);
}

kr_value *kr_aten_multiply(kr_aten_node *node, kr_aten_arg x, kr_aten_arg y, kr_product *product,
                           const void *argument)
{
    kr_builder *b = node->b;
    kr_complex p = kr_aten_complex(node, x, kr_aten_dtype(node));
    kr_complex q = kr_aten_complex(node, y, kr_aten_dtype(node));
    bool has_first = kr_aten_is_complex(node, x), has_second = kr_aten_is_complex(node, y);
    kr_complex z = {product(b, p.real, q.real, argument)};
    if (!has_first && !has_second)
        return z.real;
    z.imaginary = has_first ? product(b, p.imaginary, q.real, argument)
                            : product(b, p.real, q.imaginary, argument);
    if (has_first && has_second) {
        z.real = kr_sub(b, z.real, product(b, p.imaginary, q.imaginary, argument));
        z.imaginary = kr_add(b, z.imaginary, product(b, p.real, q.imaginary, argument));
    }
    return kr_join_parts(b, z);
}

/* (x * y) op (u * v) */
static kr_value *two_products(kr_builder *b, kr_op op, kr_values factors)
{
    kr_value *first = kr_mul(b, factors.items[0], factors.items[1]);
    return kr_binary(b, op, first, kr_mul(b, factors.items[2], factors.items[3]));
}

static kr_value *squared_magnitude(kr_builder *b, kr_complex z)
{
    return two_products(b, KR_OP_ADD, KR_VALUES(z.real, z.real, z.imaginary, z.imaginary));
}

kr_value *kr_aten_divide_complex(kr_aten_node *node)
{
    kr_builder *b = node->b;
    kr_complex p = kr_aten_complex(node, kr_aten_at(node, 0), kr_aten_dtype(node));
    kr_complex q = kr_aten_complex(node, kr_aten_at(node, 1), kr_aten_dtype(node)), z = p;
    kr_value *divisor = q.real;
    if (kr_aten_is_complex(node, kr_aten_at(node, 1))) {
        divisor = squared_magnitude(b, q);
        z.real = two_products(b, KR_OP_ADD, KR_VALUES(p.real, q.real, p.imaginary, q.imaginary));
        z.imaginary =
            two_products(b, KR_OP_SUB, KR_VALUES(p.imaginary, q.real, p.real, q.imaginary));
    }
    z.real = kr_div(b, z.real, divisor);
    z.imaginary = kr_div(b, z.imaginary, divisor);
    return kr_join_parts(b, z);
}

kr_value *kr_complex_magnitude(kr_builder *b, kr_complex z)
{
    z.real = kr_widen(b, z.real);
    z.imaginary = kr_widen(b, z.imaginary);
    return kr_unary(b, KR_OP_SQRT, squared_magnitude(b, z));
}

kr_value *kr_from_polar(kr_builder *b, kr_value *magnitude, kr_value *angle)
{
    kr_value *real = kr_mul(b, magnitude, kr_unary(b, KR_OP_COS, angle));
    return kr_join_parts(b,
                         (kr_complex){real, kr_mul(b, magnitude, kr_unary(b, KR_OP_SIN, angle))});
}

enum { CARTESIAN, POLAR };

static void import_complex(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0), *y = kr_aten_operand(node, 1);
    kr_aten_set(node, node->variant == POLAR ? kr_from_polar(b, x, y)
                                             : kr_join_parts(b, (kr_complex){x, y}));
}

static void import_pairs(kr_builder *b, kr_aten_node *node)
{
    (void)b;
    node->placement.kind = KR_IN_ORDER;
    kr_aten_set(node, kr_aten_input(node, 0));
}

static void import_part(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    bool is_complex = kr_aten_is_complex(node, kr_aten_at(node, 0));
    kr_aten_set(node, is_complex ? kr_pick(b, x, kr_rank(x) - 1, node->variant) : x);
}

static void import_conjugate(kr_builder *b, kr_aten_node *node)
{
    if (node->call->write)
        kr_fail(b->ctx, KR_UNSUPPORTED, "the model writes through it\ncall .clone() on it first");
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_set(node, node->part == 1 ? kr_unary(b, KR_OP_NEG, x) : x);
}

static void import_angle(kr_builder *b, kr_aten_node *node)
{
    kr_complex z = kr_aten_complex(node, kr_aten_at(node, 0), kr_aten_dtype(node));
    kr_aten_set(node, kr_binary(b, KR_OP_ATAN2, z.imaginary, z.real));
}

const kr_aten_op kr_aten_complex_ops[] = {
    {"angle", import_angle, .traits = KR_ATEN_COMPLEX_AWARE},
    {"complex", import_complex, CARTESIAN, KR_ATEN_COMPLEX_AWARE},
    {"conj _conj", import_conjugate, .traits = KR_ATEN_VIEW | KR_ATEN_LINEAR},
    {"conj_physical _conj_physical", import_conjugate, .traits = KR_ATEN_LINEAR},
    {"imag", import_part, 1, KR_ATEN_VIEW | KR_ATEN_COMPLEX_AWARE},
    {"polar", import_complex, POLAR, KR_ATEN_COMPLEX_AWARE},
    {"real", import_part, 0, KR_ATEN_VIEW | KR_ATEN_COMPLEX_AWARE},
    {"view_as_complex view_as_real", import_pairs, .traits = KR_ATEN_VIEW | KR_ATEN_COMPLEX_AWARE},
    {0},
};
