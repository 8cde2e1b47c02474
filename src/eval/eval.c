/* Running a whole module: the order of nodes, control flow and the lifetimes of tensors. */
#include "eval/eval.h"

#include <stdalign.h>

#include "eval/interface.h"
#include "eval/kernel.h"
#include "ir/build.h"
#include "ir/print.h"
#include "ir/schedule.h"

/* Each use that is yet to run holds a reference, so a tensor goes with its last use. */
typedef struct shared {
    kr_tensor tensor;
    int references;
    alignas(max_align_t) char storage[];
} shared;

typedef struct machine {
    kr_module *module;
    const kr_constant *const *inputs;
    shared **outputs;
    kr_arena arena;   /* for the run */
    kr_arena scratch; /* for one node */
    kr_dim_values *symbols;
    kr_nodes order;      /* of all graphs together */
    kr_nodes *schedules; /* by the id of a graph's return node */
    int *use_counts;     /* by value id, among the nodes that run */
    shared **slots;      /* by value id */
    const kr_node *current;
    uint64_t calls;
} machine;

/* With one reference. Unless the tensor borrows its bytes, it gets new ones. */
static shared *share(const machine *m, kr_tensor tensor)
{
    size_t size = tensor.bytes ? 0 : (size_t)kr_tensor_size(&tensor);
    shared *s = kr_heap_alloc(m->module->ctx, sizeof *s + size);
    s->tensor = tensor;
    s->references = 1;
    if (!tensor.bytes)
        s->tensor.bytes = s->storage;
    return s;
}

static shared *share_constant(const machine *m, const kr_constant *c, bool may_borrow)
{
    void *bytes = may_borrow ? (void *)kr_constant_bytes(c) : NULL;
    shared *s = share(m, (kr_tensor){c->dtype, c->shape, bytes});
    if (!bytes)
        kr_constant_read(m->module->ctx, c, s->storage);
    return s;
}

static shared *retain(shared *s)
{
    s->references++;
    return s;
}

static void release(const machine *m, shared *s)
{
    if (--s->references == 0)
        kr_heap_free(m->module->ctx, s);
}

/* Turns the caller's reference into one for each use of the value. */
static void define(const machine *m, const kr_value *value, shared *s)
{
    m->slots[value->id] = s;
    s->references += m->use_counts[value->id];
    release(m, s);
}

static shared *operand(const machine *m, const kr_node *node, int index)
{
    return m->slots[node->inputs[index]->id];
}

static void run_kernel(machine *m, const kr_node *node)
{
    kr_tensor *inputs = KR_NEW(&m->scratch, kr_tensor, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = operand(m, node, i)->tensor;
    kr_call call = kr_prepare_call(&m->scratch, node, inputs, m->symbols);
    call.serial = m->calls++;
    shared *outputs[KR_MAX_OUTPUTS] = {0};
    int count = call.output_count;
    for (int i = 0; i < count; i++) {
        outputs[i] = share(m, call.outputs[i]);
        call.outputs[i] = outputs[i]->tensor;
    }
    kr_run_call(&call, node->activation);
    for (int i = 0; i < count; i++)
        define(m, &node->outputs[i], outputs[i]);
    kr_arena_clear(&m->scratch);
}

/* A region may run many times, so its constants are computed and aligned once, and kept. */
static void run_constant(machine *m, const kr_node *node)
{
    const kr_constant *c = node->attrs.constant;
    shared **kept = &m->slots[node->outputs->id];
    if (node->graph->owner && !*kept)
        *kept = share_constant(m, c, false);
    define(m, node->outputs, node->graph->owner ? retain(*kept) : share_constant(m, c, true));
}

static int64_t scalar_of(const shared *s)
{
    int64_t scalar;
    kr_load_ints(&scalar, s->tensor.dtype, s->tensor.bytes, 1, 1);
    return scalar;
}

static void run_bind(const machine *m, const kr_node *node)
{
    const shared *x = operand(m, node, 0);
    int axis = node->attrs.bind.axis;
    kr_dim_values_set(m->symbols, node->attrs.bind.symbol,
                      axis < 0 ? scalar_of(x) : x->tensor.shape.dims[axis]);
}

/* Its parameters are already defined. The caller gets a reference to each result. */
static void run_graph(machine *m, const kr_graph *graph, shared **results);

/* Runs a region on its owner's operands, with `carried`, whose references it takes over, in place
 * of the leading ones. */
static void run_region(machine *m, const kr_node *owner, int region, shared *const *carried,
                       shared **results)
{
    const kr_graph *graph = owner->regions[region];
    int count = graph->parameters.count, first = owner->input_count - count;
    for (int i = 0; i < count; i++)
        define(m, graph->parameters.items[i],
               i < owner->attrs.control.carried ? carried[i]
                                                : retain(operand(m, owner, first + i)));
    run_graph(m, graph, results);
}

static bool continues(machine *m, const kr_node *loop, shared *const *carried)
{
    for (int i = 0; i < loop->output_count; i++)
        retain(carried[i]);
    shared *verdict = NULL;
    run_region(m, loop, KR_CONDITION, carried, &verdict);
    bool again = scalar_of(verdict) != 0;
    release(m, verdict);
    return again;
}

static void run_control(machine *m, const kr_node *node)
{
    shared **values =
        (shared **)kr_heap_alloc(m->module->ctx, (size_t)node->output_count * sizeof(shared *));
    if (node->op == KR_OP_IF) {
        run_region(m, node, scalar_of(operand(m, node, 0)) ? KR_THEN : KR_ELSE, values, values);
    } else {
        for (int i = 0; i < node->output_count; i++)
            values[i] = retain(operand(m, node, i));
        while (continues(m, node, values))
            run_region(m, node, KR_BODY, values, values);
    }
    for (int i = 0; i < node->output_count; i++)
        define(m, &node->outputs[i], values[i]);
    kr_heap_free(m->module->ctx, (void *)values);
}

static void run_graph(machine *m, const kr_graph *graph, shared **results)
{
    kr_nodes order = m->schedules[graph->result->id];
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = m->current = order.items[n];
        switch (node->op) {
        case KR_OP_PARAMETER: break;
        case KR_OP_CONSTANT: run_constant(m, node); break;
        case KR_OP_BIND: run_bind(m, node); break;
        case KR_OP_IF:
        case KR_OP_WHILE: run_control(m, node); break;
        case KR_OP_RETURN:
            for (int i = 0; i < node->input_count; i++)
                results[i] = retain(operand(m, node, i));
            break;
        default: run_kernel(m, node); break;
        }
        for (int i = 0; i < node->input_count; i++)
            release(m, operand(m, node, i));
    }
}

static void plan(machine *m)
{
    m->schedules = KR_NEW(&m->arena, kr_nodes, m->module->node_count);
    m->use_counts = KR_NEW(&m->arena, int, m->module->value_count);
    m->slots = KR_NEW(&m->arena, shared *, m->module->value_count);
    m->order = kr_schedule_module(&m->arena, m->module);
    for (int n = 0; n < m->order.count; n++) {
        kr_node *node = m->order.items[n];
        KR_PUSH(&m->arena, m->schedules[node->graph->result->id], node);
        for (int i = 0; i < node->input_count; i++)
            m->use_counts[node->inputs[i]->id]++;
    }
}

static void run_main(void *argument)
{
    machine *m = argument;
    const kr_graph *graph = m->module->main;
    kr_match_inputs(&m->arena, m->module, m->inputs, m->symbols);
    plan(m);
    for (int i = 0; i < graph->parameters.count; i++)
        define(m, graph->parameters.items[i], share_constant(m, m->inputs[i], true));
    run_graph(m, graph, m->outputs);
}

static void release_kept_constants(const machine *m)
{
    for (int n = 0; n < m->order.count; n++) {
        const kr_node *node = m->order.items[n];
        if (node->op == KR_OP_CONSTANT && node->graph->owner && m->slots[node->outputs->id])
            release(m, m->slots[node->outputs->id]);
    }
}

const kr_constant **kr_evaluate(kr_arena *arena, kr_module *module,
                                const kr_constant *const *inputs)
{
    kr_context *ctx = module->ctx;
    int count = module->main->result->input_count;
    machine m = {module, inputs, .arena = {ctx}, .scratch = {ctx}};
    m.outputs = KR_NEW(&m.arena, shared *, count);
    m.symbols = kr_dim_values_new(&m.arena, module->dims);
    if (!kr_try(ctx, run_main, &m)) {
        if (m.current)
            kr_blame(module->dims, &ctx->error, m.current->origin, m.current->reason);
        kr_rethrow(ctx);
    }

    const kr_constant **outputs = KR_NEW(arena, const kr_constant *, count);
    for (int i = 0; i < count; i++) {
        const kr_tensor *y = &m.outputs[i]->tensor;
        const char *bytes = KR_COPY(arena, char, y->bytes, kr_tensor_size(y));
        outputs[i] = kr_constant_view(arena, y->dtype, y->shape, bytes, NULL);
        release(&m, m.outputs[i]);
    }
    release_kept_constants(&m);
    kr_arena_clear(&m.arena);
    return outputs;
}
