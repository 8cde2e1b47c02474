/* Which of the entries that were written for onnx2tf mean the same in any layout. Most others
 * repair its own transposes, and would break a graph that is right. */
#include <string.h>

#include "import/onnx/replace/edit.h"

static const char advice[] = "to change what the model computes, write it with the source's names "
                             "and axis order for kerf convert --replace";

static bool follows_axes(const char *attribute)
{
    kr_names others =
        KR_NAMES("batch_dims", "ends", "equation", "output_shape", "paddings", "pads", "perm",
                 "scales", "shape", "split", "starts", "transA", "transB", "value", "value_ints");
    return strstr(attribute, "axis") || strstr(attribute, "axes") || kr_has_name(others, attribute);
}

/* A Resize's height and width, or a lone number that is not an index. */
static bool has_no_layout(const kr_edit *edit)
{
    kr_names take_numbers = KR_NAMES("Add", "Clip", "Div", "Max", "Min", "Mul", "NonMaxSuppression",
                                     "Pow", "Sub", "TopK");
    int count = edit->replacement->values.count;
    return kr_sizes_every_axis(edit) ? count == 1 || count == 2
                                     : count == 1 && kr_has_name(take_numbers, edit->node->op);
}

typedef struct attempt {
    const kr_proto_model *model;
    kr_edit edit;
} attempt;

static void match(void *argument)
{
    attempt *a = argument;
    a->edit = kr_match_replacement(a->model, a->edit.replacement);
}

kr_edit kr_match_foreign(const kr_proto_model *model, const kr_replacement *r)
{
    kr_context *ctx = model->ctx;
    attempt a = {model, {r}};
    bool has_values = r->kind == KR_REPLACE_ATTRIBUTE || r->kind == KR_REPLACE_INPUT;
    if (has_values && !kr_try(ctx, match, &a)) {
        if (ctx->error.status != KR_FILE_ERROR)
            kr_rethrow(ctx);
        kr_notify(ctx, "%s, so the entry is skipped; %s", ctx->error.cause, advice);
        return (kr_edit){r};
    }
    if (has_values &&
        (a.edit.kind == KR_REPLACE_ATTRIBUTE ? !follows_axes(a.edit.name) : has_no_layout(&a.edit)))
        return a.edit;
    kr_notify(ctx, "%s: \"%s\"%s%s depends on onnx2tf's own layout, so the entry is skipped; %s",
              r->place, kr_printable(&ctx->arena, r->node), *r->parameter ? ", " : "",
              kr_printable(&ctx->arena, r->parameter), advice);
    return (kr_edit){r};
}
