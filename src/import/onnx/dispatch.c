/* Handing each node to the code for its operator, and going on after those that fail. */
#include <string.h>

#include "import/onnx/importer.h"
#include "ir/label.h"

static bool calls_function(const kr_onnx_node *node)
{
    return node->proto->function && !(node->op && node->op->import);
}

static bool is_importable(const kr_onnx_node *node)
{
    return node->proto->function || (node->op && node->op->import);
}

static kr_onnx_node new_node(kr_scope *scope, const kr_proto_node *proto)
{
    const kr_onnx_op *op =
        proto->own_op ? proto->own_op : kr_map_get(scope->importer->operators, proto->op);
    return (kr_onnx_node){scope, proto, op, scope->builder};
}

static void give_origin(kr_onnx_node *node)
{
    const kr_onnx_node *call = node->scope->call;
    const char *name = node->proto->name;
    if (call)
        name = kr_format(node->builder.arena, "%s/%s", call->origin->name, name);
    node->builder.origin = node->origin =
        kr_origin_new(node->builder.module, name, node->proto->op);
    if (!call && node->proto->output_names.count)
        node->origin->output = node->proto->output_names.items[0];
}

static void note_operands(kr_onnx_node *node)
{
    int count = kr_onnx_input_count(node);
    kr_value **operands = KR_NEW(node->builder.arena, kr_value *, count);
    for (int i = 0; i < count; i++)
        operands[i] = kr_scope_get(node->scope, node->proto->inputs[i]).tensor;
    node->origin->operands = operands;
    node->origin->operand_count = count;
}

static void require_importable(void *argument)
{
    const kr_onnx_node *node = argument;
    kr_context *ctx = node->builder.ctx;
    if (is_importable(node))
        return;
    if (node->op)
        kr_fail(ctx, KR_UNSUPPORTED, "kerf does not convert this operator: %s", node->op->limits);
    kr_fail(ctx, KR_UNSUPPORTED, "kerf does not know this operator");
}

/* What the import function ignored might have changed the meaning. */
static void require_all_handled(kr_onnx_node *node)
{
    kr_context *ctx = node->builder.ctx;
    const kr_proto_node *proto = node->proto;
    kr_require_attributes_asked(node);
    for (int i = node->inputs_asked; i < kr_onnx_input_count(node); i++)
        if (kr_onnx_item(node, i).kind != KR_ITEM_OMITTED)
            kr_fail(ctx, KR_UNSUPPORTED, "kerf does not know what its input %d means in opset %d",
                    i, proto->opset);
    for (int i = 0; i < kr_onnx_output_count(node); i++)
        if (kr_onnx_wants_output(node, i) &&
            kr_scope_slot(node->scope, proto->outputs[i])->kind == KR_ITEM_UNSET)
            kr_fail(ctx, KR_UNSUPPORTED, "kerf cannot compute its output %d (\"%s\")", i,
                    kr_printable(&ctx->arena, proto->outputs[i]->name));
}

static void run_import(void *argument)
{
    kr_onnx_node *node = argument;
    if (node->origin)
        note_operands(node);
    require_importable(node);
    if (!node->proto->opset && !calls_function(node))
        kr_fail(node->builder.ctx, KR_INVALID_MODEL, "the model imports no opset for its domain");
    if (!calls_function(node) && node->proto->opset < node->op->since)
        kr_fail(node->builder.ctx, KR_UNSUPPORTED,
                "kerf reads this operator from opset %d on\n"
                "change the model's opset with onnx.version_converter",
                node->op->since);
    kr_bind_attributes(node);
    if (calls_function(node))
        kr_import_call(&node->builder, node);
    else
        node->op->import(&node->builder, node);
    require_all_handled(node);
}

static void record_failure(kr_onnx_node *node)
{
    kr_importer *importer = node->scope->importer;
    if (!node->origin)
        give_origin(node);
    kr_record_problem(node->builder.dims, &importer->problems, node->origin, NULL);
}

/* Runs body(argument), and records its failure unless that of an inner node explains it. */
static bool try_for_node(kr_onnx_node *node, void (*body)(void *), void *argument)
{
    kr_importer *importer = node->scope->importer;
    int known_problems = importer->problems.count;
    if (kr_try(importer->ctx, body, argument))
        return true;
    if (kr_is_fatal(&importer->ctx->error) || importer->allowance < 0)
        kr_rethrow(importer->ctx);
    if (importer->problems.count == known_problems)
        record_failure(node);
    return false;
}

/* All that can be said of a node without its inputs: which operators in it are unknown. */
static void search_for_unknown(kr_scope *scope, const kr_proto_node *proto, int depth)
{
    kr_importer *importer = scope->importer;
    kr_onnx_node node = new_node(scope, proto);
    try_for_node(&node, require_importable, &node);

    const kr_proto_graph *function = calls_function(&node) ? proto->function : NULL;
    if (function && kr_map_get(&importer->searched, function->signature))
        function = NULL;
    if (function)
        kr_map_set(node.builder.arena, &importer->searched, function->signature, importer);
    for (int i = -1; i < proto->attributes.count && depth < KR_MAX_SCOPE_DEPTH; i++) {
        const kr_proto_graph *graph = i < 0 ? function : proto->attributes.items[i]->graph;
        for (int j = 0; graph && j < graph->order.count; j++)
            search_for_unknown(scope, graph->order.items[j], depth + 1);
    }
}

typedef struct input_survey {
    bool missing, guessed, computed;
} input_survey;

static void survey_input(input_survey *survey, kr_scope *scope, const kr_definition *definition)
{
    if (!definition || definition->initializer)
        return;
    const kr_item *item = kr_scope_slot(scope, definition);
    survey->missing |= item->kind == KR_ITEM_UNSET;
    survey->guessed |= item->guessed;
    survey->computed |= item->tensor && !kr_constant_of(item->tensor);
}

static input_survey survey_inputs(kr_scope *scope, const kr_proto_node *proto)
{
    input_survey survey = {0};
    for (int i = 0; i < proto->input_names.count; i++)
        survey_input(&survey, scope, proto->inputs[i]);
    for (int i = 0; i < proto->captures.count; i++)
        survey_input(&survey, scope, proto->captures.items[i]);
    return survey;
}

/* A stale value_info makes sound nodes look invalid. */
static void drop_invalid(kr_problems *problems, int first)
{
    int kept = first;
    for (int i = first; i < problems->count; i++)
        if (problems->items[i].status != KR_INVALID_MODEL)
            problems->items[kept++] = problems->items[i];
    problems->count = kept;
}

/* With stand-ins for the outputs of a failed node, the nodes after it can still be tried. */
static void replace_outputs(kr_scope *scope, const kr_proto_node *proto, bool stand_in)
{
    for (int i = 0; i < proto->output_names.count; i++) {
        const kr_definition *output = proto->outputs[i];
        if (!output)
            continue;
        kr_value *guess = stand_in && output->used ? kr_stand_in_for(scope, output) : NULL;
        scope->items[output->slot] =
            (kr_item){guess ? KR_ITEM_TENSOR : KR_ITEM_UNSET, guess, .guessed = true};
    }
}

/* Only in the model's own graph does a name stand for one tensor of a run. */
static void label_outputs(const kr_onnx_node *node)
{
    const kr_scope *scope = node->scope;
    if (scope->outer || scope->importer->is_inlining)
        return;
    for (int i = 0; i < node->proto->output_names.count; i++) {
        const kr_definition *output = node->proto->outputs[i];
        const kr_item *item = output ? &scope->items[output->slot] : NULL;
        if (item && item->kind == KR_ITEM_TENSOR && !item->held_type &&
            !kr_constant_of(item->tensor))
            kr_add_label(node->builder.module, item->tensor, output->name, node->origin);
    }
}

void kr_import_node(kr_scope *scope, const kr_proto_node *proto)
{
    input_survey inputs = survey_inputs(scope, proto);
    if (inputs.missing) {
        search_for_unknown(scope, proto, 0);
        return;
    }
    kr_onnx_node node = new_node(scope, proto);
    if (strcmp(proto->op, "Constant") != 0)
        give_origin(&node);
    int known_problems = scope->importer->problems.count;
    if (try_for_node(&node, run_import, &node)) {
        label_outputs(&node);
    } else {
        if (scope->status != KR_INVALID_MODEL)
            scope->status = node.builder.ctx->error.status;
        replace_outputs(scope, proto, !scope->outer && inputs.computed);
    }
    if (!inputs.guessed || scope->outer)
        return;
    drop_invalid(&scope->importer->problems, known_problems);
    for (int i = 0; i < proto->output_names.count; i++)
        if (proto->outputs[i])
            scope->items[proto->outputs[i]->slot].guessed = true;
}

void kr_spend_allowance(kr_importer *importer, int64_t values)
{
    importer->allowance -= values;
    if (importer->allowance < 0)
        kr_fail(importer->ctx, KR_UNSUPPORTED,
                "the model grows too large when its functions are inlined and its loops unrolled");
}

void kr_import_nodes(kr_scope *scope)
{
    kr_spend_allowance(scope->importer, 1 + scope->graph->definitions.count);
    for (; scope->position < scope->graph->order.count; scope->position++)
        kr_import_node(scope, scope->graph->order.items[scope->position]);
    if (!scope->outer && !scope->importer->problems.count)
        kr_check_held_outputs(scope);
}

kr_checkpoint kr_onnx_checkpoint(const kr_onnx_node *node)
{
    const kr_importer *importer = node->scope->importer;
    return (kr_checkpoint){importer->problems.count, importer->module->origins.count,
                           kr_end_of_notices(importer->ctx)};
}

void kr_onnx_roll_back(kr_onnx_node *node, kr_checkpoint checkpoint)
{
    kr_importer *importer = node->scope->importer;
    importer->problems.count = checkpoint.problems;
    importer->module->origins.count = checkpoint.origins;
    *checkpoint.notices = NULL;
}

kr_status kr_onnx_attempt(kr_onnx_node *node, void (*body)(void *), void *argument)
{
    kr_dims *dims = node->builder.dims;
    bool learning = dims->learning;
    dims->learning = false;
    bool built = try_for_node(node, body, argument);
    dims->learning = learning;
    return built ? KR_OK : dims->ctx->error.status;
}

void kr_onnx_give_up(kr_onnx_node *node, kr_status status)
{
    kr_fail(node->builder.ctx, status, "a node within it cannot be converted");
}
