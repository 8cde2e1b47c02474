/* Giving a decoder its inputs: as constants for the evaluator, or as values of another graph. */
#include <string.h>

#include "formulas/indexing.h"
#include "ir/schedule.h"
#include "passes/decoder/parts.h"

/* The shape that an input has in a call. Only a cache that grows has the length of the past. */
static kr_shape input_shape(kr_dims *dims, const kr_value *input, kr_decoder_input role,
                            kr_shape tokens, kr_dim past)
{
    kr_shape shape = input->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool is_last = axis == shape.rank - 1;
        if (kr_is_static(shape.dims[axis]))
            continue;
        if (role == KR_CACHED && axis == KR_TOKEN_AXIS)
            shape.dims[axis] = past;
        else if (role == KR_PADDING_MASK && is_last)
            shape.dims[axis] = kr_dim_add(dims, past, tokens.dims[1]);
        else
            shape.dims[axis] =
                tokens.dims[is_last && (role == KR_TOKEN_IDS || role == KR_TOKEN_POSITIONS)];
    }
    return shape;
}

/* ---- For the evaluator ---- */

static const kr_constant *previous_cache(const kr_decoder *decoder, int input,
                                         const kr_constant *const *previous)
{
    for (int i = 0; i < decoder->layers.count; i++) {
        const kr_decoder_layer *layer = &decoder->layers.items[i];
        if (layer->keys.input == input || layer->values.input == input)
            return previous[layer->keys.input == input ? layer->keys.output : layer->values.output];
    }
    return NULL;
}

static const kr_constant *counting_input(kr_arena *arena, kr_decoder_input role, kr_shape shape,
                                         int64_t past, int64_t count)
{
    int64_t size = kr_static_count(shape), *elements = KR_NEW(arena, int64_t, size);
    for (int64_t i = 0; i < size; i++)
        elements[i] = role == KR_TOKEN_POSITIONS  ? past + i % count
                      : role == KR_FIRST_POSITION ? past
                      : role == KR_TOTAL_LENGTH   ? past + count
                                                  : i % shape.dims[1] < past + count;
    return kr_constant_view(arena, KR_I64, shape, elements, NULL);
}

const kr_constant **kr_decoder_inputs(kr_arena *arena, const kr_decoder *decoder,
                                      const kr_constant *tokens, int64_t past,
                                      const kr_constant *const *previous)
{
    const kr_graph *graph = decoder->module->main;
    const kr_constant **inputs = KR_NEW(arena, const kr_constant *, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *input = graph->parameters.items[i];
        kr_decoder_input role = decoder->inputs[i];
        kr_shape shape = input_shape(&(kr_dims){arena->ctx}, input, role, tokens->shape, past);
        if (role == KR_CACHED && previous) {
            inputs[i] = previous_cache(decoder, i, previous);
        } else if (role == KR_CACHED) {
            void *zeros =
                kr_arena_alloc(arena, kr_static_count(shape), kr_dtype_size(input->dtype));
            inputs[i] = kr_constant_view(arena, input->dtype, shape, zeros, NULL);
        } else {
            const kr_constant *numbers =
                role == KR_TOKEN_IDS
                    ? tokens
                    : counting_input(arena, role, shape, past, tokens->shape.dims[1]);
            inputs[i] = kr_constant_dense(arena, kr_constant_cast(arena, numbers, input->dtype));
        }
    }
    return inputs;
}

/* ---- For another graph ---- */

/* The call's positions in a shape that has those of all sequences, or of only one. */
static kr_value *positions_in(kr_builder *b, const kr_decoder_call *call, kr_shape shape)
{
    kr_value *positions = call->positions;
    if (kr_shape_count(b->dims, shape) != kr_shape_count(b->dims, positions->shape))
        positions = kr_slice_axis(b, positions, 0, 0, 1, 1);
    return kr_reshape(b, positions, shape);
}

static kr_value *argument_for(kr_builder *b, const kr_value *input, kr_decoder_input role,
                              const kr_decoder_call *call)
{
    kr_shape shape = input_shape(b->dims, input, role, call->tokens->shape, call->past);
    kr_dim total = kr_dim_add(b->dims, call->past, kr_size(call->tokens, 1));
    switch (role) {
    case KR_TOKEN_IDS: return call->tokens;
    case KR_TOKEN_POSITIONS: return positions_in(b, call, shape);
    case KR_FIRST_POSITION: return kr_broadcast(b, kr_dim_scalar(b, KR_I32, call->past), shape);
    case KR_TOTAL_LENGTH: return kr_broadcast(b, kr_dim_scalar(b, KR_I32, total), shape);
    case KR_CACHED: return kr_full(b, input->dtype, shape, 0);
    default: break;
    }
    kr_value *places = kr_positions(b, KR_I32, shape, shape.rank - 1);
    return kr_broadcast(b, kr_binary(b, KR_OP_LESS, places, kr_dim_scalar(b, KR_I32, total)),
                        shape);
}

kr_copier kr_decoder_copier(kr_arena *arena, kr_builder *b, const kr_decoder *decoder,
                            const kr_decoder_call *call)
{
    const kr_graph *graph = decoder->module->main;
    kr_copier copier = {decoder->module, {b->dims, arena}};
    for (int i = 0; i < graph->parameters.count; i++) {
        const kr_value *input = graph->parameters.items[i];
        kr_value *argument = argument_for(b, input, decoder->inputs[i], call);
        kr_set_copy(&copier, input, kr_cast(b, argument, input->dtype));
    }
    for (int i = 0; i < graph->binders.count; i++)
        if (kr_producer_if(graph->binders.items[i]->inputs[0], KR_OP_PARAMETER))
            kr_copy_node(&copier, b, graph->binders.items[i]);
    return copier;
}

static int layer_of(const kr_decoder *decoder, const kr_node *node)
{
    for (int i = 0; node->op == KR_OP_COMPOSITE && i < decoder->layers.count; i++)
        if (decoder->layers.items[i].attention == node)
            return i;
    return -1;
}

static const kr_positional *as_positional(const kr_decoder *decoder, const kr_node *node)
{
    return node->output_count ? kr_pointer_map_get(&decoder->positional, node->outputs) : NULL;
}

static void want(const kr_copier *copier, bool *is_wanted, kr_values values)
{
    for (int i = 0; i < values.count; i++)
        is_wanted[values.items[i]->node->id] |= !kr_copy_of(copier, values.items[i]);
}

kr_nodes kr_nodes_for(kr_copier *copier, const kr_decoder *decoder, kr_values wanted,
                      bool as_called)
{
    kr_module *module = decoder->module;
    kr_arena *arena = copier->sizes.arena;
    kr_nodes all = kr_schedule(arena, module, module->main), nodes = {0};
    bool *is_wanted = KR_NEW(arena, bool, module->node_count);
    want(copier, is_wanted, wanted);
    for (int i = all.count - 1; i >= 0; i--) {
        const kr_node *node = all.items[i];
        if (!is_wanted[node->id] || (as_called && as_positional(decoder, node)))
            continue;
        int index = as_called ? layer_of(decoder, node) : -1;
        if (index >= 0) {
            const kr_decoder_layer *layer = &decoder->layers.items[index];
            want(copier, is_wanted,
                 KR_VALUES(node->inputs[KR_QUERY], layer->keys.fresh, layer->values.fresh));
            continue;
        }
        want(copier, is_wanted, (kr_values){node->input_count, node->inputs});
        kr_symbols symbols = kr_free_symbols(arena, module, node);
        for (int j = 0; j < symbols.count; j++) {
            const kr_node *binder = kr_dim_expr(module->dims, symbols.items[j])->binder;
            is_wanted[binder->id] |= !kr_producer_if(binder->inputs[0], KR_OP_PARAMETER);
        }
    }
    for (int i = 0; i < all.count; i++)
        if (is_wanted[all.items[i]->id])
            KR_PUSH(arena, nodes, all.items[i]);
    return nodes;
}

static kr_value *restate_positions(kr_builder *b, kr_copier *copier, const kr_decoder_call *call,
                                   const kr_value *value, int64_t offset)
{
    kr_shape shape = value->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = kr_substituted_dim(&copier->sizes, shape.dims[axis]);
    kr_value *positions = positions_in(b, call, shape);
    return kr_cast(b, offset ? kr_offset(b, positions, (double)offset) : positions, value->dtype);
}

static kr_value *attend(kr_builder *b, const kr_copier *copier, const kr_decoder_call *call,
                        const kr_decoder *decoder, int index)
{
    const kr_decoder_layer *layer = &decoder->layers.items[index];
    const kr_node *node = layer->attention;
    kr_attention fresh = {
        kr_copy_of(copier, node->inputs[KR_QUERY]), kr_copy_of(copier, layer->keys.fresh),
        kr_copy_of(copier, layer->values.fresh), .scale = node->attrs.composite.attention.scale,
        .softcap = node->attrs.composite.attention.softcap};
    return kr_cast(b, call->attend(b, call->argument, index, fresh), node->outputs->dtype);
}

kr_value *kr_call_decoder(kr_builder *b, const kr_decoder *decoder, const kr_decoder_call *call)
{
    kr_arena scratch = {b->ctx};
    kr_copier copier = kr_decoder_copier(&scratch, b, decoder, call);
    kr_value *logits = decoder->module->main->result->inputs[decoder->logits];
    kr_nodes nodes = kr_nodes_for(&copier, decoder, KR_VALUES(logits), true);
    for (int i = 0; i < nodes.count; i++) {
        const kr_node *node = nodes.items[i];
        const kr_positional *positional = as_positional(decoder, node);
        int layer = layer_of(decoder, node);
        kr_builder like = *b;
        like.origin = node->origin;
        if (positional)
            kr_set_copy(&copier, node->outputs,
                        restate_positions(&like, &copier, call, node->outputs, positional->offset));
        else if (layer >= 0)
            kr_set_copy(&copier, node->outputs, attend(&like, &copier, call, decoder, layer));
        else
            kr_copy_node(&copier, b, node);
    }
    logits = kr_copy_of(&copier, logits);
    kr_arena_clear(&scratch);
    return kr_rank(logits) == 2 ? kr_unsqueeze(b, logits, 1) : logits;
}

kr_value *kr_named_input(kr_builder *b, const char *name, kr_dtype dtype, kr_shape shape)
{
    KR_PUSH(b->arena, b->module->input_names, name);
    return kr_parameter(b, dtype, shape);
}

void kr_named_output(kr_builder *b, const char *name, kr_value *value)
{
    KR_PUSH(b->arena, b->module->output_names, name);
    kr_return(b, KR_VALUES(value));
}
