/* Made-up data. What an input may hold is found by following it to its uses. */
#include <math.h>

#include "check/cases.h"
#include "ir/promise.h"

enum { SEARCH_BUDGET = 4096, MAX_DEPTH = 24, MAX_COUNT = 4, MAX_NUMBER = 9, MAX_SCALES = 16 };

typedef struct usage {
    kr_dim_values *sizes;
    int budget;
    int64_t table_size; /* of the least axis that it indexes */
    bool is_size, is_mask;
} usage;

static void follow(usage *u, const kr_value *value, int depth);

static void note_table(usage *u, const kr_value *table, int first, int end)
{
    for (int axis = first; axis < end; axis++)
        u->table_size = kr_min64(u->table_size, kr_dim_evaluate(u->sizes, kr_size(table, axis)));
}

static void follow_into(usage *u, const kr_graph *region, int operand, int depth)
{
    int index = region ? operand - (region->owner->op == KR_OP_IF) : -1;
    if (index >= 0)
        follow(u, region->parameters.items[index], depth);
}

static bool keeps_scale(kr_op op, int operand)
{
    return (kr_op_is(op, KR_MOVES_DATA) && kr_is_data_operand(op, operand)) || op == KR_OP_CAST ||
           op == KR_OP_ADD || op == KR_OP_SUB || op == KR_OP_MIN || op == KR_OP_MAX;
}

static void note_use(usage *u, const kr_node *user, int operand, int depth)
{
    kr_op op = user->op;
    if (op == KR_OP_GATHER && operand == 1)
        note_table(u, user->inputs[0], user->attrs.axis, user->attrs.axis + 1);
    else if ((op == KR_OP_GATHER_ND || op == KR_OP_SCATTER_ND) && operand == 1)
        note_table(u, user->inputs[0], 0, (int)kr_size(user->inputs[1], -1));
    else if (op == KR_OP_BIND)
        u->is_size |= user->attrs.bind.axis < 0;
    else if (op == KR_OP_CAST && !kr_dtype_in(user->attrs.dtype, KR_INTEGERS))
        u->is_mask = true;
    else if (keeps_scale(op, operand))
        follow(u, user->outputs, depth);
    follow_into(u, kr_decomposition_of(user), operand, depth);
    for (int r = 0; r < 2; r++)
        follow_into(u, user->regions[r], operand, depth);
}

static void follow(usage *u, const kr_value *value, int depth)
{
    KR_FOR_USES (use, value)
        if (--u->budget >= 0 && depth < MAX_DEPTH)
            note_use(u, use->user, kr_use_index(use), depth + 1);
}

static usage usage_of(const kr_value *input, kr_dim_values *sizes)
{
    usage u = {sizes, SEARCH_BUDGET, INT64_MAX};
    follow(&u, input, 0);
    return u;
}

bool kr_is_index(const kr_value *input, kr_dim_values *sizes)
{
    if (!kr_dtype_in(input->dtype, KR_INTEGERS))
        return false;
    usage u = usage_of(input, sizes);
    return u.is_size || u.table_size < INT64_MAX;
}

/* Of a bool or an integer. */
static kr_range range_for(const kr_value *input, kr_dim_values *sizes, kr_style style)
{
    if (style >= KR_ONES)
        return (kr_range){style == KR_ONES, style == KR_ONES};
    if (input->dtype == KR_BOOL)
        return (kr_range){0, 1};
    usage u = usage_of(input, sizes);
    int64_t lowest = style <= KR_WIDE ? (int64_t)fmax(kr_dtype_lowest(input->dtype), INT8_MIN) : 1;
    int64_t highest = (int64_t)fmin(kr_dtype_highest(input->dtype), INT32_MAX);
    if (style == KR_NEGATIVE_INDICES && (u.table_size < INT64_MAX || u.is_size)) {
        int64_t reach = u.table_size < INT64_MAX ? u.table_size : MAX_COUNT;
        return (kr_range){kr_max64(lowest, -reach), kr_min64(highest, reach - 1)};
    }
    if (u.table_size < INT64_MAX) /* half of it leaves room for an offset */
        return (kr_range){0, kr_min64(highest, (u.table_size - 1) / (style == KR_WIDE ? 1 : 2))};
    if (u.is_size)
        return (kr_range){1, MAX_COUNT};
    if (kr_dtype_size(input->dtype) == 1) /* pixels, or codes */
        return (kr_range){lowest, highest};
    return u.is_mask ? (kr_range){0, 1} : (kr_range){kr_max64(lowest, -MAX_NUMBER), MAX_NUMBER};
}

/* Whether a size is computed from the value, as from the scales of a resize. The nearest uses are
 * searched first, since the same scales go on into much index arithmetic. */
static bool decides_size(kr_arena *arena, const kr_value *input)
{
    KR_LIST(const kr_value *) found = {0};
    KR_PUSH(arena, found, input);
    for (int i = 0; i < found.count && i < SEARCH_BUDGET; i++) {
        KR_FOR_USES (use, found.items[i]) {
            const kr_node *user = use->user;
            if (user->op == KR_OP_BIND && user->attrs.bind.axis < 0)
                return true;
            if (kr_op_is(user->op, KR_ELEMENTWISE) || kr_op_is(user->op, KR_MOVES_DATA))
                KR_PUSH(arena, found, user->outputs);
        }
    }
    return false;
}

/* In (0, 1). */
static double uniform(uint64_t seed, int64_t place)
{
    return ((double)(kr_hash_int(kr_hash_int(seed, (uint64_t)place), seed) >> 40) + 0.5) * 0x1p-24;
}

/* A sum of three is near enough to normal. */
static double real_at(uint64_t seed, int64_t place, kr_style style)
{
    double x = uniform(seed, place);
    if (style <= KR_WIDE)
        return 2 * (x + uniform(seed + 1, place) + uniform(seed + 2, place)) - 3;
    return style == KR_POSITIVE ? x : style == KR_ONES ? 1 + x : 100 * x;
}

/* What lies outside the promised bounds is folded back into them. */
static double within(kr_bounds bounds, double x, bool is_real)
{
    double span = bounds.high - bounds.low + !is_real;
    if (x >= bounds.low && x <= bounds.high)
        return x;
    return span > 0 ? bounds.low + fmod(fabs(x), span) : bounds.low;
}

const kr_constant *kr_seeded_input(kr_arena *arena, const kr_module *module, const kr_value *input,
                                   kr_dim_values *sizes, kr_style style, int draw)
{
    kr_shape shape = input->shape;
    int64_t count = 1, size = kr_dtype_size(input->dtype);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = kr_max64(0, kr_dim_evaluate(sizes, shape.dims[axis]));
        count = kr_checked_mul(arena->ctx, count, shape.dims[axis]);
    }
    bool is_real = kr_is_float(input->dtype);
    kr_range range = is_real ? (kr_range){0} : range_for(input, sizes, style);
    uint64_t seed = kr_hash_int(style, (uint64_t)draw);
    if (is_real && count <= MAX_SCALES && decides_size(arena, input))
        style = KR_ONES;
    kr_bounds promised = kr_promised_bounds(module, input, (kr_bounds){-INFINITY, INFINITY});
    char *bytes = kr_arena_reserve(arena, count, (size_t)size);
    for (int64_t i = 0; i < count; i++) {
        double x = is_real ? real_at(seed, i, style)
                           : (double)range.low +
                                 floor(uniform(seed, i) * (double)(range.high - range.low + 1));
        /* A mask must let some of each row through, and a lone flag is tried both ways. */
        if (range.low == 0 && range.high == 1 &&
            (count == 1 || i % shape.dims[shape.rank - 1] == 0))
            x = count > 1 || style == KR_WIDE;
        x = within(promised, x, is_real);
        kr_store_reals(bytes + i * size, input->dtype, &x, 1);
    }
    return kr_constant_view(arena, input->dtype, shape, bytes, NULL);
}
