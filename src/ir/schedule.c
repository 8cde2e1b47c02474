#include "ir/schedule.h"

typedef struct collector {
    kr_arena *arena;
    const kr_dims *dims;
    const kr_node *node;
    kr_symbols symbols;
} collector;

static bool is_inside(const kr_graph *graph, const kr_node *owner)
{
    while (graph && graph->owner && graph->owner != owner)
        graph = graph->owner->graph;
    return graph && graph->owner == owner;
}

static kr_dim collect_symbols(void *argument, kr_dim dim)
{
    collector *c = argument;
    const kr_expr *expr = kr_dim_expr(c->dims, dim);
    for (int i = 0; i < expr->symbol_count; i++) {
        const kr_node *binder = kr_dim_expr(c->dims, expr->symbols[i])->binder;
        if (!binder || !binder->graph)
            kr_fail(c->dims->ctx, KR_INTERNAL_ERROR, "nothing gives the size %s its value",
                    kr_dim_text(c->dims, expr->symbols[i]));
        bool skip = is_inside(binder->graph, c->node);
        for (int j = 0; j < c->symbols.count && !skip; j++)
            skip = c->symbols.items[j] == expr->symbols[i];
        if (!skip)
            KR_PUSH(c->arena, c->symbols, expr->symbols[i]);
    }
    return dim;
}

static void collect(collector *c, const kr_node *node);

/* Dead nodes count too. That is harmless, and saves scheduling a region at each level. */
static void collect_within(collector *c, const kr_graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->graph)
            collect(c, graph->nodes.items[i]);
}

static void collect(collector *c, const kr_node *node)
{
    kr_attrs_map_dims(NULL, kr_ops[node->op].family->fields, (kr_attrs *)&node->attrs,
                      collect_symbols, c);
    for (int r = 0; r < 2 && node->regions[r]; r++)
        collect_within(c, node->regions[r]);
    if (kr_decomposition_of(node))
        collect_within(c, kr_decomposition_of(node));
}

kr_symbols kr_free_symbols(kr_arena *arena, kr_module *module, const kr_node *node)
{
    collector c = {arena, module->dims, node};
    if (module->dims->exprs.count)
        collect(&c, node);
    return c.symbols;
}

typedef struct frame {
    kr_node *node;
    kr_symbols symbols;
    int next; /* operands first, then symbols */
} frame;

typedef struct scheduler {
    kr_arena *arena;
    kr_module *module;
    int entered, finished; /* marks */
    bool enter_regions, enter_decompositions, keep_binders;
    kr_nodes order;
    kr_node *trail[KR_LOOKAHEAD]; /* the last nodes entered */
    unsigned steps;
} scheduler;

static void schedule_graph(scheduler *s, const kr_graph *graph);

static kr_node *next_dependency(const scheduler *s, frame *f)
{
    int index = f->next++;
    if (index < f->node->input_count)
        return f->node->inputs[index]->node;
    index -= f->node->input_count;
    return index < f->symbols.count ? kr_dim_expr(s->module->dims, f->symbols.items[index])->binder
                                    : NULL;
}

static frame enter(scheduler *s, kr_node *node)
{
    /* Following operands waits on memory at each step, unless the last traversal shows the way. */
    if (node->ahead)
        kr_prefetch_node(node->ahead);
    kr_node **behind = &s->trail[s->steps++ % KR_LOOKAHEAD];
    if (*behind)
        (*behind)->ahead = node;
    *behind = node;

    node->visit = s->entered;
    return (frame){node, kr_free_symbols(s->arena, s->module, node)};
}

/* Depth first, on a stack of our own: a graph can be deeper than the thread's. */
static void visit(scheduler *s, kr_node *root)
{
    if (root->visit == s->finished)
        return;
    KR_LIST(frame) stack = {0};
    KR_PUSH(s->arena, stack, enter(s, root));
    while (stack.count) {
        kr_node *node = stack.items[stack.count - 1].node;
        kr_node *next = next_dependency(s, &stack.items[stack.count - 1]);
        if (!next) {
            for (int r = 0; r < 2 && node->regions[r] && s->enter_regions; r++)
                schedule_graph(s, node->regions[r]);
            if (s->enter_decompositions && kr_decomposition_of(node))
                schedule_graph(s, kr_decomposition_of(node));
            node->visit = s->finished;
            KR_PUSH(s->arena, s->order, node);
            stack.count--;
            if (stack.count > KR_LOOKAHEAD)
                kr_prefetch_node(stack.items[stack.count - KR_LOOKAHEAD].node);
        } else if (next->graph == root->graph && next->visit != s->finished) {
            if (next->visit == s->entered)
                kr_fail(s->module->ctx, KR_INTERNAL_ERROR, "the graph has a cycle through %s",
                        kr_ops[next->op].name);
            KR_PUSH(s->arena, stack, enter(s, next));
        }
    }
}

static void schedule_graph(scheduler *s, const kr_graph *graph)
{
    for (int i = 0; i < graph->parameters.count; i++)
        visit(s, graph->parameters.items[i]->node);
    for (int i = 0; i < graph->binders.count && s->keep_binders; i++)
        visit(s, graph->binders.items[i]);
    visit(s, graph->result);
}

static kr_nodes run(scheduler s, const kr_graph *graph)
{
    s.entered = ++s.module->visit;
    s.finished = ++s.module->visit;
    schedule_graph(&s, graph);
    return s.order;
}

kr_nodes kr_schedule(kr_arena *arena, kr_module *module, const kr_graph *graph)
{
    return run((scheduler){arena, module}, graph);
}

kr_nodes kr_schedule_module(kr_arena *arena, kr_module *module)
{
    return run((scheduler){arena, module, .enter_regions = true}, module->main);
}

kr_nodes kr_schedule_decomposed(kr_arena *arena, kr_module *module)
{
    return run((scheduler){arena, module, .enter_regions = true, .enter_decompositions = true},
               module->main);
}

static void remove_unvisited(kr_module *module, kr_graph *graph)
{
    int kept = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        kr_node *node = graph->nodes.items[i];
        kr_prefetch_at(graph->nodes, i + KR_LOOKAHEAD);
        for (int r = 0; r < 2 && node->regions[r]; r++)
            remove_unvisited(module, node->regions[r]);
        if (node->visit == module->visit)
            graph->nodes.items[kept++] = node;
        else if (node->graph)
            kr_node_remove(module, node);
    }
    graph->nodes.count = kept;
}

kr_nodes kr_schedule_with_binders(kr_arena *arena, kr_module *module)
{
    return run((scheduler){arena, module, .enter_regions = true, .keep_binders = true},
               module->main);
}

kr_nodes kr_sweep(kr_arena *arena, kr_module *module)
{
    kr_nodes order = kr_schedule_with_binders(arena, module);
    remove_unvisited(module, module->main);
    return order;
}

kr_nodes kr_trim(kr_arena *arena, kr_module *module, kr_graph *graph)
{
    kr_nodes order = kr_schedule(arena, module, graph);
    int kept = 0;
    for (int i = 0; i < graph->binders.count; i++) {
        kr_node *binder = graph->binders.items[i];
        if (binder->attrs.bind.axis >= 0 && binder->inputs[0]->node->visit == module->visit)
            binder->visit = module->visit;
        if (binder->visit == module->visit)
            graph->binders.items[kept++] = binder;
        else
            kr_dim_expr(module->dims, binder->attrs.bind.symbol)->binder = NULL;
    }
    graph->binders.count = kept;
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->graph && graph->nodes.items[i]->visit != module->visit)
            kr_node_remove(module, graph->nodes.items[i]);
    return order;
}

bool kr_any_node(const kr_graph *graph, bool (*test)(const kr_node *node, const void *argument),
                 const void *argument)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const kr_node *node = graph->nodes.items[i];
        if (node->graph && test(node, argument))
            return true;
        for (int r = 0; r < 2 && node->graph && node->regions[r]; r++)
            if (kr_any_node(node->regions[r], test, argument))
                return true;
    }
    return false;
}

static bool is_op(const kr_node *node, const void *op)
{
    return node->op == *(const kr_op *)op;
}

bool kr_has_op(const kr_graph *graph, kr_op op)
{
    return kr_any_node(graph, is_op, &op);
}
