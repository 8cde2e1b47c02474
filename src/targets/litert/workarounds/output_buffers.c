/* Makes outputs that LiteRT's CompiledModel can read (seen in 2.4.1).
 *
 * It lends each output the application's buffer. A kernel that learns its result's size only while
 * running takes memory of its own instead: the first run then leaves the buffer unwritten, and the
 * second fails. So does a kernel that folds constant operands while it is prepared, if a kernel of
 * the first kind has put that off until the run. Such an output is copied by one more operator.
 * Only the written operators show which operands are constant.
 *
 * Python's get_tensor refuses an empty tensor that has memory of its own, so an output that may be
 * empty is copied for the same reasons. */
#include <string.h>

#include "ir/data_sizes.h"
#include "targets/litert/workarounds/workarounds.h"

/* The operands whose values decide a kernel's sizes, as a bit for each. */
static unsigned sizing_operands(kr_tfl_builtin builtin)
{
    switch (builtin) {
    case KR_TFL_WHERE:
    case KR_TFL_TRANSPOSE_CONV:
    case KR_TFL_RANDOM_UNIFORM:
    case KR_TFL_RANDOM_STANDARD_NORMAL: return 1;
    case KR_TFL_RESHAPE:
    case KR_TFL_BROADCAST_TO:
    case KR_TFL_TILE:
    case KR_TFL_PAD:
    case KR_TFL_PADV2:
    case KR_TFL_TOPK_V2:
    case KR_TFL_RESIZE_BILINEAR:
    case KR_TFL_RESIZE_NEAREST_NEIGHBOR: return 2;
    case KR_TFL_NON_MAX_SUPPRESSION_V4: return 4;
    case KR_TFL_SLICE:
    case KR_TFL_STRIDED_SLICE:
    case KR_TFL_UNSORTED_SEGMENT_SUM:
    case KR_TFL_UNSORTED_SEGMENT_PROD:
    case KR_TFL_UNSORTED_SEGMENT_MIN:
    case KR_TFL_UNSORTED_SEGMENT_MAX: return 2 | 4;
    case KR_TFL_RANGE: return 1 | 2 | 4;
    default: return 0;
    }
}

/* One such kernel in a region is enough for IF and WHILE, so they always count. Folded sizes are in
 * time, if `folded` is given. */
static bool may_size_late(const kr_out_op *op, const bool *folded)
{
    if (op->regions[0] ||
        (op->code == KR_TFL_TOPK_V2 && !kr_shape_is_static(op->inputs.items[0]->shape)))
        return true;
    for (unsigned i = 0, rest = sizing_operands(op->code); rest; i++, rest >>= 1) {
        if (!(rest & 1) || (int)i >= op->inputs.count)
            continue;
        const kr_out_tensor *sizes = op->inputs.items[i];
        if (!(sizes->data || (folded && folded[sizes->index])) || kr_shape_is_empty(sizes->shape))
            return true;
    }
    return false;
}

static bool may_fold(const kr_out_op *op, const bool *folded)
{
    switch (op->code) {
    case KR_TFL_SHAPE: return true;
    case KR_TFL_CONCATENATION:
    case KR_TFL_GATHER:
    case KR_TFL_MUL:
    case KR_TFL_RANGE:
    case KR_TFL_REDUCE_PROD:
    case KR_TFL_RESHAPE:
    case KR_TFL_STRIDED_SLICE:
    case KR_TFL_TILE: break;
    default: return false;
    }
    for (int i = 0; i < op->inputs.count; i++)
        if (!op->inputs.items[i]->data && !folded[op->inputs.items[i]->index])
            return false;
    return true;
}

/* Neither of these kernels folds. Every release has SLICE, but only BROADCAST_TO has every type. */
static kr_out_tensor *unfolded_copy(kr_emitter *e, kr_out_tensor *x)
{
    kr_shape flat = KR_SHAPE(kr_static_count(x->shape));
    kr_out_tensor *all = x->shape.rank == 1 ? x : kr_tfl_reshape(e, x, flat);
    kr_out_tensor *size = kr_emit_size_list(e, flat), *copy = kr_tfl_tensor_like(e, x, flat);
    if (kr_dtype_in(x->dtype, KR_ONLY(KR_F32) | KR_INDICES))
        kr_tfl_add(e, KR_TFL_SLICE, KR_TENSORS(all, kr_emit_size(e, 0), size), NULL, copy);
    else
        kr_tfl_add(e, KR_TFL_BROADCAST_TO, KR_TENSORS(all, size), NULL, copy);
    return x->shape.rank == 1 ? copy : kr_tfl_reshape(e, copy, x->shape);
}

/* This kernel never folds either, and needs no sizes. */
static kr_out_tensor *cast_to_own_type(kr_emitter *e, kr_out_tensor *x)
{
    return kr_tfl_add(e, x->dtype == KR_U64 ? KR_TFL_BITCAST : KR_TFL_CAST, KR_TENSORS(x), NULL,
                      kr_tfl_tensor_like(e, x, x->shape));
}

void kr_tfl_protect_outputs(kr_emitter *e)
{
    kr_out_graph *graph = e->graph;
    bool *folded = KR_NEW(e->arena, bool, graph->tensors.count), is_put_off = false;
    for (int i = 0; i < graph->ops.count; i++) {
        const kr_out_op *op = graph->ops.items[i];
        folded[op->outputs.items[0]->index] = may_fold(op, folded);
        is_put_off |= may_size_late(op, NULL);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        kr_out_tensor **output = &graph->outputs.items[i], *x = *output;
        bool is_folded = folded[x->index], is_static = kr_shape_is_static(x->shape);
        if (kr_shape_may_be_empty(e->builder->dims, x->shape) &&
            (is_folded || may_size_late(x->producer, folded)))
            *output = cast_to_own_type(e, x);
        else if (is_static && is_put_off && (is_folded || may_size_late(x->producer, NULL)))
            *output = is_folded ? unfolded_copy(e, x) : kr_tfl_reshape(e, x, x->shape);
        x->is_output = false;
        (*output)->is_output = true;
    }
}

static const char *padding_flag(const kr_module *module)
{
    for (int i = 0; i < module->origins.count; i++)
        if (strcmp(module->origins.items[i]->op, "NonMaxSuppression") == 0)
            return "--nms fixed";
    return "--pad-outputs";
}

void kr_tfl_tell_of_data_sizes(kr_module *module)
{
    kr_values results = kr_graph_results(module->main);
    int first = 0;
    while (first < results.count && kr_shape_is_static(results.items[first]->shape))
        first++;
    if (first == results.count)
        return;

    kr_arena scratch = {module->ctx};
    kr_data_sizes sizes = kr_find_data_sizes(&scratch, module);
    int count = 0;
    bool is_bounded = true;
    for (int i = results.count - 1; i >= 0; i--) {
        if (!kr_data_axes(sizes, results.items[i]->shape))
            continue;
        first = i;
        count++;
        is_bounded &= kr_bound_shape(sizes, results.items[i]->shape, &(kr_shape){0});
    }
    if (count)
        kr_notify(module->ctx,
                  "the size of the output \"%s\"%s depends on data, so the file runs on LiteRT's "
                  "Interpreter, but not on CompiledModel; %s pads outputs to a fixed size%s",
                  kr_printable(&scratch, module->output_names.items[first]),
                  count > 1 ? kr_format(&scratch, " (and of %d more)", count - 1) : "",
                  padding_flag(module),
                  is_bounded ? "" : ", once --shape, --dim or the model itself sets a limit");
    kr_arena_clear(&scratch);
}
