/* Giving the model another interface: --input, --output, --freeze and --batch.
 *
 * Cuts are made in the file's own graph, before it is linked, so what is cut away is never read. A
 * frozen tensor is cut too, and the importer puts its value in the place of that input. */
#ifndef KR_IMPORT_ONNX_SURGERY_SURGERY_H
#define KR_IMPORT_ONNX_SURGERY_SURGERY_H

#include "import/onnx/importer.h"

/* ---- cut.c ---- */

static inline bool kr_cuts_model(const kr_import_options *options)
{
    return options->inputs.count || options->outputs.count || options->frozen.count;
}

/* Cuts and links a model that has just been read. Returns the options with which to import it. */
kr_import_options kr_cut_model(kr_proto_model *model, const kr_import_options *options);

/* ---- edit.c ---- */

const kr_proto_info *kr_info_named(kr_proto_infos infos, const char *name);
const kr_shape_option *kr_given_shape(const kr_import_options *options, const char *input);

/* The declaration of an input of the source that has no initializer, or NULL. */
const kr_proto_info *kr_source_input(const kr_proto_graph *graph, const char *name);

/* Links the model with `inputs` before its other inputs, and with these outputs, if any. */
void kr_link_between(kr_proto_model *model, const kr_import_options *options, kr_proto_infos inputs,
                     kr_names outputs);

/* ---- lookup.c ---- */

/* The tensor of the main graph that a name given to the option means. */
const char *kr_find_tensor(const kr_proto_model *model, const char *option, const char *name);

/* ---- probe.c ---- */

/* The types of tensors of the model, once `cuts` are inputs: inferred, or else as declared, or else
 * without an element type. */
kr_proto_infos kr_probe_types(const kr_proto_model *model, const kr_import_options *options,
                              kr_proto_infos cuts, kr_names tensors);

/* ---- freeze.c ---- */

/* Fits the value to the tensor's type, completes that type from it, and adds it to the options. */
void kr_freeze(kr_proto_model *model, kr_import_options *options, kr_freeze_option given,
               kr_proto_info *type);

/* NULL unless the tensor is frozen. The value is a scalar, or has the tensor's shape. */
const kr_constant *kr_frozen_value(const kr_import_options *options, const char *tensor);

/* ---- prune.c ---- */

/* If the model was cut, drops the inputs that are frozen or no longer needed. */
void kr_prune_inputs(kr_import *import, const kr_proto_model *model,
                     const kr_import_options *options);

/* ---- batch.c ---- */

/* Imports a source as it is, but for the sizes that `options->batch` replaces. */
typedef kr_import kr_source_importer(const void *source, const kr_import_options *options,
                                     kr_dims *dims);

kr_import kr_import_batch(kr_context *ctx, kr_source_importer *import_source, const void *model,
                          kr_import_options options);

#endif
