/* The layout solver and its parts, against brute force. */
#include "ir/schedule.h"
#include "passes/layout/factors.h"
#include "passes/layout/min_cut.h"
#include "passes/pass.h"
#include "support.h"
#include "targets/litert/litert.h"

enum { TRIALS = 200, CHOICES = 8, CHARGES = 14, OPS = 11 };

typedef struct charge {
    unsigned members;
    bool answer;
    int64_t cost;
} charge;

static int64_t total_for(const charge *charges, unsigned answers)
{
    int64_t total = 0;
    for (int i = 0; i < CHARGES; i++)
        if ((charges[i].answer ? answers : ~answers) & charges[i].members)
            total += charges[i].cost;
    return total;
}

static void the_cut_is_the_least_total(fixture *f)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        kr_cut *cut = kr_cut_new(f->arena, CHOICES);
        charge charges[CHARGES];
        for (int i = 0; i < CHARGES; i++) {
            int members[3], count = (int)random_between(f, 1, 3);
            charges[i] = (charge){0, random_between(f, 0, 1)};
            charges[i].cost = random_between(f, 1, 50);
            for (int j = 0; j < count; j++) {
                members[j] = (int)random_between(f, 0, CHOICES - 1);
                charges[i].members |= 1U << members[j];
            }
            kr_cut_charge_any(cut, members, count, charges[i].answer, charges[i].cost);
        }
        int64_t least = INT64_MAX;
        for (unsigned answers = 0; answers < 1U << CHOICES; answers++)
            least = kr_min64(least, total_for(charges, answers));

        bool answers[CHOICES];
        assert_int_equal(kr_cut_solve(cut, answers), least);
        unsigned chosen = 0;
        for (int i = 0; i < CHOICES; i++)
            chosen |= (unsigned)answers[i] << i;
        assert_int_equal(total_for(charges, chosen), least);
    }
}

/* A chain of ops, each of which may also read an earlier one. Op 0 is the input. */
typedef struct network {
    enum { FREE, FIRST, LAST } layout[OPS];
    int other[OPS];
    int64_t elements[OPS];
} network;

static network build_network(fixture *f)
{
    kr_builder *b = f->b;
    network net = {{FIRST}};
    kr_value *values[OPS] = {kr_parameter(b, KR_F32, KR_SHAPE(2, 3, 4, 5))};
    for (int i = 1; i < OPS; i++) {
        kr_value *x = values[i - 1];
        kr_window window = kr_unit_window();
        window.stride[0] = kr_size(x, 2) > 3 ? 2 : 1;
        net.layout[i] = random_between(f, 0, 4) < 3 ? FREE : random_between(f, 0, 3) ? LAST : FIRST;
        net.other[i] = net.layout[i] == FREE ? (int)random_between(f, 0, i - 1) : i - 1;
        window.channels_last = net.layout[i] == LAST;
        if (net.layout[i] == FREE)
            values[i] = kr_concat(b, KR_VALUES(x, values[net.other[i]]), 2);
        else if (net.layout[i] == FIRST)
            values[i] = kr_pool(b, KR_OP_MAX_POOL, x, window);
        else
            values[i] =
                kr_move_axis(b, kr_pool(b, KR_OP_MAX_POOL, kr_move_axis(b, x, 1, 3), window), 3, 1);
    }
    for (int i = 0; i < OPS; i++)
        net.elements[i] = kr_static_count(values[i]->shape);
    kr_return(b, KR_VALUES(values[OPS - 1]));
    return net;
}

static int64_t least_moved(const network *net)
{
    int64_t least = INT64_MAX;
    for (unsigned last = 0; last < 1U << OPS; last++) {
        unsigned moved = last & 1U << (OPS - 1); /* the output is channels-first */
        bool allowed = true;
        for (int i = 0; i < OPS; i++) {
            unsigned is_last = last >> i & 1;
            allowed &= net->layout[i] != (is_last ? FIRST : LAST);
            for (int source = 0; source < i; source++)
                if ((source == i - 1 || source == net->other[i]) && (last >> source & 1) != is_last)
                    moved |= 1U << source;
        }
        int64_t total = 0;
        for (int i = 0; i < OPS; i++)
            total += moved >> i & 1 ? net->elements[i] : 0;
        least = allowed ? kr_min64(least, total) : least;
    }
    return least;
}

static void two_layouts_are_solved_exactly(fixture *f)
{
    for (int trial = 0; trial < TRIALS; trial++) {
        start_module(f);
        network net = build_network(f);
        kr_compilation c = {f->module, &kr_target_litert, {.verify = true}};
        kr_run_passes(&c, (kr_passes){(const kr_pass *[]){&kr_pass_assign_layout}, 1});

        int64_t moved = 0;
        kr_nodes order = kr_schedule_module(f->arena, f->module);
        for (int i = 0; i < order.count; i++)
            if (order.items[i]->op == KR_OP_TRANSPOSE)
                moved += kr_static_count(order.items[i]->outputs->shape);
        assert_int_equal(moved, least_moved(&net));
    }
}

static kr_shape random_factoring(fixture *f, int64_t count)
{
    kr_shape shape = {0};
    while (count > 1 && shape.rank < 5) {
        int64_t size = random_between(f, 1, 6);
        if (count % size == 0) {
            shape.dims[shape.rank++] = size;
            count /= size;
        }
    }
    shape.dims[shape.rank++] = count;
    return shape;
}

static const int64_t *numbered_then_transposed(fixture *f, kr_shape shape, kr_perm perm)
{
    kr_value *numbers = kr_reshape(f->b, kr_iota(f->b, kr_static_count(shape)), shape);
    return kr_constant_ints(f->arena, kr_constant_of(kr_transpose(f->b, numbers, perm)));
}

static void a_layout_through_a_reshape_keeps_the_elements_in_place(fixture *f)
{
    enum { COUNT = 72 };
    int passed = 0;
    for (int trial = 0; trial < 10 * TRIALS; trial++) {
        kr_shape from = random_factoring(f, COUNT), to = random_factoring(f, COUNT);
        int axis = (int)random_between(f, 0, from.rank - 1);
        kr_perm layout = kr_perm_move(from.rank, axis, (int)random_between(f, 0, from.rank - 1)),
                result;
        if (!kr_layout_through_reshape(f->dims, from, to, layout, &result))
            continue;
        const int64_t *expected = numbered_then_transposed(f, from, layout);
        assert_memory_equal(numbered_then_transposed(f, to, result), expected,
                            COUNT * sizeof(int64_t));
        passed += !kr_perm_keeps_order(layout, from);
    }
    assert_true(passed > TRIALS / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(the_cut_is_the_least_total),
        UNIT_TEST(two_layouts_are_solved_exactly),
        UNIT_TEST(a_layout_through_a_reshape_keeps_the_elements_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
