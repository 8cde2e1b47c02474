#include "passes/quantize/parts.h"

#include <string.h>

#include "passes/simplify/match.h"

enum { MOST_SEPARATE_CHANNELS = 16 };

/* Of a value that is not only moved. */
typedef struct kr_source_bands {
    int axis, count; /* a count of 1 is for all channels */
    uint8_t of[MOST_SEPARATE_CHANNELS];
} source_bands;

static uint8_t band_of(double magnitude)
{
    return (uint8_t)fmin(fmax(ceil(log2(magnitude) / 2) + KR_BANDS / 2.0, 0), KR_BANDS - 1);
}

/* Channels of probabilities, or of what a ReLU lets through, differ only by chance. */
static bool has_separate_channels(const kr_value *value, const kr_statistics *s)
{
    const kr_node *node = value->node;
    bool is_affine =
        (node->op == KR_OP_MUL || node->op == KR_OP_ADD) && kr_constant_of(node->inputs[1]);
    return (kr_is_layer(node) || is_affine) && !node->activation && s->channels &&
           s->channel_count <= MOST_SEPARATE_CHANNELS;
}

static source_bands bands_at_source(const kr_value *value, const kr_statistics *s)
{
    kr_op op = value->node->op;
    if (op == KR_OP_SIGMOID || op == KR_OP_SOFTMAX)
        return (source_bands){0, 1, {band_of(1)}};
    if (!has_separate_channels(value, s))
        return (source_bands){0, 1, {band_of(kr_magnitude(s->extremes))}};
    source_bands each = {s->channel_axis, (int)s->channel_count};
    for (int c = 0; c < each.count; c++)
        each.of[c] = band_of(kr_magnitude(s->channels[c]));
    return each;
}

static bool only_moves(const kr_node *node)
{
    return kr_op_is(node->op, KR_MOVES_DATA) && node->op != KR_OP_SELECT;
}

kr_parts kr_find_parts(const kr_plan *plan, kr_statistics *const *statistics)
{
    int value_count = plan->c->module->value_count;
    uint32_t *bands = KR_NEW(plan->builder.arena, uint32_t, value_count);
    source_bands *sources = KR_NEW(plan->builder.arena, source_bands, value_count);
    KR_FOR_NODES (node, plan->order) {
        KR_FOR_OUTPUTS (y, node) {
            if (y->dtype != KR_F32)
                continue;
            sources[y->id] = bands_at_source(y, statistics[y->id]);
            for (int c = 0; c < sources[y->id].count && !only_moves(node); c++)
                bands[y->id] |= 1U << sources[y->id].of[c];
            for (int i = 0; i < node->input_count && only_moves(node); i++)
                bands[y->id] |= bands[node->inputs[i]->id];
        }
    }
    return (kr_parts){bands, sources};
}

/* The first band has only zeros, or next to that. */
bool kr_has_parts(kr_parts parts, const kr_value *value)
{
    uint32_t bands = parts.bands ? parts.bands[value->id] & ~1U : 0;
    return (bands & (bands - 1)) != 0;
}

static bool is_traced(kr_parts parts, const kr_tape_entry *entry, int operand)
{
    const kr_value *value = entry->node->inputs[operand];
    return entry->producers[operand] >= 0 && only_moves(value->node) && kr_has_parts(parts, value);
}

static kr_array bands_of_operand(kr_arena *arena, kr_parts parts, const kr_tape_entry *entry,
                                 int operand, const kr_array *moved)
{
    if (is_traced(parts, entry, operand))
        return moved[entry->producers[operand]];
    const kr_value *value = entry->node->inputs[operand];
    source_bands source = parts.sources[value->id];
    if (only_moves(value->node))
        source = (source_bands){0, 1, {(uint8_t)ilogb(parts.bands[value->id] | 1)}};
    kr_array bands = {KR_U8, entry->call.inputs[operand].shape};
    bands.bytes = kr_arena_reserve(arena, kr_array_count(&bands), 1);
    kr_strides strides = {0};
    strides.of[source.axis] = source.count > 1;
    kr_fill_strided(&bands, source.of, &strides);
    return bands;
}

/* The bands take the way that the elements took. */
const uint8_t *kr_bands_of_output(kr_arena *arena, kr_parts parts, kr_tape tape, int output)
{
    const kr_tape_entry *last = &tape.items[tape.count - 1];
    bool *is_needed = KR_NEW(arena, bool, tape.count);
    if (is_traced(parts, last, output))
        is_needed[last->producers[output]] = true;
    for (int n = tape.count - 2; n >= 0; n--)
        for (int i = 0; i < tape.items[n].call.input_count && is_needed[n]; i++)
            if (is_traced(parts, &tape.items[n], i))
                is_needed[tape.items[n].producers[i]] = true;

    kr_array *moved = KR_NEW(arena, kr_array, tape.count);
    for (int n = 0; n < tape.count; n++) {
        kr_call call = tape.items[n].call;
        if (!is_needed[n])
            continue;
        kr_array *inputs = KR_COPY(arena, kr_array, call.inputs, call.input_count);
        for (int i = 0; i < call.input_count; i++)
            if (inputs[i].dtype == KR_F32)
                inputs[i] = bands_of_operand(arena, parts, &tape.items[n], i, moved);
        moved[n] = kr_rerun_call(arena, call, inputs, (kr_array){KR_U8, call.outputs->shape});
    }
    return bands_of_operand(arena, parts, last, output, moved).bytes;
}
