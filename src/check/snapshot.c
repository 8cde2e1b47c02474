#include "check/compare.h"
#include "ir/schedule.h"

/* Past this many bytes a snapshot leaves tensors out, the later ones first. */
enum { BUDGET = 1 << 30 };

typedef struct kr_kept_tensor {
    const kr_value *holder;
    KR_LIST(const kr_constant *) runs; /* in a loop, one for each trip; in the source's layout */
} tensor;

/* By label index: the last value that has it. Labels spread backwards, so that is the original. */
static const kr_value **find_holders(kr_arena *arena, kr_module *module)
{
    const kr_value **holders = KR_NEW(arena, const kr_value *, module->label_count);
    kr_nodes order = kr_schedule_module(arena, module);
    for (int n = 0; n < order.count; n++)
        for (int i = 0; i < order.items[n]->output_count; i++)
            KR_FOR_LABELS (label, &order.items[n]->outputs[i])
                holders[label->index] = &order.items[n]->outputs[i];
    return holders;
}

static const kr_constant *keep(void *argument, const kr_value *value, kr_shape shape,
                               const void *elements)
{
    kr_snapshot *s = argument;
    const kr_constant *copy = NULL;
    KR_FOR_LABELS (label, value) {
        tensor *t = &s->tensors[label->index];
        if (t->holder != value || s->size > BUDGET)
            continue;
        if (!copy) {
            size_t size = (size_t)kr_dtype_size(value->dtype);
            const void *bytes = kr_arena_copy(s->arena, elements, kr_static_count(shape), size);
            copy = kr_constant_view(s->arena, value->dtype, shape, bytes, NULL);
            s->size += kr_static_count(shape) * (int64_t)size + (int64_t)sizeof *copy;
        }
        KR_PUSH(s->arena, t->runs,
                kr_constant_permute(s->arena, copy, kr_perm_invert(label->perm)));
    }
    return NULL;
}

kr_snapshot *kr_take_snapshot(kr_arena *arena, kr_module *module, const kr_constant *const *inputs,
                              kr_module *other)
{
    kr_snapshot *s = KR_NEW(arena, kr_snapshot, 1);
    *s = (kr_snapshot){arena, inputs, .tensors = KR_NEW(arena, tensor, module->label_count)};
    const kr_value **holders = find_holders(arena, module);
    const kr_value **wanted = other ? find_holders(arena, other) : holders;
    for (int i = 0; i < module->label_count; i++)
        s->tensors[i].holder = wanted[i] ? holders[i] : NULL;
    s->outputs = kr_try_as_source(arena, module, inputs, (kr_observer){keep, s});
    if (!s->outputs)
        kr_rethrow(arena->ctx);
    return s;
}

typedef struct comparer {
    const kr_snapshot *snapshot;
    kr_difference *differences;
    bool isolates;
    const kr_value **compared; /* by label index: the holder that counts */
    int *run_counts;           /* by value id */
    kr_arena scratch;
} comparer;

static bool is_random(const kr_value *value)
{
    return value->node->op == KR_OP_RANDOM_UNIFORM || value->node->op == KR_OP_RANDOM_NORMAL;
}

/* Returns what the value should have been, or NULL if that is not known. */
static const kr_constant *compare(comparer *c, const kr_value *value, const kr_label *label,
                                  const kr_constant *found, int run)
{
    const tensor *t = &c->snapshot->tensors[label->index];
    if (run >= t->runs.count)
        return NULL;
    const kr_constant *expected = kr_constant_permute(&c->scratch, t->runs.items[run], label->perm);
    if (kr_shape_is_empty(expected->shape) && !kr_shape_is_static(value->shape))
        return NULL;                /* it may have been filled: see passes/empty_tensors.h */
    if (!c->compared[label->index]) /* when isolating: the first, since the rest are then right */
        c->compared[label->index] = value;
    if (c->compared[label->index] == value && !is_random(t->holder)) {
        kr_difference *d = &c->differences[label->index];
        d->name = label->name;
        d->origin = label->origin;
        kr_add_difference(d, kr_constant_dense(&c->scratch, expected), found);
    }
    return kr_shape_equal(expected->shape, found->shape) ? expected : NULL;
}

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    comparer *c = argument;
    if (!value->label)
        return NULL;
    kr_arena_clear(&c->scratch);
    const kr_constant *found = kr_constant_view(&c->scratch, value->dtype, shape, elements, NULL);
    const kr_constant *right = NULL;
    const kr_label *first = kr_first_label(value);
    KR_FOR_LABELS (label, value) {
        const kr_constant *expected = compare(c, value, label, found, c->run_counts[value->id]);
        right = label == first ? expected : right;
    }
    c->run_counts[value->id]++;
    return c->isolates && right ? kr_constant_cast(&c->scratch, right, value->dtype) : NULL;
}

/* The evaluator does not show constants to an observer. */
static void compare_constants(comparer *c, kr_module *module)
{
    kr_arena *arena = c->snapshot->arena;
    kr_nodes order = kr_schedule_module(arena, module);
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = order.items[n];
        if (node->op == KR_OP_CONSTANT && node->outputs->label)
            see(c, node->outputs, node->outputs->shape,
                kr_constant_dense(arena, node->attrs.constant)->bytes);
    }
}

const kr_constant **kr_compare_with_snapshot(const kr_snapshot *snapshot, kr_module *module,
                                             kr_difference *differences, bool isolates)
{
    kr_arena *arena = snapshot->arena;
    comparer c = {snapshot,
                  differences,
                  isolates,
                  isolates ? KR_NEW(arena, const kr_value *, module->label_count)
                           : find_holders(arena, module),
                  KR_NEW(arena, int, module->value_count),
                  {arena->ctx}};
    compare_constants(&c, module);
    const kr_constant **outputs =
        kr_try_as_source(arena, module, snapshot->inputs, (kr_observer){see, &c});
    kr_arena_clear(&c.scratch);
    return outputs;
}
