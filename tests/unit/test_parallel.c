/* Tasks on all cores, and programs that they share. */
#include <unistd.h>

#include "base/parallel.h"
#include "base/slabs.h"
#include "base/team.h"
#include "eval/program.h"
#include "support.h"

enum { TASKS = 40, SIDE = 48 };

typedef struct job {
    fixture *f;
    int first_failing, failing_collection;
    int collected;
    const kr_program *program;
    const kr_constant *inputs[TASKS][2], *expected[TASKS];
} job;

static void *square(void *argument, kr_arena *arena, int index)
{
    const job *j = argument;
    if (index % 8 == 1)
        usleep(2000); /* so that later tasks finish first */
    if (index >= j->first_failing)
        kr_fail(arena->ctx, KR_UNSUPPORTED, "task %d failed", index);
    kr_notify(arena->ctx, "task %d ran", index);
    return KR_COPY(arena, int, &(int){index * index}, 1);
}

static void collect_square(void *argument, void *result, int index)
{
    job *j = argument;
    if (index == j->failing_collection)
        kr_fail(j->f->ctx, KR_INVALID_MODEL, "collection %d failed", index);
    assert_int_equal(index, j->collected++);
    assert_int_equal(*(int *)result, index * index);
}

static void results_and_notices_come_in_order(fixture *f)
{
    for (int count = 0; count <= TASKS; count += count < 3 ? 1 : TASKS - 3) {
        job j = {f, TASKS, TASKS};
        kr_perform_tasks(f->ctx, (kr_tasks){count, square, collect_square, &j});
        assert_int_equal(j.collected, count);
    }
    const kr_notice *notice = f->ctx->notices;
    for (int i = 0; i < TASKS; i++, notice = notice->next)
        assert_string_equal(notice->text, kr_format(f->arena, "task %d ran", i));
}

static void the_first_failure_is_reported(fixture *f)
{
    job *j = KR_NEW(f->arena, job, 1);
    kr_tasks tasks = {TASKS, square, collect_square, j};
    *j = (job){f, 9, TASKS};
    ASSERT_FAILS(f, KR_UNSUPPORTED, "task 9 failed", kr_perform_tasks(f->ctx, tasks));
    assert_int_equal(j->collected, 9);
    *j = (job){f, 9, 8};
    ASSERT_FAILS(f, KR_INVALID_MODEL, "collection 8 failed", kr_perform_tasks(f->ctx, tasks));
}

static void *run_sample(void *argument, kr_arena *arena, int index)
{
    const job *j = argument;
    return (void *)kr_program_run(arena, j->program, j->inputs[index], NULL)[0];
}

static void compare_sample(void *argument, void *result, int index)
{
    const job *j = argument;
    assert_true(kr_constant_equal(j->f->ctx, result, j->expected[index]));
}

static void threads_share_a_program(fixture *f)
{
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "n"), SIDE));
    kr_value *y = kr_parameter(f->b, KR_F32, KR_SHAPE(kr_dim_declare(f->dims, "m"), 1));
    kr_value *weights = kr_constant_value(f->b, random_constant(f, KR_F32, KR_SHAPE(SIDE, SIDE)));
    x = kr_matmul(f->b, x, weights);
    f->b->origin = kr_origin_new(f->module, "sum", "Add");
    kr_return(f->b, KR_VALUES(kr_merge_axes(f->b, kr_add(f->b, x, y), 0, 2)));

    job *j = KR_NEW(f->arena, job, 1);
    *j = (job){f, .program = kr_program_new(f->module)};
    for (int i = 0; i < TASKS; i++) {
        j->inputs[i][0] = random_constant(f, KR_F32, KR_SHAPE(8 * i + 2, SIDE));
        j->inputs[i][1] = random_constant(f, KR_F32, KR_SHAPE(8 * i + 2, 1));
        j->expected[i] = run_sample(j, f->arena, i);
    }
    kr_tasks tasks = {TASKS, run_sample, compare_sample, j};
    kr_perform_tasks(f->ctx, tasks);

    for (int i = 1; i < TASKS; i++)
        j->inputs[i][1] = j->inputs[0][i % 2];
    const char *next = f->ctx->arena.next;
    const kr_block *newest = f->ctx->blocks;
    ASSERT_FAILS(f, KR_INVALID_MODEL, "node \"sum\" (Add): the shapes [10,48] and [2,1]",
                 kr_perform_tasks(f->ctx, tasks));
    assert_ptr_equal(f->ctx->arena.next, next);
    assert_ptr_equal(f->ctx->blocks, newest);
}

typedef struct sightings {
    int count;
    float firsts[8];
} sightings;

static const kr_constant *see(void *argument, const kr_value *value, kr_shape shape,
                              const void *elements)
{
    sightings *seen = argument;
    assert_true(kr_shape_equal(shape, value->shape));
    seen->firsts[seen->count++] = *(const float *)elements;
    return NULL;
}

static void an_observer_follows_an_edited_program(fixture *f)
{
    kr_value *x = kr_parameter(f->b, KR_F32, KR_SHAPE(2)), *y = kr_offset(f->b, x, 1);
    kr_return(f->b, KR_VALUES(y));
    kr_program *program = kr_program_new(f->module);
    const kr_constant *input = constant_from(f, KR_F32, KR_SHAPE(2), REALS(3, 4));
    sightings seen = {0};
    kr_program_run(f->arena, program, &input, &(kr_observer){see, &seen});

    kr_node_set_input(f->module, f->module->main->result, 0, kr_scale(f->b, y, 2));
    kr_program_free(program);
    program = kr_program_new(f->module);
    assert_elements(f, kr_program_run(f->arena, program, &input, &(kr_observer){see, &seen})[0],
                    KR_SHAPE(2), REALS(8, 10));
    assert_memory_equal(&seen, (&(sightings){5, {3, 4, 3, 4, 8}}), sizeof seen);
    kr_program_free(program);
}

typedef struct tally {
    kr_context *ctx;
    int64_t failing;
    int visits[TASKS];
} tally;

static void visit(kr_context *ctx, void *argument, int64_t first, int64_t end)
{
    tally *t = argument;
    usleep(200); /* so that the helpers get some */
    for (int64_t i = first; i < end; i++) {
        if (i == t->failing)
            kr_fail(ctx, KR_UNSUPPORTED, "item %d failed", (int)i);
        t->visits[i]++;
    }
}

static void visit_all(void *argument)
{
    kr_share_work(((tally *)argument)->ctx, TASKS, 3, visit, argument);
}

static void a_team_does_each_item_once_and_passes_on_a_failure(fixture *f)
{
    f->ctx->shares_work = true;
    for (int failing = 0; failing < TASKS; failing += 3) {
        assert_false(kr_try(f->ctx, visit_all, &(tally){f->ctx, failing}));
        assert_string_equal(f->ctx->error.cause, kr_format(f->arena, "item %d failed", failing));
        tally t = {f->ctx, -1};
        assert_true(kr_try(f->ctx, visit_all, &t));
        for (int i = 0; i < TASKS; i++)
            assert_int_equal(t.visits[i], 1);
        if (failing % 2)
            kr_dismiss_team(f->ctx);
    }
    kr_dismiss_team(f->ctx);
}

static void blocks_of_a_slab_never_overlap(fixture *f)
{
    (void)f;
    kr_slab *slabs = NULL;
    char *blocks[TASKS] = {0};
    size_t sizes[TASKS], taken = 0;
    for (uint64_t turn = 0; turn < 2000; turn++) {
        uint64_t draw = kr_hash_int(1, kr_hash_int(0, turn)) >> 16, slot = draw % TASKS;
        assert_true(!blocks[slot] || kr_slabs_give_back(slabs, blocks[slot]));
        sizes[slot] = draw / TASKS % (6 << 20);
        char *block = blocks[slot] = kr_slabs_take(&slabs, sizes[slot]);
        taken += block != NULL;
        for (uint64_t i = 0; i < TASKS && block; i++)
            assert_true(i == slot || !blocks[i] || blocks[i] >= block + sizes[slot] ||
                        block >= blocks[i] + sizes[i]);
        kr_slabs_trim(&slabs);
    }
    assert_in_range(taken, 1000, 1999);
    assert_false(kr_slabs_give_back(slabs, sizes));
    for (int i = 0; i < TASKS; i++)
        kr_slabs_give_back(slabs, blocks[i]);
    kr_slabs_trim(&slabs);
    assert_null(slabs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(results_and_notices_come_in_order),
        UNIT_TEST(the_first_failure_is_reported),
        UNIT_TEST(threads_share_a_program),
        UNIT_TEST(an_observer_follows_an_edited_program),
        UNIT_TEST(a_team_does_each_item_once_and_passes_on_a_failure),
        UNIT_TEST(blocks_of_a_slab_never_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
