/* Einsum, as diagonals, sums and matrix products of two operands at a time. */
#include <math.h>
#include <string.h>

#include "formulas/products.h"

/* Labels are numbered in the order of an implicit output: the axes of the ellipsis, aligned at the
 * last of them, then capitals, then small letters. */
enum { LETTERS = 26, FIRST_LETTER = KR_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 2 * LETTERS };
enum { MAX_OPERANDS = 256 };

typedef uint64_t label_set;
#define LABEL(label) ((label_set)1 << (label))

/* A tensor with a label for each axis. */
typedef struct term {
    kr_value *value;
    kr_shape labels;
} term;

typedef struct equation {
    int count;
    term *terms;
    kr_shape output;
    kr_dim sizes[LABEL_COUNT];
} equation;

static label_set set_of(kr_shape labels)
{
    label_set set = 0;
    for (int i = 0; i < labels.rank; i++)
        set |= LABEL(labels.dims[i]);
    return set;
}

static kr_axes axes_among(kr_shape labels, label_set set)
{
    kr_axes axes = 0;
    for (int i = 0; i < labels.rank; i++)
        axes |= set & LABEL(labels.dims[i]) ? KR_AXIS(i) : 0;
    return axes;
}

static kr_shape only(kr_shape labels, label_set set)
{
    return kr_shape_without(labels, axes_among(labels, ~set));
}

/* The first axis with this label, or the rank. */
static int axis_of(kr_shape labels, kr_dim label)
{
    int axis = 0;
    while (axis < labels.rank && labels.dims[axis] != label)
        axis++;
    return axis;
}

/* ---- Reading the equation ---- */

static int letter_label(char c)
{
    if (c >= 'A' && c <= 'Z')
        return FIRST_LETTER + c - 'A';
    return c >= 'a' && c <= 'z' ? FIRST_LETTER + LETTERS + c - 'a' : -1;
}

static char *without_spaces(kr_arena *arena, const char *text)
{
    char *copy = KR_NEW(arena, char, (int64_t)strlen(text) + 1);
    for (char *to = copy; *text; text++)
        if (*text != ' ')
            *to++ = *text;
    return copy;
}

/* Reads letters, and at most one ellipsis, whose place among them is stored; else that is -1. */
static kr_shape read_letters(kr_builder *b, const char **text, int *ellipsis)
{
    kr_shape labels = {0};
    for (*ellipsis = -1;; ++*text) {
        if (*ellipsis < 0 && strncmp(*text, "...", 3) == 0) {
            *ellipsis = labels.rank;
            *text += 3;
        }
        if (letter_label(**text) < 0)
            return labels;
        labels = kr_shape_insert(b->ctx, labels, labels.rank, letter_label(**text));
    }
}

static kr_shape read_operand(kr_builder *b, const char **text, int rank)
{
    int ellipsis;
    kr_shape labels = read_letters(b, text, &ellipsis);
    for (int label = FIRST_LETTER - 1; ellipsis >= 0 && labels.rank < rank; label--)
        labels = kr_shape_insert(b->ctx, labels, ellipsis, label);
    KR_REQUIRE(b, labels.rank == rank, "the equation has %d labels for an operand of rank %d",
               labels.rank, rank);
    return labels;
}

static kr_shape read_output(kr_builder *b, const char *text, const int *uses)
{
    int ellipsis = 0;
    kr_shape labels = {0};
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        labels = read_letters(b, &text, &ellipsis);
    } else {
        for (int label = FIRST_LETTER; label < LABEL_COUNT; label++)
            if (uses[label] == 1)
                labels = kr_shape_insert(b->ctx, labels, labels.rank, label);
    }
    KR_REQUIRE(b, !*text, "the equation is malformed, or has more terms than there are operands");
    for (int label = FIRST_LETTER - 1; ellipsis >= 0 && label >= 0 && uses[label]; label--)
        labels = kr_shape_insert(b->ctx, labels, ellipsis, label);
    for (int i = 0; i < labels.rank; i++)
        KR_REQUIRE(b, uses[labels.dims[i]] && axis_of(labels, labels.dims[i]) == i,
                   "a label of the output is repeated, or belongs to no operand");
    return labels;
}

/* Axes with one label broadcast. */
static void note_size(kr_builder *b, kr_dim *size, kr_dim given)
{
    kr_dim known = *size;
    KR_REQUIRE(b, kr_dim_broadcast(b->dims, known, given, size),
               "the equation gives one label to axes of %s and %s", kr_dim_text(b->dims, known),
               kr_dim_text(b->dims, given));
}

static equation read_equation(kr_builder *b, const char *written, kr_values operands)
{
    const char *text = without_spaces(b->arena, written);
    equation e = {operands.count};
    if (e.count > MAX_OPERANDS)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it has more than %d operands", MAX_OPERANDS);
    e.terms = KR_NEW(b->arena, term, e.count);
    int uses[LABEL_COUNT] = {0};
    for (int i = 0; i < e.count; i++) {
        KR_REQUIRE(b, i == 0 || *text == ',',
                   "the equation is malformed, or has fewer terms than there are operands");
        text += i > 0;
        kr_value *x = operands.items[i];
        e.terms[i] = (term){x, read_operand(b, &text, kr_rank(x))};
        for (int axis = 0; axis < kr_rank(x); axis++) {
            kr_dim label = e.terms[i].labels.dims[axis];
            if (uses[label]++)
                note_size(b, &e.sizes[label], kr_size(x, axis));
            else
                e.sizes[label] = kr_size(x, axis);
        }
    }
    e.output = read_output(b, text, uses);
    return e;
}

/* ---- Working it out ---- */

static kr_shape sizes_of(const equation *e, kr_shape labels)
{
    for (int i = 0; i < labels.rank; i++)
        labels.dims[i] = e->sizes[labels.dims[i]];
    return labels;
}

/* Gives each axis its label's size. One that is known to broadcast goes instead. */
static term settle_sizes(kr_builder *b, const equation *e, term t)
{
    kr_axes spread = kr_unit_axes(t.value->shape) & ~kr_unit_axes(sizes_of(e, t.labels));
    kr_shape labels = kr_shape_without(t.labels, spread);
    return (term){kr_broadcast(b, kr_squeeze(b, t.value, spread), sizes_of(e, labels)), labels};
}

static term take_diagonals(kr_builder *b, term t)
{
    for (int axis = 1; axis < t.labels.rank;) {
        int first = axis_of(t.labels, t.labels.dims[axis]);
        if (first == axis) {
            axis++;
            continue;
        }
        kr_dim size = kr_size(t.value, axis);
        kr_value *square =
            kr_merge_axes(b, kr_move_axis(b, t.value, axis, first), first, first + 2);
        kr_value *step = kr_dim_scalar(b, KR_I32, kr_dim_add(b->dims, size, 1));
        t.value = kr_gather(b, square, kr_mul(b, kr_iota(b, size), step), first);
        t.labels = kr_shape_without(t.labels, KR_AXIS(axis));
    }
    return t;
}

static term sum_all_but(kr_builder *b, term t, label_set kept)
{
    kr_axes axes = axes_among(t.labels, ~kept);
    kr_value *sum = kr_reduce_may_saturate(b, KR_OP_REDUCE_SUM, t.value, axes);
    return (term){kr_squeeze(b, sum, axes), only(t.labels, kept)};
}

/* With its axes in the given order, and a unit axis for each label that it lacks. */
static kr_value *arrange(kr_builder *b, term t, kr_shape order)
{
    kr_perm perm = {0};
    kr_shape shape = kr_shape_filled(order.rank, 1);
    for (int i = 0; i < order.rank; i++) {
        int axis = axis_of(t.labels, order.dims[i]);
        if (axis < t.labels.rank) {
            perm.axes[perm.rank++] = axis;
            shape.dims[i] = kr_size(t.value, axis);
        }
    }
    return kr_reshape(b, kr_transpose(b, t.value, perm), shape);
}

static kr_shape join_three(kr_builder *b, kr_shape first, kr_shape second, kr_shape third)
{
    return kr_shape_join(b->ctx, kr_shape_join(b->ctx, first, second), third);
}

static kr_value *as_matrices(kr_builder *b, term t, kr_shape batch, kr_shape rows, kr_shape columns)
{
    kr_value *x = arrange(b, t, join_three(b, batch, rows, columns));
    x = kr_merge_axes(b, x, batch.rank + rows.rank, kr_rank(x));
    return kr_merge_axes(b, x, batch.rank, batch.rank + rows.rank);
}

static term contract(kr_builder *b, const equation *e, term lhs, term rhs, label_set kept)
{
    label_set shared = set_of(lhs.labels) & set_of(rhs.labels);
    lhs = sum_all_but(b, lhs, kept | shared);
    rhs = sum_all_but(b, rhs, kept | shared);
    kr_shape inner = only(lhs.labels, shared & ~kept), columns = only(rhs.labels, ~shared);
    if (inner.rank == 0) {
        kr_shape labels = kr_shape_join(b->ctx, lhs.labels, columns);
        kr_value *x = arrange(b, lhs, labels);
        return (term){kr_mul(b, x, arrange(b, rhs, labels)), labels};
    }
    kr_shape batch = only(lhs.labels, shared & kept), rows = only(lhs.labels, ~shared);
    kr_value *x = as_matrices(b, lhs, batch, rows, inner);
    kr_value *product = kr_matmul(b, x, as_matrices(b, rhs, batch, inner, columns));
    kr_shape labels = join_three(b, batch, rows, columns);
    return (term){kr_reshape(b, product, sizes_of(e, labels)), labels};
}

/* The labels that outlive the product of the first term and this one. */
static label_set still_needed(const equation *e, int partner)
{
    label_set needed = set_of(e->output);
    for (int i = 1; i < e->count; i++)
        needed |= i == partner ? 0 : set_of(e->terms[i].labels);
    return needed;
}

/* The term whose product with the first is smallest. */
static int best_partner(const equation *e)
{
    int best = 1;
    double least = INFINITY;
    for (int i = 1; i < e->count; i++) {
        label_set labels =
            (set_of(e->terms->labels) | set_of(e->terms[i].labels)) & still_needed(e, i);
        double size = 1;
        for (int label = 0; label < LABEL_COUNT; label++)
            if (labels & LABEL(label))
                size *= kr_is_static(e->sizes[label]) ? (double)e->sizes[label] : KR_NOMINAL_SIZE;
        best = size < least ? i : best;
        least = fmin(size, least);
    }
    return best;
}

kr_value *kr_einsum(kr_builder *b, const char *written, kr_values operands)
{
    equation e = read_equation(b, written, operands);
    for (int i = 0; i < e.count; i++)
        e.terms[i] = take_diagonals(b, settle_sizes(b, &e, e.terms[i]));
    while (e.count > 1) {
        int partner = best_partner(&e);
        e.terms[0] = contract(b, &e, e.terms[0], e.terms[partner], still_needed(&e, partner));
        e.terms[partner] = e.terms[--e.count];
    }
    return arrange(b, sum_all_but(b, e.terms[0], set_of(e.output)), e.output);
}
