/* Making replacements, by editing a model that has been read and is not yet linked. What depends
 * on types becomes a node of its own, which is imported like any other. */
#ifndef KR_IMPORT_ONNX_REPLACE_EDIT_H
#define KR_IMPORT_ONNX_REPLACE_EDIT_H

#include "import/onnx/replace/replacement.h"
#include "import/onnx/structure.h"

/* A replacement, and what it names. */
typedef struct kr_edit {
    const kr_replacement *replacement;
    kr_replacement_kind kind; /* its own, unless the opset has that parameter in the other form */
    kr_proto_graph *graph;
    kr_proto_node *node;
    const char *name; /* of the attribute or tensor, as the model has it; "" for an omitted input */
    int index;        /* of the first input or output that has it */
} kr_edit;

/* ---- match.c ---- */

/* Fails unless the replacement names exactly one thing, of a kind that it can change. */
kr_edit kr_match_replacement(const kr_proto_model *model, const kr_replacement *r);

/* ---- foreign.c ---- */

/* For a foreign replacement. The edit has no node if it is to be skipped. */
kr_edit kr_match_foreign(const kr_proto_model *model, const kr_replacement *r);

/* ---- apply.c ---- */

void kr_apply_replacements(kr_proto_model *model, kr_replacements all);

/* Once the model is linked. */
void kr_tell_of_idle_replacements(const kr_proto_model *model);

/* Whether the input is the scales or sizes of a Resize that lists no axes. */
bool kr_sizes_every_axis(const kr_edit *edit);

/* ---- operators.c ---- */

/* The values take the type of input 0, if there is one, and are otherwise int64. Spatial values
 * are a Resize's scales or sizes, and have its data as input 1. */
extern const kr_onnx_op kr_values_operator, kr_spatial_values_operator, kr_permute_operator,
    kr_strided_slice_operator;

/* A replacement's values in a dtype. Fails if that cannot hold them. */
const kr_constant *kr_replaced_values(kr_context *ctx, const kr_replacement *r, kr_dtype dtype);

#endif
