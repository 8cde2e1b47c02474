/* States each graph's layout problem, and rebuilds the graph as solved. */
#include "ir/schedule.h"
#include "ir/unique.h"
#include "passes/layout/problem.h"

#define MAX_BUFFER_SIZE ((int64_t)1 << 32) /* keeps the sum of all costs in range */

static int64_t nominal_size(kr_dim_values *sizes, const kr_value *value)
{
    int64_t size = kr_dtype_size(value->dtype);
    for (int axis = 0; axis < kr_rank(value); axis++) {
        int64_t extent = kr_dim_evaluate(sizes, kr_size(value, axis));
        size = kr_min64(size * kr_max64(1, kr_min64(extent, KR_MAX_SIZE)), MAX_BUFFER_SIZE);
    }
    return size;
}

static void attach(kr_layout_problem *p, kr_layout_port *port, const kr_value *value)
{
    port->buffer = p->views[value->id].buffer;
    port->view = port->buffer ? p->views[value->id].view : kr_perm_identity(kr_rank(value));
    if (port->buffer)
        KR_PUSH(p->arena, port->buffer->ports, port);
}

static void add_site(kr_layout_problem *p, kr_node *node, kr_dim_values *sizes)
{
    int turning = node->op == KR_OP_RESHAPE ? 1 : kr_aligned_operands(node);
    kr_site *site = KR_NEW(p->arena, kr_site, 1);
    *site = (kr_site){node, .port_count = node->input_count + node->output_count};
    site->ports = KR_NEW(p->arena, kr_layout_port, site->port_count);
    if (turning)
        site->turn = (kr_turn){kr_perm_identity(kr_rank(node->inputs[0])),
                               kr_perm_identity(kr_rank(node->outputs))};

    for (int i = 0; i < node->input_count; i++) {
        site->ports[i] = (kr_layout_port){site, .turns = i < turning};
        attach(p, &site->ports[i], node->inputs[i]);
    }
    for (int i = 0; i < node->output_count; i++) {
        kr_value *value = &node->outputs[i];
        kr_buffer *buffer = KR_NEW(p->arena, kr_buffer, 1);
        *buffer = (kr_buffer){value, nominal_size(sizes, value), kr_unit_axes(value->shape)};
        p->views[value->id] =
            (kr_layout_port){.buffer = buffer, .view = kr_perm_identity(kr_rank(value))};
        kr_layout_port *port = &site->ports[node->input_count + i];
        *port = (kr_layout_port){site, .is_output = true, .turns = turning > 0};
        attach(p, port, value);
    }
    KR_PUSH(p->arena, p->sites, site);
}

static void state_problem(kr_layout_problem *p, kr_nodes order)
{
    kr_dim_values *sizes = kr_dim_values_nominal(p->arena, p->builder.dims, KR_NOMINAL_SIZE);
    for (int i = 0; i < order.count; i++) {
        kr_node *node = order.items[i];
        kr_prefetch_at(order, i + KR_LOOKAHEAD);
        if (node->op == KR_OP_TRANSPOSE && p->views[node->inputs[0]->id].buffer) {
            kr_layout_port view = p->views[node->inputs[0]->id];
            view.view = kr_perm_compose(view.view, node->attrs.perm);
            p->views[node->outputs->id] = view;
        } else if (node->op != KR_OP_CONSTANT) {
            add_site(p, node, sizes);
        }
    }
}

kr_attrs kr_turned_attrs(const kr_node *node, const kr_turn *turn)
{
    kr_attrs attrs = node->attrs;
    kr_attrs_permute(kr_ops[node->op].family->fields, &attrs, turn->output);
    return attrs;
}

static bool is_turned(const kr_turn *turn)
{
    return !kr_perm_is_identity(turn->inputs) || !kr_perm_is_identity(turn->output);
}

/* Wraps the op in transposes. The builder and the clean-up cancel those that meet. */
static void turn_site(kr_builder *b, const kr_site *site)
{
    const kr_node *node = site->node;
    b->graph = node->graph;
    b->origin = node->origin;
    b->reason = "change the layout";
    kr_values inputs = kr_copy_inputs(b->arena, node);
    for (int i = 0; i < inputs.count; i++)
        if (site->ports[i].turns)
            inputs.items[i] = kr_transpose(b, inputs.items[i], site->turn.inputs);

    kr_builder same = *b;
    same.reason = node->reason;
    kr_attrs attrs = kr_turned_attrs(node, &site->turn);
    kr_value *turned = kr_build(&same, node->op, inputs, &attrs);
    kr_replace_uses(b->module, node->outputs,
                    kr_transpose(b, turned, kr_perm_invert(site->turn.output)));
    kr_node_remove(b->module, site->node);
}

static void assign_layout(kr_compilation *c)
{
    kr_module *module = c->module;
    kr_arena scratch = {module->ctx};
    kr_nodes order = kr_sweep(&scratch, module);
    kr_layout_problem problem = {&scratch, kr_builder_for(module), c->target,
                                 .views = KR_NEW(&scratch, kr_layout_port, module->value_count)};
    state_problem(&problem, order);
    kr_solve_layout(&problem);

    /* A turned op must not be merged with one that is yet to turn: that could close a cycle. */
    for (int i = 0; i < problem.sites.count; i++)
        if (is_turned(&problem.sites.items[i]->turn))
            kr_unique_remove(module, problem.sites.items[i]->node);
    for (int i = 0; i < problem.sites.count; i++) {
        if (i + KR_LOOKAHEAD < problem.sites.count)
            kr_prefetch_node(problem.sites.items[i + KR_LOOKAHEAD]->node);
        if (is_turned(&problem.sites.items[i]->turn))
            turn_site(&problem.builder, problem.sites.items[i]);
    }
    kr_arena_clear(&scratch);
}

const kr_pass kr_pass_assign_layout = {
    .name = "assign-layout",
    .summary = "chooses the axis order of each op so that transposes move the fewest bytes",
    .phase = KR_MIDDLE,
    .order = KR_ORDER({KR_AFTER, &kr_pass_channels_last, "the interface pins the layout"}),
    .run = assign_layout,
    .needs_cleanup = true,
    .is_optional = true,
};
