/* Running a program: control flow and the lifetimes of tensors. */
#include "eval/machine.h"

#include <string.h>

#include "base/slabs.h"
#include "base/team.h"
#include "base/vector.h"
#include "eval/tape.h"
#include "ir/build.h"
#include "ir/print.h"

/* Each use that is yet to run holds a reference, so a tensor goes with its last use. */
typedef struct shared {
    kr_array tensor;
    int references;
    int producer;                /* see kr_tape_entry */
    const kr_constant *streamed; /* in place of the elements; see kr_call */
    size_t capacity;
    char *storage; /* after this header */
} shared;

typedef struct machine {
    kr_context *ctx;
    const kr_program *program;
    const kr_observer *observer;
    const kr_constant *const *inputs;
    shared **outputs;
    kr_arena arena;   /* for the run */
    kr_arena scratch; /* for one node */
    kr_dims dims;     /* the module's, but failing and allocating in this run's context */
    kr_dim_values *symbols;
    shared **slots; /* by value id */
    kr_arena *output_arena;
    void **places; /* for the outputs, once they have one */
    const kr_node *current;
    uint64_t draws;
    kr_arena *tape_arena; /* if the run is recorded: it holds the tape, and every tensor */
    kr_tape tape;
} machine;

/* With one reference. Unless the tensor borrows its bytes, it gets new ones. */
static shared *share(machine *m, kr_array tensor)
{
    size_t size = tensor.bytes ? 0 : (size_t)kr_array_size(&tensor);
    size_t whole = sizeof(shared) + KR_CACHE_LINE + size;
    shared *s =
        m->tape_arena ? kr_arena_reserve(m->tape_arena, 1, whole) : kr_heap_alloc(m->ctx, whole);
    *s = (shared){tensor, .references = 1, .producer = -1, .capacity = size,
                  .storage = kr_line_start(s + 1)};
    if (!tensor.bytes)
        s->tensor.bytes = s->storage;
    return s;
}

/* Computes the elements if they are not given. */
static shared *share_constant(machine *m, const kr_constant *c, const void *elements)
{
    shared *s = share(m, (kr_array){c->dtype, c->shape, (void *)elements});
    if (!elements)
        kr_constant_read(m->ctx, c, s->storage);
    return s;
}

static shared *retain(shared *s)
{
    s->references++;
    return s;
}

static void release(machine *m, shared *s)
{
    if (--s->references == 0 && !m->tape_arena)
        kr_heap_free(m->ctx, s);
}

/* Turns the caller's reference into one for each use of the value. */
static void define(machine *m, const kr_value *value, shared *s)
{
    const kr_constant *other = NULL;
    if (m->observer && m->observer->see && value->node->op != KR_OP_CONSTANT)
        other = m->observer->see(m->observer->argument, value, s->tensor.shape, s->tensor.bytes);
    if (other) {
        release(m, s);
        s = share_constant(m, other, NULL);
    }
    m->slots[value->id] = s;
    s->references += m->program->use_counts[value->id];
    release(m, s);
}

static shared *operand(const machine *m, const kr_node *node, int index)
{
    return m->slots[node->inputs[index]->id];
}

/* Returns the entry's index. */
static int record(machine *m, const kr_node *node, kr_call call)
{
    kr_arena *arena = m->tape_arena;
    kr_array *inputs = KR_NEW(arena, kr_array, node->input_count);
    int *producers = KR_NEW(arena, int, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = operand(m, node, i)->tensor;
        producers[i] = operand(m, node, i)->producer;
    }
    call.inputs = inputs;
    call.outputs = KR_COPY(arena, kr_array, call.outputs, call.output_count);
    call.attrs = KR_COPY(arena, kr_attrs, call.attrs, 1);
    KR_PUSH(arena, m->tape, (kr_tape_entry){node, call, producers});
    return m->tape.count - 1;
}

static void *place_output(machine *m, int output, const kr_array *y)
{
    const kr_observer *o = m->observer;
    if (!m->places[output])
        m->places[output] = o && o->place ? o->place(o->argument, output, kr_array_size(y))
                                          : kr_arena_reserve(m->output_arena, kr_array_size(y), 1);
    return m->places[output];
}

static void compute(machine *m, const kr_node *node, const kr_call *call)
{
    shared *outputs[KR_MAX_OUTPUTS] = {0};
    int count = call->output_count;
    for (int i = 0; i < count; i++) {
        int output = m->program->output_numbers[node->outputs[i].id] - 1;
        if (output >= 0 && m->output_arena && !m->places[output])
            call->outputs[i].bytes = place_output(m, output, &call->outputs[i]);
        outputs[i] = share(m, call->outputs[i]);
        call->outputs[i] = outputs[i]->tensor;
    }
    kr_run_call(call, node);
    if (m->tape_arena && outputs[0])
        outputs[0]->producer = record(m, node, *call);
    for (int i = 0; i < count; i++)
        define(m, &node->outputs[i], outputs[i]);
}

/* A reference to the same elements, which may grow to `size` bytes where they are. */
static shared *with_room(machine *m, shared *x, size_t size)
{
    size_t offset = (uintptr_t)x->tensor.bytes - (uintptr_t)x->storage;
    if (offset < x->capacity && size <= x->capacity - offset)
        return retain(x);
    shared *larger = share(m, (kr_array){KR_U8, KR_SHAPE(2 * (int64_t)size)});
    larger->tensor = (kr_array){x->tensor.dtype, x->tensor.shape, larger->storage};
    kr_deliver_output(&larger->tensor, &x->tensor);
    return larger;
}

/* Gives the result the memory of the first operand, at that one's last use, if that spares a copy.
 * So a loop that appends rows to a stack, and perhaps drops the first, takes linear time. */
static bool reuse_operand(machine *m, const kr_node *node, const kr_call *call)
{
    shared *x = call->input_count ? operand(m, node, 0) : NULL;
    if (!x || x->references > 1 || node->activation || m->tape_arena)
        return false;
    const kr_array *y = call->outputs;
    bool is_by_rows = y->shape.rank > 0 && x->tensor.shape.rank > 0 &&
                      kr_shape_equal(kr_shape_with(x->tensor.shape, 0, y->shape.dims[0]), y->shape);
    if (node->op == KR_OP_SLICE && is_by_rows && call->attrs->slice.step.dims[0] == 1 &&
        2 * kr_array_size(y) > kr_array_size(&x->tensor)) {
        int64_t row = kr_array_count(y) / y->shape.dims[0];
        x->tensor.bytes = kr_array_at(&x->tensor, call->attrs->slice.start.dims[0] * row);
    } else if (node->op == KR_OP_CONCAT && node->input_count == 2 && call->attrs->axis == 0 &&
               node->graph->owner) {
        x = with_room(m, x, (size_t)kr_array_size(y));
        kr_array tail = {y->dtype, call->inputs[1].shape,
                         kr_array_at(&x->tensor, kr_array_count(&x->tensor))};
        kr_deliver_output(&tail, &call->inputs[1]);
        x->tensor.shape = y->shape;
        define(m, node->outputs, x);
        return true;
    } else if (node->op != KR_OP_RESHAPE) {
        return false;
    }
    x->tensor.shape = y->shape;
    define(m, node->outputs, retain(x));
    return true;
}

static void run_kernel(machine *m, const kr_node *node)
{
    kr_array *inputs = KR_NEW(&m->scratch, kr_array, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = operand(m, node, i)->tensor;
    kr_call call = kr_prepare_call(&m->scratch, node, inputs, m->symbols);
    if (node->input_count > 1)
        call.streamed_weights = operand(m, node, node->op != KR_OP_GATHER)->streamed;
    call.releases_weights = m->observer && m->observer->releases_weights;
    call.serial = m->draws;
    m->draws += node->op == KR_OP_RANDOM_UNIFORM || node->op == KR_OP_RANDOM_NORMAL;
    if (!reuse_operand(m, node, &call))
        compute(m, node, &call);
    kr_arena_clear(&m->scratch);
}

static bool reads_in_parts(const kr_node *user, const kr_value *constant)
{
    if (user->op == KR_OP_GATHER)
        return user->attrs.axis == 0 && kr_rank(constant) == 2 && user->inputs[1] != constant;
    return constant->dtype == KR_F32 &&
           kr_multiplies_rows(user->op, &user->attrs, constant->shape) &&
           user->inputs[0] != constant && user->inputs[1] == constant;
}

static bool may_stream(const kr_value *constant)
{
    const kr_constant *c = constant->node->attrs.constant;
    bool may = c->kind != KR_CONSTANT_RESHAPED && !kr_shape_is_empty(c->shape);
    KR_FOR_USES (use, constant)
        may &= reads_in_parts(use->user, constant);
    return may;
}

static void run_constant(machine *m, const kr_node *node)
{
    const kr_constant *c = node->attrs.constant;
    const void *ready = m->program->elements[node->outputs->id];
    const void *bytes = ready ? ready : kr_constant_bytes(c);
    bool streams = !ready && may_stream(node->outputs);
    shared *s = share_constant(m, c, bytes ? bytes : streams ? "" : NULL);
    s->streamed = streams ? c : NULL;
    define(m, node->outputs, s);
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
static void run_region(machine *m, const kr_node *owner, const kr_graph *graph,
                       shared *const *carried, shared **results)
{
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
    run_region(m, loop, loop->regions[KR_CONDITION], carried, &verdict);
    bool again = scalar_of(verdict) != 0;
    release(m, verdict);
    return again;
}

static void run_control(machine *m, const kr_node *node)
{
    shared **values =
        (shared **)kr_heap_alloc(m->ctx, (size_t)node->output_count * sizeof(shared *));
    if (node->op == KR_OP_COMPOSITE) {
        run_region(m, node, kr_decomposition_of(node), values, values);
    } else if (node->op == KR_OP_IF) {
        int taken = scalar_of(operand(m, node, 0)) ? KR_THEN : KR_ELSE;
        run_region(m, node, node->regions[taken], values, values);
    } else {
        for (int i = 0; i < node->output_count; i++)
            values[i] = retain(operand(m, node, i));
        while (continues(m, node, values))
            run_region(m, node, node->regions[KR_BODY], values, values);
    }
    for (int i = 0; i < node->output_count; i++)
        define(m, &node->outputs[i], values[i]);
    kr_heap_free(m->ctx, (void *)values);
}

static void run_graph(machine *m, const kr_graph *graph, shared **results)
{
    kr_nodes order = m->program->schedules[graph->result->id];
    for (int n = 0; n < order.count; n++) {
        const kr_node *node = m->current = order.items[n];
        kr_poll_cancellation(m->ctx);
        switch (node->op) {
        case KR_OP_PARAMETER: break;
        case KR_OP_CONSTANT: run_constant(m, node); break;
        case KR_OP_BIND: run_bind(m, node); break;
        case KR_OP_COMPOSITE:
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

static void run_main(void *argument)
{
    machine *m = argument;
    const kr_module *module = m->program->module;
    kr_match_inputs(&m->arena, module, &m->dims, m->inputs, m->symbols);
    for (int i = 0; i < module->main->parameters.count; i++)
        define(m, module->main->parameters.items[i],
               share_constant(m, m->inputs[i], kr_aligned_bytes(m->inputs[i])));
    run_graph(m, module->main, m->outputs);
}

static void run(machine *m)
{
    kr_context *ctx = m->ctx;
    const kr_module *module = m->program->module;
    m->arena = m->scratch = (kr_arena){ctx};
    m->dims = *module->dims;
    m->dims.ctx = ctx;
    m->outputs = KR_NEW(&m->arena, shared *, module->main->result->input_count);
    m->places = KR_NEW(&m->arena, void *, module->main->result->input_count);
    m->slots = KR_NEW(&m->arena, shared *, module->value_count);
    m->symbols = kr_dim_values_new(&m->arena, &m->dims);

    /* Running costs what the model costs. */
    bool was_limited = ctx->limits_memory;
    ctx->limits_memory = false;
    ctx->uses_slabs = !m->tape_arena;
    ctx->shares_work = !ctx->is_task;
    bool succeeded = kr_try(ctx, run_main, m);
    kr_dismiss_team(ctx);
    ctx->uses_slabs = ctx->shares_work = false;
    ctx->limits_memory = was_limited;
    if (!succeeded) {
        if (m->current)
            kr_blame(&m->dims, &ctx->error, m->current->origin, m->current->reason);
        kr_rethrow(ctx);
    }
}

const kr_constant **kr_program_run(kr_arena *arena, const kr_program *program,
                                   const kr_constant *const *inputs, const kr_observer *observer)
{
    machine m = {arena->ctx, program, observer, inputs, .output_arena = arena};
    run(&m);
    int count = program->module->main->result->input_count;
    const kr_constant **outputs = KR_NEW(arena, const kr_constant *, count);
    for (int i = 0; i < count; i++) {
        const kr_array *y = &m.outputs[i]->tensor;
        void *bytes = place_output(&m, i, y);
        if (bytes != y->bytes)
            memcpy(bytes, y->bytes, (size_t)kr_array_size(y));
        outputs[i] = kr_constant_view(arena, y->dtype, y->shape, bytes, NULL);
        release(&m, m.outputs[i]);
    }
    kr_arena_clear(&m.arena);
    if (!m.ctx->keeps_slabs)
        kr_slabs_trim(&m.ctx->slabs);
    return outputs;
}

kr_tape kr_record_run(kr_arena *arena, const kr_program *program, const kr_constant *const *inputs)
{
    machine m = {arena->ctx, program, NULL, inputs, .tape_arena = arena};
    run(&m);
    const kr_node *results = program->module->main->result;
    record(&m, results,
           (kr_call){m.ctx, .op = results->op, .attrs = &results->attrs,
                     .input_count = results->input_count});
    kr_arena_clear(&m.arena);
    return m.tape;
}
