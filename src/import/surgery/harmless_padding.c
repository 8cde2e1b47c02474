/* Rows of padding need not be trimmed off if every later node works row by row: the real rows then
 * come out the same, and still first. The graph is static as a result. */
#include "import/surgery/surgery.h"
#include "ir/schedule.h"
#include "ir/substitution.h"
#include "passes/batch/vectorize.h"
#include "passes/simplify/match.h"

typedef struct survey {
    kr_dims *dims;
    kr_dim count;
    bool is_read; /* by the attributes that were last searched */
} survey;

static bool mentions_count(const survey *s, kr_dim dim)
{
    const kr_expr *expr = kr_is_static(dim) ? NULL : kr_dim_expr(s->dims, dim);
    for (int i = 0; expr && i < expr->symbol_count; i++)
        if (expr->symbols[i] == s->count)
            return true;
    return false;
}

/* Whether a size can only grow with the count, as those of x and of x[:100] do. */
static bool follows_count(const survey *s, kr_dim size)
{
    if (size == s->count || !mentions_count(s, size))
        return true;
    const kr_expr *expr = kr_dim_expr(s->dims, size);
    return expr->kind == KR_EXPR_MIN && follows_count(s, expr->operands[0]) &&
           follows_count(s, expr->operands[1]);
}

static kr_dim note_reading(void *argument, kr_dim dim)
{
    survey *s = argument;
    s->is_read |= mentions_count(s, dim);
    return dim;
}

/* Whether the attributes have the count anywhere but in the shape of the result. */
static bool reads_count(survey *s, const kr_node *node)
{
    if (node->op == KR_OP_RESHAPE || node->op == KR_OP_BROADCAST || node->op == KR_OP_IOTA)
        return false;
    kr_attrs attrs = node->attrs;
    if (node->op == KR_OP_SLICE)
        attrs.slice.size = KR_SCALAR;
    s->is_read = false;
    kr_attrs_map_dims(NULL, kr_ops[node->op].family->fields, &attrs, note_reading, s);
    return s->is_read;
}

/* The operand's axis whose row i alone gives row i along this axis of the result; or -1. */
static int source_axis(kr_dims *dims, const kr_node *node, int operand, int axis)
{
    if (node->op == KR_OP_SLICE)
        return node->attrs.slice.start.dims[axis] == 0 && node->attrs.slice.step.dims[axis] == 1
                   ? axis
                   : -1;
    if (node->op == KR_OP_RESHAPE || node->op == KR_OP_TRANSPOSE)
        return kr_whole_axis_in_operand(dims, node, 0, axis);
    if (node->op == KR_OP_GATHER_ND)
        return operand == 1 && axis < kr_rank(node->inputs[1]) - 1 ? axis : -1;
    if (node->op == KR_OP_GATHER) {
        int first = node->attrs.axis, end = first + kr_rank(node->inputs[1]);
        if (operand == 1)
            return axis >= first && axis < end ? axis - first : -1;
        return axis < first ? axis : axis >= end ? axis - end + first + 1 : -1;
    }
    const kr_value *x = node->inputs[operand];
    return kr_runs_along(node, operand, axis) && axis < kr_rank(x) &&
                   kr_size(x, axis) == kr_size(node->outputs, axis)
               ? axis
               : -1;
}

static bool passes_axis_on(kr_dims *dims, const kr_node *node, int operand, int axis)
{
    if (node->op == KR_OP_RETURN) /* a branch or a loop may make a size of its own from it */
        return !node->graph->owner || node->graph->owner->op == KR_OP_COMPOSITE;
    if (node->op == KR_OP_COMPOSITE) /* its decomposition decides */
        return true;
    for (int to = 0; node->output_count && !node->regions[0] && to < kr_rank(node->outputs); to++)
        if (source_axis(dims, node, operand, to) == axis)
            return true;
    return false;
}

/* An operand of another size was taken to equal the count, and would not once that is padded. */
static bool has_matching_operands(kr_dims *dims, const kr_node *node, int axis)
{
    if (node->op == KR_OP_RESHAPE)
        return source_axis(dims, node, 0, axis) >= 0;
    for (int i = 0; node->op != KR_OP_SLICE && i < node->input_count; i++)
        if (kr_runs_along(node, i, axis) && kr_size(node->inputs[i], axis) != 1 &&
            source_axis(dims, node, i, axis) < 0)
            return false;
    return true;
}

static bool works_by_rows(survey *s, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        for (int axis = 0; axis < kr_rank(node->inputs[i]); axis++)
            if (mentions_count(s, kr_size(node->inputs[i], axis)) &&
                !passes_axis_on(s->dims, node, i, axis))
                return false;
    for (int i = 0; i < node->output_count; i++) {
        for (int axis = 0; axis < kr_rank(&node->outputs[i]); axis++) {
            kr_dim size = kr_size(&node->outputs[i], axis);
            if (mentions_count(s, size) &&
                !(follows_count(s, size) && has_matching_operands(s->dims, node, axis)))
                return false;
        }
    }
    return !reads_count(s, node);
}

void kr_keep_harmless_padding(kr_module *module)
{
    kr_arena scratch = {module->ctx};
    kr_substitution untrimmed = {module->dims, &scratch};
    kr_nodes order = kr_schedule_decomposed(&scratch, module);
    for (int t = 0; t < module->trimmings.count; t++) {
        kr_trimming trimming = module->trimmings.items[t];
        survey s = {module->dims, trimming.count};
        int passed = 0;
        while (passed < order.count && works_by_rows(&s, order.items[passed]))
            passed++;
        if (passed == order.count)
            kr_substitute_dim(&untrimmed, trimming.count, trimming.rows);
    }
    kr_substitute_in_graph(&untrimmed, module, module->main);
    kr_arena_clear(&scratch);
}
