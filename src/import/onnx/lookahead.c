/* Trying the nodes that follow one, to learn which of its possible results they can work with. */
#include "import/onnx/importer.h"

enum { HORIZON = 1024 }; /* nodes */

typedef struct trial {
    kr_onnx_node node;
    kr_scope scope;
    const kr_outcome *outcome;
} trial;

static void run_trial(void *argument)
{
    trial *t = argument;
    kr_scope *scope = &t->scope;
    t->outcome->build(&t->node.builder, &t->node, t->outcome->argument);
    int end = (int)kr_min64(scope->graph->order.count, scope->position + 1 + HORIZON);
    kr_spend_allowance(scope->importer,
                       end - scope->position + scope->graph->definitions.count / 8);
    while (++scope->position < end && scope->status != KR_INVALID_MODEL)
        kr_import_node(scope, scope->graph->order.items[scope->position]);
    if (scope->status == KR_INVALID_MODEL)
        kr_onnx_give_up(&t->node, KR_INVALID_MODEL);
}

bool kr_onnx_rules_out(kr_onnx_node *node, kr_outcome outcome)
{
    kr_importer *importer = node->scope->importer;
    if (importer->is_looking_ahead) /* or the trials would multiply */
        return false;
    kr_builder *b = &node->builder;
    kr_checkpoint start = kr_onnx_checkpoint(node);
    trial t = {*node, *node->scope, &outcome};
    t.node.scope = &t.scope;
    t.scope.builder = t.node.builder = kr_region(b, kr_onnx_begin_trial(b), KR_THEN);
    t.scope.builder.origin = NULL;
    t.scope.outer = node->scope;
    t.scope.status = KR_OK;
    t.scope.items = KR_COPY(b->arena, kr_item, t.scope.items, t.scope.graph->definitions.count);

    importer->is_looking_ahead = true;
    kr_status status = kr_onnx_attempt(node, run_trial, &t);
    importer->is_looking_ahead = false;
    kr_onnx_roll_back(node, start);
    return status == KR_INVALID_MODEL;
}
