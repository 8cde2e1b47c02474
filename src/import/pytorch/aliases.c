/* Following writes through views.
 *
 * `y[:2] = 0` is exported as a slice of y and a fill of that slice, after which nodes go on reading
 * the name y. Here the fill gives a new tensor, a further node writes that into a new y, and any
 * other view of y is taken again when it is next read. What nothing reads is never imported. */
#include "import/pytorch/node.h"

enum { MAX_VIEW_DEPTH = 1000 };

struct kr_variable {
    int slot;
    int writes; /* to the memory; of a view, those that its slot has seen */

    /* For a view; one that owns its memory is its own `owner`. */
    kr_variable *parent, *owner;
    int node, output, depth;
    bool is_doubtful; /* it may be a copy instead */
};

kr_variable *kr_variable_new(kr_arena *arena, int slot)
{
    kr_variable *variable = KR_COPY(arena, kr_variable, &(kr_variable){slot}, 1);
    return variable->owner = variable;
}

bool kr_was_written(const kr_variable *variable)
{
    return variable->owner->writes > 0;
}

/* ---- Which results are views ---- */

/* Whether a reshape can keep the memory: no new axis may span two runs of evenly spaced axes. */
static bool can_view(const kr_strides *from, const kr_strides *to)
{
    double run = 1, taken = 1;
    int next = to->rank - 1;
    for (int axis = from->rank - 1, inner = -1; axis >= 0; axis--) {
        if (from->sizes[axis] <= 1)
            continue;
        if (inner >= 0 && (double)from->strides[axis] !=
                              (double)from->strides[inner] * (double)from->sizes[inner]) {
            while (next >= 0 && taken < run)
                taken *= (double)to->sizes[next--];
            if (taken != run)
                return false;
        }
        run *= (double)from->sizes[axis];
        inner = axis;
    }
    return true;
}

static bool has_same_strides(const kr_strides *from, const kr_strides *to)
{
    for (int axis = 0; axis < from->rank && axis < to->rank; axis++)
        if (from->sizes[axis] > 1 && from->strides[axis] != to->strides[axis])
            return false;
    return true;
}

static bool asks_for_copy(const kr_aten_call *call)
{
    const kr_aten_argument *copy = kr_call_argument(call, "copy");
    return copy && copy->kind == KR_ATEN_BOOL && copy->integer;
}

typedef enum sharing { COPY, VIEW, EITHER } sharing;

static sharing sharing_of(kr_context *ctx, const kr_flow_graph *graph, const kr_flow_node *node,
                          int output)
{
    const kr_aten_call *call = node->definition;
    unsigned traits = call->op ? call->op->traits : 0;
    if (traits & KR_ATEN_VIEW)
        return VIEW;
    if (!(traits & (KR_ATEN_RESHAPE | KR_ATEN_CONVERSION)))
        return COPY;
    int operand = node->reads.items[0], result = node->writes.items[output];
    const kr_torch_type *before = kr_type_in(graph, operand), *after = kr_type_in(graph, result);
    if (graph->tensors.items[operand].spec.dtype != graph->tensors.items[result].spec.dtype ||
        before->is_complex != after->is_complex || asks_for_copy(call))
        return COPY;
    kr_strides from = kr_example_strides(ctx, before->meta),
               to = kr_example_strides(ctx, after->meta);
    if (!from.is_known || !to.is_known || after->has_false_shape)
        return EITHER;
    return (traits & KR_ATEN_RESHAPE ? can_view : has_same_strides)(&from, &to) ? VIEW : COPY;
}

kr_variable *kr_result_variable(kr_arena *arena, const kr_flow_graph *graph, int output,
                                kr_variable *operand)
{
    const kr_flow_node *node = &graph->nodes.items[graph->nodes.count - 1];
    kr_variable *result = kr_variable_new(arena, node->writes.items[output]);
    sharing kind = operand ? sharing_of(arena->ctx, graph, node, output) : COPY;
    if (kind != COPY)
        *result = (kr_variable){result->slot,       operand->owner->writes, operand,
                                operand->owner,     graph->nodes.count - 1, output,
                                operand->depth + 1, kind == EITHER};
    return result;
}

/* ---- Reading and writing ---- */

static void refuse_doubtful(kr_builder *b, kr_aten_node *node)
{
    (void)node;
    kr_fail(b->ctx, KR_UNSUPPORTED,
            "this tensor or its source is written to, and whether they share memory depends on "
            "data\ncall .clone() on it, or export with .run_decompositions()");
}

/* A copy of the node that made a view, for the present contents of its parent. */
static kr_flow_node replay(kr_arena *arena, kr_flow_graph *graph, const kr_variable *view)
{
    static const kr_aten_op doubtful = {"", refuse_doubtful};
    if (view->depth > MAX_VIEW_DEPTH)
        kr_fail(arena->ctx, KR_UNSUPPORTED, "the model writes through more than %d nested views",
                MAX_VIEW_DEPTH);
    int parent = kr_read_variable(arena, graph, view->parent);
    kr_flow_node node = graph->nodes.items[view->node];
    node.reads.items = KR_COPY(arena, int, node.reads.items, node.reads.count);
    node.reads.capacity = node.reads.count;
    node.reads.items[0] = parent;
    node.is_auxiliary = true;
    if (view->is_doubtful)
        node.definition = KR_COPY(arena, kr_aten_call, &(kr_aten_call){&doubtful}, 1);
    return node;
}

static int add_version(kr_arena *arena, kr_flow_graph *graph, const kr_variable *variable)
{
    kr_flow_tensor tensor = graph->tensors.items[variable->slot];
    tensor.constant = NULL;
    tensor.spec.name = kr_format(arena, "written_%d", graph->tensors.count);
    return kr_flow_add_tensor(arena, graph, tensor);
}

int kr_read_variable(kr_arena *arena, kr_flow_graph *graph, kr_variable *variable)
{
    if (variable->writes == variable->owner->writes)
        return variable->slot;
    kr_flow_node node = replay(arena, graph, variable);
    node.writes.items = KR_NEW(arena, int, node.writes.count);
    variable->slot = add_version(arena, graph, variable);
    variable->writes = variable->owner->writes;
    for (int i = 0; i < node.writes.count; i++)
        node.writes.items[i] = i == variable->output ? variable->slot : KR_OMITTED;
    KR_PUSH(arena, graph->nodes, node);
    return variable->slot;
}

void kr_write_variable(kr_arena *arena, kr_flow_graph *graph, kr_variable *variable, int slot)
{
    int writes = variable->owner->writes + 1;
    for (; variable->parent; variable = variable->parent) {
        kr_flow_node node = replay(arena, graph, variable);
        kr_aten_call *call = KR_COPY(arena, kr_aten_call, node.definition, 1);
        kr_aten_write write = {variable->output, node.writes.count, variable->slot};
        call->write = KR_COPY(arena, kr_aten_write, &write, 1);
        node.definition = call;
        KR_PUSH(arena, node.reads, slot);
        variable->slot = slot;
        variable->writes = writes;

        slot = add_version(arena, graph, variable->parent);
        node.writes = (kr_slots){KR_COPY(arena, int, &slot, 1), 1, 1};
        KR_PUSH(arena, graph->nodes, node);
    }
    variable->slot = slot;
    variable->writes = writes;
}
