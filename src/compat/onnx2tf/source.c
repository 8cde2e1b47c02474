/* Questions about the ONNX graph. */
#include <string.h>

#include "compat/onnx2tf/request.h"
#include "import/onnx/replace/replacement.h"

bool kr_is_one_of(const kr_proto_node *node, const char *operators)
{
    while (node && *operators) {
        size_t length = strcspn(operators, " ");
        if (strncmp(operators, node->op, length) == 0 && !node->op[length])
            return true;
        operators += length + (operators[length] == ' ');
    }
    return false;
}

const char *kr_source_spelling(const kr_request *r, const char *name)
{
    kr_arena scratch = {r->ctx};
    kr_names tensors = kr_proto_tensor_names(&scratch, r->source);
    const char *found = name;
    bool is_exact = kr_has_name(tensors, name);
    for (int i = 0; !is_exact && i < tensors.count; i++)
        if (strcmp(kr_tensorflow_name(&scratch, tensors.items[i], 2), name) == 0)
            found = tensors.items[i];
    kr_arena_clear(&scratch);
    return found;
}
