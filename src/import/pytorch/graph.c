/* From a graph's JSON to a pure list of nodes. */
#include <string.h>

#include "import/pytorch/node.h"

kr_graph_reader kr_begin_graph(kr_program *p, kr_flow_graph *graph, const kr_json *json, int depth)
{
    if (depth > KR_MAX_SCOPE_DEPTH)
        kr_fail(p->ctx, KR_UNSUPPORTED, "subgraphs are nested more than %d deep",
                KR_MAX_SCOPE_DEPTH);
    if (!graph) {
        graph = KR_NEW(p->arena, kr_flow_graph, 1);
        KR_PUSH(p->arena, p->flow.graphs, graph);
    }
    return (kr_graph_reader){p,
                             graph,
                             json,
                             kr_json_index(p->arena, kr_json_member(json, "tensor_values")),
                             kr_json_index(p->arena, kr_json_member(json, "sym_int_values")),
                             .depth = depth};
}

/* The key says what kind of number it is, as in "as_sym_float" or "as_floats". */
static int declare(kr_graph_reader *r, const char *key, const char *name)
{
    kr_program *p = r->program;
    if (!name)
        return KR_OMITTED;
    if (strstr(key, "tensor"))
        return kr_flow_add_tensor(p->arena, r->graph,
                                  kr_declared_tensor(p, name, kr_map_get(&r->tensors, name)));
    kr_dtype dtype = strstr(key, "float") ? KR_F64 : strstr(key, "bool") ? KR_BOOL : KR_I64;
    return kr_flow_add_tensor(p->arena, r->graph,
                              kr_declared_number(p, name, dtype, kr_map_get(&r->integers, name)));
}

int kr_declare_argument(kr_graph_reader *r, const kr_json *argument)
{
    kr_arena *arena = r->program->arena;
    return declare(r, kr_json_key(arena, kr_json_first(argument)),
                   kr_argument_name(arena, argument));
}

static kr_variable *constant_variable(kr_graph_reader *r, const kr_json *argument)
{
    kr_program *p = r->program;
    kr_aten_argument number = kr_read_argument(r, argument, &(kr_flow_node){0}, &(kr_variables){0});
    if (number.kind == KR_ATEN_NONE)
        return NULL;
    if (number.kind != KR_ATEN_BOOL && number.kind != KR_ATEN_INT && number.kind != KR_ATEN_REAL)
        kr_fail(p->ctx, KR_UNSUPPORTED,
                "a graph returns something that is neither a tensor nor a number\n"
                "wrap the model in a module that returns only tensors");
    kr_dtype stored = number.kind == KR_ATEN_REAL ? KR_F64 : KR_I64;
    kr_flow_tensor tensor =
        kr_declared_number(p, "constant", number.kind == KR_ATEN_BOOL ? KR_BOOL : stored, NULL);
    const void *bytes = kr_arena_copy(p->arena, &number.integer, 1, sizeof number.integer);
    tensor.constant = kr_constant_cast(
        p->arena, kr_constant_view(p->arena, stored, KR_SCALAR, bytes, NULL), tensor.spec.dtype);
    return kr_variable_new(p->arena, kr_flow_add_tensor(p->arena, r->graph, tensor));
}

static kr_variable *variable_named(kr_graph_reader *r, const char *name)
{
    kr_variable *variable = kr_map_get(&r->variables, name);
    if (!variable)
        kr_fail(r->program->ctx, KR_INVALID_MODEL, "\"%s\" is read before anything writes it",
                kr_printable(r->program->arena, name));
    return variable;
}

kr_variable *kr_find_variable(kr_graph_reader *r, const kr_json *argument)
{
    const char *name = kr_argument_name(r->program->arena, argument);
    if (name)
        return variable_named(r, name);
    const kr_json *member = kr_json_first(argument);
    return member && !kr_json_has_key(member, "as_tensor") ? constant_variable(r, argument) : NULL;
}

static void bind(kr_graph_reader *r, const char *name, kr_variable *variable)
{
    if (name)
        kr_map_set(r->program->arena, &r->variables, name, variable);
}

/* ---- Nodes ---- */

typedef struct output {
    const char *key, *name; /* None has no name */
} output;

typedef KR_LIST(output) outputs;

/* A list among them counts as its items. */
static outputs outputs_of(kr_arena *arena, const kr_json *node)
{
    outputs all = {0};
    const kr_json *listed = kr_json_member(node, "outputs");
    KR_FOR_JSON (argument, listed) {
        const kr_json *value = kr_json_first(argument);
        const char *key = kr_json_key(arena, value);
        if (*value->text != '[')
            KR_PUSH(arena, all, (output){key, kr_argument_name(arena, argument)});
        else
            KR_FOR_JSON (item, value)
                KR_PUSH(arena, all, (output){key, kr_argument_name(arena, item)});
    }
    return all;
}

/* no_grad and autocast wrap a graph, which may write to its inputs like any other code. Its
 * declared types already show what autocast did. */
static void read_wrapped(kr_graph_reader *outer, const kr_json *node)
{
    kr_program *p = outer->program;
    const kr_json *arguments = kr_json_member(node, "inputs"), *next = NULL, *inputs = NULL;
    kr_graph_reader inner = {0};
    KR_FOR_JSON (named, arguments) {
        const kr_json *argument = kr_json_member(named, "arg");
        const kr_json *graph = kr_json_member(kr_json_member(argument, "as_graph"), "graph");
        if (graph) {
            inner = kr_begin_graph(p, outer->graph, graph, outer->depth + 1);
            inputs = kr_json_member(graph, "inputs");
            next = kr_json_first(inputs);
        } else if (next && next < inputs + inputs->span) {
            bind(&inner, kr_argument_name(p->arena, next), kr_find_variable(outer, argument));
            next += next->span;
        }
    }
    if (!inner.json)
        kr_fail(p->ctx, KR_INVALID_MODEL, "the archive is damaged: a node has lost its subgraph");
    kr_read_nodes(&inner);

    outputs names = outputs_of(p->arena, node);
    const kr_json *results = kr_json_member(inner.json, "outputs");
    int index = 0;
    KR_FOR_JSON (result, results)
        if (index < names.count)
            bind(outer, names.items[index++].name, kr_find_variable(&inner, result));
}

/* An unknown operator that returns nothing must be there for what it writes. So its tensors depend
 * on it, and it is refused if they matter. */
static void assume_writes(kr_graph_reader *r, kr_flow_node node, kr_variables variables)
{
    kr_arena *arena = r->program->arena;
    node.writes = (kr_slots){0};
    for (int i = 0; i < variables.count; i++) {
        kr_flow_tensor tensor = r->graph->tensors.items[node.reads.items[i]];
        tensor.constant = NULL;
        KR_PUSH(arena, node.writes, kr_flow_add_tensor(arena, r->graph, tensor));
    }
    KR_PUSH(arena, r->graph->nodes, node);
    for (int i = 0; i < variables.count; i++)
        kr_write_variable(arena, r->graph, variables.items[i], node.writes.items[i]);
}

/* PyTorch 2.10 declares an LSTM's last states with one axis too many, and so errs in all that
 * follows from them. The program itself runs rightly. */
static void doubt_shapes(kr_flow_graph *graph, const kr_flow_node *node)
{
    bool follows = false, is_lstm = strcmp(node->op, "aten.lstm.input") == 0;
    for (int i = 0; i < node->reads.count; i++)
        follows |= kr_type_in(graph, node->reads.items[i])->has_false_shape;
    for (int i = 0; i < node->writes.count; i++) {
        int slot = node->writes.items[i];
        kr_flow_tensor *tensor = slot == KR_OMITTED ? NULL : &graph->tensors.items[slot];
        if (tensor && (follows || (is_lstm && tensor->spec.rank == 4))) {
            ((kr_torch_type *)tensor->declaration)->has_false_shape = true;
            tensor->spec.rank = -1;
        }
    }
}

static void bind_results(kr_graph_reader *r, const kr_json *json, const kr_aten_target *target,
                         outputs names, kr_variable *operand)
{
    kr_arena *arena = r->program->arena;
    kr_slots writes = r->graph->nodes.items[r->graph->nodes.count - 1].writes;
    bool is_view = target->op && target->op->traits & (KR_ATEN_VIEW | KR_ATEN_RESHAPE);
    if (target->is_in_place && !is_view && operand && names.count == 1 && names.items[0].name) {
        kr_write_variable(arena, r->graph, operand, writes.items[0]);
        bind(r, names.items[0].name, operand);
        return;
    }
    for (int i = 0; i < names.count; i++) {
        if (!names.items[i].name)
            continue;
        kr_variable *result =
            kr_result_variable(arena, r->graph, i, target->copies_view ? NULL : operand);
        bind(r, names.items[i].name, result);
        if (target->is_in_place) { /* as in x.transpose_(0, 1) */
            const kr_json *first = kr_json_first(kr_json_member(json, "inputs"));
            bind(r, kr_argument_name(arena, kr_json_member(first, "arg")), result);
        }
    }
}

/* NULL unless the argument is there, and is one tensor. */
static kr_variable *variable_of(const kr_aten_argument *argument, kr_variables variables)
{
    bool is_read = argument && argument->kind == KR_ATEN_VALUE && variables.items;
    return is_read ? variables.items[argument->read] : NULL;
}

/* Whatever quantizes or dequantizes takes the data, and then its scales and zero points. */
static void note_roles(kr_flow_graph *graph, const kr_flow_node *node)
{
    for (int i = 0; i < node->reads.count && strstr(node->op, "quantize_per_"); i++)
        if (node->reads.items[i] != KR_OMITTED)
            graph->tensors.items[node->reads.items[i]].role.kind =
                i ? KR_SCALES_OR_ZEROS : KR_WEIGHT_CODES;
}

static void read_node(kr_graph_reader *r, const kr_json *json)
{
    kr_program *p = r->program;
    const kr_aten_target *target =
        kr_find_target(p, kr_json_string(p->arena, kr_json_member(json, "target")));
    if (target->op && target->op->traits & KR_ATEN_WRAPPER) {
        read_wrapped(r, json);
        return;
    }
    kr_aten_call *call = KR_COPY(p->arena, kr_aten_call, &(kr_aten_call){target->op}, 1);
    kr_flow_node node = {target->name, target->name, .definition = call};
    kr_variables variables = {0};
    const kr_json *arguments = kr_json_member(json, "inputs");
    KR_FOR_JSON (named, arguments) {
        kr_aten_argument argument =
            kr_read_argument(r, kr_json_member(named, "arg"), &node, &variables);
        argument.name = kr_json_string(p->arena, kr_json_member(named, "name"));
        KR_PUSH(p->arena, call->arguments, argument);
    }
    note_roles(r->graph, &node);

    outputs names = outputs_of(p->arena, json);
    const char *first_name = NULL;
    for (int i = 0; i < names.count; i++) {
        KR_PUSH(p->arena, node.writes, declare(r, names.items[i].key, names.items[i].name));
        first_name = first_name ? first_name : names.items[i].name;
    }
    doubt_shapes(r->graph, &node);
    node.name = first_name ? first_name : node.name;
    kr_locate_node(p->arena, kr_json_member(json, "metadata"), &node);
    if (!target->op && !first_name) {
        assume_writes(r, node, variables);
        return;
    }
    KR_PUSH(p->arena, r->graph->nodes, node);

    const kr_aten_argument *out = kr_call_argument(call, "out");
    if (variable_of(out, variables))
        bind_results(r, json, &(kr_aten_target){.is_in_place = true}, names,
                     variable_of(out, variables));
    else
        bind_results(r, json, target, names, variable_of(call->arguments.items, variables));
}

void kr_read_nodes(kr_graph_reader *r)
{
    const kr_json *nodes = kr_json_member(r->json, "nodes");
    KR_FOR_JSON (node, nodes)
        read_node(r, node);
}

kr_flow_graph *kr_read_subgraph(kr_graph_reader *outer, const kr_json *json)
{
    kr_program *p = outer->program;
    kr_graph_reader r = kr_begin_graph(p, NULL, json, outer->depth + 1);
    const kr_json *inputs = kr_json_member(json, "inputs"),
                  *results = kr_json_member(json, "outputs");
    kr_variables parameters = {0};
    KR_FOR_JSON (input, inputs) {
        /* An input that PyTorch has found to be constant has no name, but keeps its place. */
        const char *name = kr_argument_name(p->arena, input);
        int slot = name ? kr_declare_argument(&r, input) : declare(&r, "", "constant");
        KR_PUSH(p->arena, r.graph->parameters, slot);
        KR_PUSH(p->arena, parameters, kr_variable_new(p->arena, slot));
        bind(&r, name, parameters.items[parameters.count - 1]);
    }
    kr_read_nodes(&r);
    for (int i = 0; i < parameters.count; i++)
        if (kr_was_written(parameters.items[i]))
            kr_fail(p->ctx, KR_UNSUPPORTED,
                    "a branch or a loop's body writes to one of its inputs\n"
                    "have it return the new value instead");
    KR_FOR_JSON (result, results) {
        kr_variable *variable = kr_find_variable(&r, result);
        int slot = variable ? kr_read_variable(p->arena, r.graph, variable) : KR_OMITTED;
        KR_PUSH(p->arena, r.graph->results, slot);
    }
    return r.graph;
}
