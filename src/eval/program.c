/* Preparing a module to run: the order of its nodes, and the elements of its constants. */
#include "eval/eval.h"
#include "eval/machine.h"
#include "ir/schedule.h"

typedef struct computed {
    const kr_constant *constant;
    const void *elements;
} computed;

static bool is_of(const void *item, const void *constant)
{
    return ((const computed *)item)->constant == constant;
}

static const void *elements_of(kr_program *p, const kr_constant *c)
{
    if (kr_aligned_bytes(c))
        return c->bytes;
    uint64_t hash = kr_hash_int(0, (uintptr_t)c);
    const computed *known = kr_table_find(&p->computed, hash, is_of, c);
    if (known)
        return known->elements;
    void *elements = kr_arena_reserve(&p->store, kr_constant_size(c), 1);
    kr_constant_read(p->module->ctx, c, elements);
    computed *entry = KR_NEW(&p->store, computed, 1);
    *entry = (computed){c, elements};
    kr_table_insert(&p->store, &p->computed, hash, entry);
    return elements;
}

/* A region may run many times, so its constants are always computed ahead. */
static void prepare(kr_program *p)
{
    kr_arena_clear(&p->plan);
    p->order = kr_schedule_decomposed(&p->plan, p->module);
    p->schedules = KR_NEW(&p->plan, kr_nodes, p->module->node_count);
    p->use_counts = KR_NEW(&p->plan, int, p->module->value_count);
    p->elements = KR_NEW(&p->plan, const void *, p->module->value_count);
    for (int n = 0; n < p->order.count; n++) {
        kr_node *node = p->order.items[n];
        KR_PUSH(&p->plan, p->schedules[node->graph->result->id], node);
        for (int i = 0; i < node->input_count; i++)
            p->use_counts[node->inputs[i]->id]++;
        if (node->op == KR_OP_CONSTANT && (p->runs_often || node->graph->owner))
            p->elements[node->outputs->id] = elements_of(p, node->attrs.constant);
    }
}

static kr_program *new_program(kr_module *module, bool runs_often)
{
    kr_program *p = kr_heap_alloc(module->ctx, sizeof *p);
    *p = (kr_program){module, runs_often, .plan = {module->ctx}, .store = {module->ctx}};
    prepare(p);
    return p;
}

kr_program *kr_program_new(kr_module *module)
{
    return new_program(module, true);
}

void kr_program_update(kr_program *program)
{
    prepare(program);
}

void kr_program_free(kr_program *program)
{
    kr_arena_clear(&program->plan);
    kr_arena_clear(&program->store);
    kr_heap_free(program->module->ctx, program);
}

const kr_constant **kr_run_once(kr_arena *arena, kr_module *module,
                                const kr_constant *const *inputs, const kr_observer *observer)
{
    kr_program *program = new_program(module, false);
    const kr_constant **outputs = kr_program_run(arena, program, inputs, observer);
    kr_program_free(program);
    return outputs;
}

const kr_constant **kr_evaluate(kr_arena *arena, kr_module *module,
                                const kr_constant *const *inputs)
{
    return kr_run_once(arena, module, inputs, NULL);
}
