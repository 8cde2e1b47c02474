/* --pad-outputs and --nms fixed. The graph computes with the true sizes, so no node sees padding.
 * Only its outputs are padded, each to the most that it can hold. */
#include "import/surgery/surgery.h"
#include "ir/build.h"
#include "ir/data_sizes.h"
#include "ir/schedule.h"

/* Adds zeros by gathering, so that every runtime can tell the result's size from the indices. */
static kr_value *padded(kr_builder *b, kr_value *x, int axis, kr_dim size)
{
    kr_value *zeros = kr_full(b, x->dtype, kr_shape_with(x->shape, axis, 1), 0);
    kr_value *count = kr_dim_scalar(b, KR_I32, kr_size(x, axis));
    kr_value *rows = kr_binary(b, KR_OP_MIN, kr_iota(b, size), count);
    return kr_gather(b, kr_concat(b, KR_VALUES(x, zeros), axis), rows, axis);
}

static void pad_output(kr_builder *b, kr_data_sizes sizes, int index)
{
    kr_value *x = b->graph->result->inputs[index];
    kr_shape bound;
    if (!kr_bound_shape(sizes, x->shape, &bound))
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "the output \"%s\" cannot be padded, since nothing bounds its size\n"
                "fix or bound the inputs' sizes with --shape or --dim, or have the model keep at "
                "most some number of rows, as in x[:100]",
                kr_printable(b->arena, b->module->output_names.items[index]));
    for (int axis = 0; axis < bound.rank; axis++)
        if (kr_size(x, axis) != bound.dims[axis])
            x = padded(b, x, axis, bound.dims[axis]);
    kr_node_set_input(b->module, b->graph->result, index, x);
}

static void add_count(kr_builder *b, const char *output, kr_dim size)
{
    kr_module *module = b->module;
    const char *stem = kr_format(b->arena, "%s_count", output), *name = stem;
    for (int number = 2;
         kr_has_name(module->output_names, name) || kr_has_name(module->input_names, name);
         number++)
        name = kr_format(b->arena, "%s_%d", stem, number);
    KR_PUSH(b->arena, module->output_names, name);
    kr_return(b, KR_VALUES(kr_dim_scalar(b, KR_I32, size)));
}

/* Adds the size to the list, and returns whether it is new there. */
static bool note(kr_arena *arena, kr_symbols *counted, kr_dim size)
{
    for (int i = 0; i < counted->count; i++)
        if (counted->items[i] == size)
            return false;
    KR_PUSH(arena, *counted, size);
    return true;
}

void kr_pad_outputs(kr_module *module, bool adds_counts)
{
    kr_builder b = kr_builder_for(module);
    b.reason = "to pad an output";
    kr_data_sizes sizes = kr_find_data_sizes(b.arena, module);
    int count = module->output_names.count;
    kr_shape *shapes = KR_NEW(b.arena, kr_shape, count);
    for (int i = 0; i < count; i++)
        shapes[i] = b.graph->result->inputs[i]->shape;

    kr_symbols counted = {0};
    for (int i = 0; i < module->trimmings.count; i++) {
        kr_trimming trimming = module->trimmings.items[i];
        note(b.arena, &counted, kr_dim_min(b.dims, trimming.count, trimming.rows));
    }
    kr_keep_harmless_padding(module);
    for (int i = 0; i < count; i++) {
        pad_output(&b, sizes, i);
        for (int axis = 0; adds_counts && axis < shapes[i].rank; axis++) {
            kr_dim size = shapes[i].dims[axis];
            if (kr_depends_on_data(sizes, size) && note(b.arena, &counted, size))
                add_count(&b, module->output_names.items[i], size);
        }
    }
}
