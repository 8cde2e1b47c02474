/* Giving a model of any format the interface that the options ask for: --input, --output, --freeze,
 * --shape, --dim, --batch and --pad-outputs.
 *
 * The builder folds and merges as it goes, so a finished graph has lost tensors that a user may
 * name. A cut is therefore made while building: the tensor becomes a parameter or a constant of
 * the core graph, and the reader builds only what lies between the cuts and the outputs. */
#ifndef KR_IMPORT_SURGERY_SURGERY_H
#define KR_IMPORT_SURGERY_SURGERY_H

#include "import/reader.h"

/* The part of a model that is to be imported. */
typedef struct kr_part {
    kr_context *ctx;
    kr_model *model;
    kr_import_options options;
    kr_tensor_specs inputs; /* the cuts, frozen ones included, and then the model's own */
    kr_names outputs;
    kr_names batch_symbols; /* the source's, which --batch replaces */
    bool is_probe;          /* --shape and --dim may name what a later cut will add */
} kr_part;

static inline bool kr_is_cut(const kr_part *part)
{
    return part->options.inputs.count || part->options.outputs.count || part->options.frozen.count;
}

/* ---- cut.c ---- */

/* Selects the part that the options name: without any, the whole. */
kr_part kr_cut(kr_context *ctx, kr_model *model, const kr_import_options *options);

/* ---- part.c ---- */

/* Gives the part its inputs, and has the reader select it. */
void kr_select_part(kr_part *part, kr_tensor_specs cuts);

/* Imports the part that was last selected, into a new module. */
kr_import kr_import_part(const kr_part *part, kr_dims *dims);

/* ---- inputs.c ---- */

const kr_shape_option *kr_given_shape(const kr_import_options *options, const char *input);
bool kr_can_be_input(const kr_part *part, const kr_tensor_spec *input);

/* Gives the module a parameter for each input. Returns those, or the values of frozen ones. */
kr_named_values kr_declare_inputs(const kr_part *part, kr_builder *b);

/* ---- probe.c ---- */

/* Replaces the declared types of tensors inside the model with those that are inferred, given the
 * cuts, where what computes them can be imported. */
void kr_infer_types(const kr_part *part, kr_tensor_specs cuts, kr_tensor_specs tensors);

/* ---- freeze.c ---- */

/* The tensor with the value, which is fitted to its type. */
kr_tensor_spec kr_freeze(const kr_part *part, kr_tensor_spec tensor, kr_freeze_option given);

/* ---- prune.c ---- */

/* Drops the inputs that are frozen or no longer needed. */
void kr_prune_inputs(const kr_part *part, kr_import *import);

/* ---- pad_outputs.c and harmless_padding.c ---- */

/* Leaves no output a size that depends on data. Fails if one has no bound. */
void kr_pad_outputs(kr_module *module, bool adds_counts);

/* Undoes those of the module's trimmings without which the outputs only gain rows at their end. */
void kr_keep_harmless_padding(kr_module *module);

/* ---- batch.c ---- */

kr_import kr_import_batch(kr_part part);

#endif
