#include "ir/unique.h"

uint64_t kr_node_hash(kr_context *ctx, const kr_node *node)
{
    uint64_t hash = kr_attrs_hash(ctx, kr_ops[node->op].family->fields, &node->attrs);
    hash = kr_hash_int(kr_hash_int(hash, node->op), (uint64_t)node->graph->result->id);
    for (int i = 0; i < node->input_count; i++)
        hash = kr_hash_int(hash, (uint64_t)node->inputs[i]->id);
    return hash;
}

typedef struct node_key {
    kr_context *ctx;
    const kr_node *node;
} node_key;

static bool same_node(const void *item, const void *argument)
{
    const node_key *key = argument;
    const kr_node *a = item, *b = key->node;
    bool same = a->op == b->op && a->graph == b->graph && a->input_count == b->input_count &&
                a->activation == b->activation;
    for (int i = 0; same && i < a->input_count; i++)
        same = a->inputs[i] == b->inputs[i];
    return same && kr_attrs_equal(key->ctx, kr_ops[a->op].family->fields, &a->attrs, &b->attrs);
}

static kr_value *newest_operand(const kr_node *node)
{
    kr_value *newest = NULL;
    for (int i = 0; i < node->input_count; i++)
        if (!newest || node->inputs[i]->id > newest->id)
            newest = node->inputs[i];
    return newest;
}

kr_node *kr_unique_find(const kr_module *module, const kr_node *node, uint64_t hash)
{
    const kr_value *home = newest_operand(node);
    node_key key = {module->ctx, node};
    if (home && home->interned && home->interned->hash == hash && same_node(home->interned, &key))
        return home->interned;
    return !home || home->overflowed ? kr_table_find(&module->unique, hash, same_node, &key) : NULL;
}

void kr_unique_insert(kr_module *module, kr_node *node, uint64_t hash)
{
    kr_value *home = newest_operand(node);
    node->hash = hash;
    node->is_interned = true;
    if (home && !home->interned) {
        home->interned = node;
        return;
    }
    if (home)
        home->overflowed = true;
    kr_table_insert(&module->ctx->arena, &module->unique, hash, node);
}

void kr_unique_remove(kr_module *module, kr_node *node)
{
    if (!node->is_interned)
        return;
    node->is_interned = false;
    kr_value *home = newest_operand(node);
    if (home && home->interned == node)
        home->interned = NULL;
    else
        kr_table_remove(&module->unique, node->hash, node);
}
