/* Finding a decoder's layers, and what its inputs and outputs are for. */
#include <string.h>

#include "ir/schedule.h"
#include "passes/decoder/cache.h"
#include "passes/decoder/parts.h"

/* A constant with fewer rows than this is not taken for a table by position. */
enum { LEAST_TABLE = 8 };

typedef struct finder {
    kr_decoder *decoder;
    int64_t context;
    kr_arena *arena;
    kr_nodes nodes;
    kr_value *tokens;
    bool *depends_on_text;              /* by value id */
    kr_dim_values *sizes, *later_sizes; /* see kr_likely_sizes */
} finder;

static const char *quoted(const finder *f, const char *predicate, const char *name)
{
    return kr_format(f->arena, "\"%s\" %s", kr_printable(f->arena, name), predicate);
}

static int index_of(kr_value *const *values, const kr_value *value)
{
    int index = 0;
    while (values[index] != value)
        index++;
    return index;
}

/* ---- Layers ---- */

static kr_cache cache_of(const kr_graph *graph, kr_value *present)
{
    kr_cache cache = {.output = index_of(graph->result->inputs, present)};
    cache.input = index_of(graph->parameters.items, kr_past_of(present, &cache.fresh));
    return cache;
}

static void find_layers(finder *f)
{
    kr_decoder *d = f->decoder;
    const kr_graph *graph = d->module->main;
    for (int i = 0; i < f->nodes.count; i++) {
        const kr_node *node = f->nodes.items[i];
        if (node->op != KR_OP_COMPOSITE || node->attrs.composite.kind != KR_COMPOSITE_ATTENTION)
            continue;
        if (!kr_past_of(node->inputs[KR_KEY], NULL) || !kr_past_of(node->inputs[KR_VALUE], NULL) ||
            node->attrs.composite.result_roles != 1U << KR_ATTENDED)
            kr_reject_decoder(d, "it has an attention that is not over a cache");
        kr_decoder_layer layer = {node, cache_of(graph, node->inputs[KR_KEY]),
                                  cache_of(graph, node->inputs[KR_VALUE])};
        if (d->inputs[layer.keys.input] == KR_CACHED || d->inputs[layer.values.input] == KR_CACHED)
            kr_reject_decoder(d, "several of its layers share one cache");
        d->inputs[layer.keys.input] = d->inputs[layer.values.input] = KR_CACHED;
        KR_PUSH(&d->module->ctx->arena, d->layers, layer);
    }
    for (int i = 0; i < graph->result->input_count && d->layers.count; i++) {
        const kr_value *past = kr_past_of(graph->result->inputs[i], NULL);
        int input = past ? index_of(graph->parameters.items, past) : -1;
        if (past && d->inputs[input] != KR_CACHED)
            kr_reject_decoder(
                d, quoted(f, "is a cache that no attention reads on the way to an output",
                          d->module->input_names.items[input]));
    }
    if (!d->layers.count)
        kr_reject_decoder(d, kr_has_cache(d->module)
                                 ? "what reads its cache is not attention as kerf knows it"
                                 : "it does not take past keys and values, and give them back with "
                                   "the new ones");
}

/* ---- The interface ---- */

static bool mentions(const char *name, const char *word)
{
    return strstr(name, word) != NULL;
}

/* Names only suggest a role. The probes fail if it is the wrong one. */
static kr_decoder_input role_of(const finder *f, const kr_value *input, const char *name)
{
    bool is_integer = kr_dtype_in(input->dtype, KR_INTEGERS);
    if (mentions(name, "mask") && kr_rank(input) > 2)
        kr_reject_decoder(f->decoder, quoted(f,
                                             "is a mask that the app must make, so the graph does "
                                             "not say which tokens see which",
                                             name));
    if (mentions(name, "mask") && kr_rank(input) == 2)
        return KR_PADDING_MASK;
    if (!is_integer || kr_rank(input) > 2)
        kr_reject_decoder(
            f->decoder,
            quoted(f, "is an input other than tokens, positions, a mask or a cache", name));
    if (kr_rank(input) == 2 && f->tokens && !mentions(name, "pos"))
        kr_reject_decoder(f->decoder, quoted(f, "is a second input of ids", name));
    if (kr_rank(input) == 2)
        return mentions(name, "pos") ? KR_TOKEN_POSITIONS : KR_TOKEN_IDS;
    if (mentions(name, "len") && !mentions(name, "past"))
        return KR_TOTAL_LENGTH;
    return kr_rank(input) == 1 && mentions(name, "pos") && kr_size(input, 0) != 1
               ? KR_TOKEN_POSITIONS
               : KR_FIRST_POSITION;
}

static kr_range positive_sizes(const kr_dims *dims, kr_dim size)
{
    kr_range range = kr_dim_range(dims, size);
    return (kr_range){kr_max64(range.low, 1), range.high};
}

static void find_inputs(finder *f)
{
    kr_decoder *d = f->decoder;
    const kr_module *module = d->module;
    for (int i = 0; i < module->main->parameters.count; i++) {
        kr_value *input = module->main->parameters.items[i];
        if (d->inputs[i] == KR_CACHED)
            continue;
        d->inputs[i] = role_of(f, input, module->input_names.items[i]);
        if (d->inputs[i] == KR_TOKEN_IDS)
            f->tokens = input;
    }
    if (!f->tokens)
        kr_reject_decoder(d, "it has no input of token ids, [batch, tokens]");
    d->batch = positive_sizes(module->dims, kr_size(f->tokens, 0));
    d->count = positive_sizes(module->dims, kr_size(f->tokens, 1));
}

static void find_logits(finder *f)
{
    kr_decoder *d = f->decoder;
    kr_values results = kr_graph_results(d->module->main);
    d->logits = -1;
    for (int i = results.count - 1; i >= 0; i--) {
        const kr_value *y = results.items[i];
        bool may_be = kr_is_float(y->dtype) && (kr_rank(y) == 2 || kr_rank(y) == 3) &&
                      kr_is_static(kr_size(y, -1));
        if (may_be && kr_size(y, -1) >= d->vocabulary) {
            d->logits = i;
            d->vocabulary = kr_size(y, -1);
        }
    }
    if (d->logits < 0 || mentions(d->module->output_names.items[d->logits], "hidden"))
        kr_reject_decoder(d, "it has no output of logits");
}

/* ---- What depends only on where the tokens are ---- */

static bool reads_text(const finder *f, const kr_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (f->depends_on_text[node->inputs[i]->id])
            return true;
    return false;
}

static void trace_text(finder *f)
{
    const kr_decoder *d = f->decoder;
    const kr_graph *graph = d->module->main;
    f->depends_on_text = KR_NEW(f->arena, bool, d->module->value_count);
    for (int i = 0; i < graph->parameters.count; i++)
        f->depends_on_text[graph->parameters.items[i]->id] =
            d->inputs[i] == KR_TOKEN_IDS || d->inputs[i] == KR_CACHED;
    for (int i = graph->parameters.count; i < f->nodes.count; i++)
        for (int j = 0; j < f->nodes.items[i]->output_count; j++)
            f->depends_on_text[f->nodes.items[i]->outputs[j].id] = reads_text(f, f->nodes.items[i]);
    for (int i = 0; i < d->layers.count; i++) {
        const kr_node *attention = d->layers.items[i].attention;
        for (int j = KR_VALUE + 1; j < attention->input_count; j++)
            if (f->depends_on_text[attention->inputs[j]->id])
                kr_reject_decoder(d, "its attention has a mask or a bias that depends on the text");
    }
}

/* The rows of a table that the node reads by position; or 0. */
static int64_t table_rows(const finder *f, const kr_node *node)
{
    if ((node->op != KR_OP_GATHER && node->op != KR_OP_SLICE) || reads_text(f, node))
        return 0;
    for (int axis = 0; axis < kr_rank(node->inputs[0]); axis++) {
        kr_dim rows = kr_size(node->inputs[0], axis);
        bool varies = node->op == KR_OP_GATHER
                          ? axis == node->attrs.axis && !kr_constant_of(node->inputs[1])
                          : !kr_is_static(node->attrs.slice.start.dims[axis]) ||
                                !kr_is_static(node->attrs.slice.size.dims[axis]);
        if (varies && kr_is_static(rows) && rows >= LEAST_TABLE)
            return rows;
    }
    return 0;
}

static void find_capacity(finder *f)
{
    kr_decoder *d = f->decoder;
    d->capacity = KR_MAX_RUNTIME_DIM;
    for (int i = 0; i < d->layers.count; i++) {
        kr_dim room = kr_size(kr_past_cache(d, &d->layers.items[i].keys), KR_TOKEN_AXIS);
        kr_dim kept = kr_size(kr_present_cache(d, &d->layers.items[i].keys), KR_TOKEN_AXIS);
        if (kr_is_static(room) && room != kept)
            kr_reject_decoder(d, "it takes a past of only one length");
        d->capacity =
            kr_min64(d->capacity, kr_dim_range(d->module->dims, room).high + (room != kept));
    }
    for (int i = 0; i < f->nodes.count; i++)
        if (table_rows(f, f->nodes.items[i]))
            d->capacity = kr_min64(d->capacity, table_rows(f, f->nodes.items[i]));
}

static void check_cache(const finder *f, const kr_cache *cache)
{
    const kr_decoder *d = f->decoder;
    kr_shape stored = kr_past_cache(d, cache)->shape;
    bool fits = kr_rank(cache->fresh) == 4 && kr_is_static(stored.dims[KR_HEAD_AXIS]) &&
                kr_is_static(stored.dims[KR_WIDTH_AXIS]) &&
                kr_size(cache->fresh, KR_HEAD_AXIS) == stored.dims[KR_HEAD_AXIS] &&
                kr_size(cache->fresh, KR_WIDTH_AXIS) == stored.dims[KR_WIDTH_AXIS];
    if (!fits || !kr_appends(d, cache))
        kr_reject_decoder(d, quoted(f,
                                    "is not a cache of [batch, heads, tokens, width] to which each "
                                    "call appends",
                                    d->module->input_names.items[cache->input]));
}

/* What a call would copy. A copier without values lists the inputs too. */
static kr_nodes called_nodes(const finder *f)
{
    const kr_decoder *d = f->decoder;
    kr_copier none = {d->module, {d->module->dims, f->arena}};
    return kr_nodes_for(&none, d, KR_VALUES(d->module->main->result->inputs[d->logits]), true);
}

/* Whether the value has an element for each token of one sequence, or else of all. */
static bool is_by_token(const finder *f, const kr_value *value, bool of_all)
{
    kr_dims *dims = f->decoder->module->dims;
    kr_dim tokens = of_all ? kr_shape_count(dims, f->tokens->shape) : kr_size(f->tokens, 1);
    return kr_dim_evaluate(f->sizes, kr_shape_count(dims, value->shape)) ==
           kr_dim_evaluate(f->sizes, tokens);
}

static kr_values positional_candidates(const finder *f)
{
    kr_nodes nodes = called_nodes(f);
    kr_values candidates = {0, KR_NEW(f->arena, kr_value *, nodes.count)};
    for (int i = 0; i < nodes.count; i++) {
        kr_value *x = nodes.items[i]->outputs;
        if (nodes.items[i]->output_count == 1 && !f->depends_on_text[x->id] && !kr_constant_of(x) &&
            x->node->op != KR_OP_PARAMETER && kr_dtype_in(x->dtype, KR_INTEGERS) &&
            (is_by_token(f, x, false) || is_by_token(f, x, true)))
            candidates.items[candidates.count++] = x;
    }
    return candidates;
}

static kr_dim note_past_length(void *argument, kr_dim size)
{
    const finder *f = argument;
    f->decoder->reads_length |=
        kr_dim_evaluate(f->sizes, size) != kr_dim_evaluate(f->later_sizes, size);
    return size;
}

static void check_called_nodes(finder *f)
{
    kr_decoder *d = f->decoder;
    kr_nodes nodes = called_nodes(f);
    int layer = 0;
    for (int i = 0; i < nodes.count; i++) {
        const kr_node *node = nodes.items[i];
        const kr_positional *positional = kr_pointer_map_get(&d->positional, node->outputs);
        if (layer < d->layers.count && node == d->layers.items[layer].attention) {
            layer++;
        } else if (node->op == KR_OP_PARAMETER) {
            int input = index_of(d->module->main->parameters.items, node->outputs);
            if (d->inputs[input] == KR_CACHED)
                kr_reject_decoder(d, quoted(f, "is read by more than attention",
                                            d->module->input_names.items[input]));
            if (d->inputs[input] > KR_TOKEN_POSITIONS)
                d->reads_length = true;
            else
                d->shares_positions |= !is_by_token(f, node->outputs, true);
        } else if (positional) {
            d->shares_positions |= !is_by_token(f, node->outputs, true);
        } else {
            kr_attrs_map_dims(NULL, kr_ops[node->op].family->fields, (kr_attrs *)&node->attrs,
                              note_past_length, f);
        }
        for (const kr_use *use = positional ? node->outputs->uses : NULL; use; use = use->next)
            if (table_rows(f, use->user))
                d->capacity = kr_min64(d->capacity, table_rows(f, use->user) - positional->offset);
    }
    if (layer < d->layers.count)
        kr_reject_decoder(d, "its logits do not depend on every layer");
}

static void find(void *argument)
{
    finder *f = argument;
    kr_decoder *d = f->decoder;
    f->nodes = kr_schedule(f->arena, d->module, d->module->main);
    f->sizes = kr_likely_sizes(f->arena, d->module, KR_LIKELY_PAST);
    f->later_sizes = kr_likely_sizes(f->arena, d->module, KR_LIKELY_PAST + 1);
    find_layers(f);
    find_inputs(f);
    find_logits(f);
    trace_text(f);
    find_capacity(f);
    for (int i = 0; i < d->layers.count; i++) {
        check_cache(f, &d->layers.items[i].keys);
        check_cache(f, &d->layers.items[i].values);
    }
    kr_probe_positions(d, f->context, positional_candidates(f));
    check_called_nodes(f);
}

const kr_decoder *kr_find_decoder(kr_module *module, int64_t context, const char **why)
{
    kr_context *ctx = module->ctx;
    kr_arena scratch = {ctx};
    kr_decoder *decoder = KR_NEW(&ctx->arena, kr_decoder, 1);
    *decoder =
        (kr_decoder){module, KR_NEW(&ctx->arena, kr_decoder_input, module->main->parameters.count)};
    bool is_found = kr_try(ctx, find, &(finder){decoder, context, &scratch});
    kr_arena_clear(&scratch);
    if (is_found)
        return decoder;
    if (ctx->error.status == KR_INTERNAL_ERROR || kr_is_fatal(&ctx->error))
        kr_rethrow(ctx);
    *why = kr_format(&ctx->arena, "%s", ctx->error.cause);
    return NULL;
}

const kr_decoder *kr_require_decoder(kr_module *module, int64_t context)
{
    const char *why = NULL;
    const kr_decoder *decoder = kr_find_decoder(module, context, &why);
    if (!decoder)
        kr_fail(module->ctx, KR_UNSUPPORTED,
                "this is not a decoder that kerf understands: %s\n"
                "export it with its cache as inputs and outputs, or write a plain .tflite or .xml",
                why);
    return decoder;
}

void kr_require_chatting(const kr_decoder *decoder, int64_t context)
{
    kr_context *ctx = decoder->module->ctx;
    if (context > decoder->capacity)
        kr_fail(ctx, KR_UNSUPPORTED,
                "--context %lld: the model has room for only %lld tokens\nask for no more, or "
                "export it for more",
                (long long)context, (long long)decoder->capacity);
    if (decoder->count.low > 1 || decoder->batch.low > 1)
        kr_fail(ctx, KR_UNSUPPORTED,
                "the model cannot take one token of one sequence at a time\nexport it with those "
                "axes dynamic");
}
