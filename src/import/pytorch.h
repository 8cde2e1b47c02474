/* The reader of the archives that torch.export.save writes, as it is seen from outside its folder.
 */
#ifndef KR_IMPORT_PYTORCH_H
#define KR_IMPORT_PYTORCH_H

#include "import/reader.h"

#define KR_SAVE_ADVICE                                                                             \
    "in PyTorch 2.9 or later, write one with: "                                                    \
    "torch.export.save(torch.export.export(model.eval(), example_inputs), \"model.pt2\")"

/* Whether it is a zip archive, which is all that can be told without reading it. */
bool kr_may_be_pytorch(const kr_mapping *file);

kr_model *kr_open_pytorch(kr_context *ctx, const char *path, const kr_mapping *file);

/* A line for each operator, with its name, a tab, and the forms that are refused. */
const char *kr_list_pytorch_operators(kr_arena *arena);

#endif
