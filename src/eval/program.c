/* Preparing a module to run: the order of its nodes, and the elements of its constants. */
#include "eval/eval.h"
#include "eval/kernel.h"
#include "eval/machine.h"
#include "ir/schedule.h"

static const void *elements_of(kr_program *p, const kr_constant *c)
{
    if (kr_aligned_bytes(c))
        return c->bytes;
    void *elements = kr_pointer_map_get(&p->computed, c);
    if (!elements) {
        elements = kr_copy_elements(&p->arena, c);
        kr_pointer_map_set(&p->arena, &p->computed, c, elements);
    }
    return elements;
}

static void number_outputs(kr_program *p)
{
    kr_values results = kr_graph_results(p->module->main);
    p->output_numbers = KR_NEW(&p->arena, int, p->module->value_count);
    for (int i = 0; i < results.count; i++) {
        const kr_value *y = results.items[i];
        while (y->node->op == KR_OP_RESHAPE && !y->node->activation)
            y = y->node->inputs[0];
        p->output_numbers[y->id] = i + 1;
    }
}

/* A region may run many times, so its constants are always computed ahead. */
static kr_program *new_program(kr_module *module, bool runs_often)
{
    kr_program *p = kr_heap_alloc(module->ctx, sizeof *p);
    *p = (kr_program){module, .arena = {module->ctx}};
    kr_nodes order = kr_schedule_decomposed(&p->arena, module);
    p->schedules = KR_NEW(&p->arena, kr_nodes, module->node_count);
    p->use_counts = KR_NEW(&p->arena, int, module->value_count);
    p->elements = KR_NEW(&p->arena, const void *, module->value_count);
    for (int n = 0; n < order.count; n++) {
        kr_node *node = order.items[n];
        KR_PUSH(&p->arena, p->schedules[node->graph->result->id], node);
        for (int i = 0; i < node->input_count; i++)
            p->use_counts[node->inputs[i]->id]++;
        if (node->op == KR_OP_CONSTANT && (runs_often || node->graph->owner))
            p->elements[node->outputs->id] = elements_of(p, node->attrs.constant);
    }
    number_outputs(p);
    return p;
}

kr_program *kr_program_new(kr_module *module)
{
    return new_program(module, true);
}

void kr_program_free(kr_program *program)
{
    kr_arena_clear(&program->arena);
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
