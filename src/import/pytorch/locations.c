/* Where a node came from in the user's Python. */
#include <string.h>

#include "import/pytorch/program.h"

static const char *text_at(kr_arena *arena, const kr_json *metadata, const char *key)
{
    const kr_json *text = kr_json_member(metadata, key);
    return kr_json_is_string(text) ? kr_json_string(arena, text) : "";
}

/* The stack has "key,path,class" for each module, from the outermost, with semicolons between. */
static const char *module_path(kr_arena *scratch, const char *stack)
{
    const char *last = strrchr(stack, ';'), *path = strchr(last ? last : stack, ',');
    if (!path || strstr(path, "_empty_nn_module_stack"))
        return "";
    return kr_string_from(scratch, path + 1, strcspn(path + 1, ","));
}

/* The innermost frame that is not PyTorch's own; or NULL. Each is a line that names a file, and
 * most have another with the source. */
static char *users_frame(kr_arena *scratch, const char *trace)
{
    char *chosen = NULL;
    for (const char *frame = strstr(trace, "File \""), *next; frame; frame = next) {
        next = strstr(frame + 1, "File \"");
        char *copy = kr_string_from(scratch, frame, next ? (size_t)(next - frame) : strlen(frame));
        if (!strstr(copy, "/torch/") && !strstr(copy, "\\torch\\") && !strstr(copy, "\"torch/"))
            chosen = copy;
    }
    return chosen;
}

void kr_locate_node(kr_arena *arena, const kr_json *metadata, kr_flow_node *node)
{
    kr_arena scratch = {arena->ctx};
    const char *path = module_path(&scratch, text_at(&scratch, metadata, "nn_module_stack"));
    if (*path)
        node->name = kr_format(arena, "%s/%s", path, node->name);

    char *frame = users_frame(&scratch, text_at(&scratch, metadata, "stack_trace"));
    if (frame) {
        char *source = frame + strcspn(frame, "\n");
        if (*source)
            *source++ = 0;
        source += strspn(source, " ");
        source[strcspn(source, "\n")] = 0;
        node->traceback = kr_format(arena, "\n  %s%s%s", kr_printable(&scratch, frame),
                                    *source ? "\n    " : "", kr_printable(&scratch, source));
    }
    kr_arena_clear(&scratch);
}
