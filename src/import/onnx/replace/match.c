/* Finding what a replacement names. */
#include <string.h>

#include "import/onnx/replace/edit.h"

typedef struct matcher {
    kr_context *ctx;
    const kr_proto_model *model;
    const kr_replacement *r;
    const char *title; /* of the node, once it is found */
} matcher;

const char *kr_tensorflow_name(kr_arena *arena, const char *name, int width)
{
    char *text = KR_NEW(arena, char, 2 * (int64_t)strlen(name) + 3);
    char *end = stpcpy(text, *name == '/' ? "wa" : "");
    for (; *name; name++) {
        if (*name == ':')
            end = stpcpy(end, width == 1 ? "_" : "__");
        else
            *end++ = *name;
    }
    return text;
}

/* Both are respelled, since onnx2tf also saves models with its own names. */
static bool is_respelling(kr_arena *arena, const char *a, const char *b)
{
    for (int width = 1; width <= 2; width++) {
        const char *first = kr_tensorflow_name(arena, a, width);
        if (strcmp(first, kr_tensorflow_name(arena, b, width)) == 0)
            return true;
    }
    return false;
}

/* The index of the first that has this name; or else of the only other spelling of it; or -1. */
static int index_of(const matcher *m, const char *name, kr_names names)
{
    int found = *name ? kr_name_index(names, name) : -1;
    if (found >= 0 || !*name)
        return found;
    kr_arena *arena = &m->ctx->arena, scratch = {m->ctx};
    for (int i = 0; i < names.count; i++) {
        if (!is_respelling(&scratch, name, names.items[i]))
            continue;
        if (found >= 0 && strcmp(names.items[found], names.items[i]) != 0)
            kr_reject_replacement(m->ctx, m->r,
                                  kr_format(arena, "\"%s\" could mean \"%s\" or \"%s\"",
                                            kr_printable(arena, name),
                                            kr_printable(arena, names.items[found]),
                                            kr_printable(arena, names.items[i])),
                                  "spell it as the model does");
        found = found < 0 ? i : found;
    }
    kr_arena_clear(&scratch);
    return found;
}

static int require_index(const matcher *m, const char *what, const char *name, kr_names names)
{
    int index = index_of(m, name, names);
    if (index < 0)
        kr_reject_name(m->ctx, m->r, m->title, what, name, names);
    return index;
}

static kr_edit find_node(const matcher *m)
{
    kr_proto_graph *const *graphs = m->model->graphs.items;
    kr_arena scratch = {m->ctx};
    kr_names names = {0};
    for (int g = 0; g < m->model->graphs.count; g++)
        for (int i = 0; i < graphs[g]->nodes.count; i++)
            KR_PUSH(&scratch, names, graphs[g]->nodes.items[i]->name);
    int index = require_index(m, "node", m->r->node, names);
    for (int i = 0; i < names.count; i++)
        if (i != index && strcmp(names.items[i], names.items[index]) == 0)
            kr_reject_replacement(m->ctx, m->r, "several nodes have that name",
                                  "give the model's nodes distinct names");
    kr_arena_clear(&scratch);

    for (; index >= (*graphs)->nodes.count; graphs++)
        index -= (*graphs)->nodes.count;
    return (kr_edit){m->r, m->r->kind, *graphs, (*graphs)->nodes.items[index], m->r->parameter};
}

/* The opset in which this attribute of the operator became its input 1, or 0. */
static int moved_in(const char *op, const char *name)
{
    if (strcmp(name, "split") == 0)
        return strcmp(op, "Split") == 0 ? 13 : 0;
    if (strcmp(name, "axes") != 0)
        return 0;
    if (strcmp(op, "ReduceSum") == 0 || strcmp(op, "Squeeze") == 0 || strcmp(op, "Unsqueeze") == 0)
        return 13;
    return strncmp(op, "Reduce", strlen("Reduce")) == 0 ? 18 : 0;
}

/* Such a parameter answers to its name in either form. */
static bool match_moved(const matcher *m, kr_edit *edit)
{
    kr_names inputs = edit->node->input_names;
    int since = moved_in(edit->node->op, edit->name);
    bool has_values = edit->kind == KR_REPLACE_ATTRIBUTE || edit->kind == KR_REPLACE_INPUT;
    if (!since || !has_values || !inputs.count ||
        (edit->kind == KR_REPLACE_INPUT && index_of(m, edit->name, inputs) >= 0))
        return false;
    edit->kind = KR_REPLACE_ATTRIBUTE;
    if (kr_proto_opset_version(m->model->opsets, "") >= since) {
        edit->kind = KR_REPLACE_INPUT;
        edit->index = 1;
        edit->name = inputs.count > 1 ? inputs.items[1] : "";
    }
    return true;
}

static void match_tensor(const matcher *m, kr_edit *edit, const char *what, kr_names names)
{
    edit->index = require_index(m, what, edit->name, names);
    edit->name = names.items[edit->index];
}

/* An operator refuses an attribute that it does not read, but a function takes any. */
static void match_attribute(const matcher *m, const kr_edit *edit)
{
    kr_arena *arena = &m->ctx->arena;
    const char *signature = kr_proto_signature(arena, edit->node->op, edit->node->overload);
    for (int g = 0; g < m->model->graphs.count; g++) {
        const kr_proto_graph *function = m->model->graphs.items[g];
        if (!function->signature || strcmp(function->signature, signature) != 0)
            continue;
        kr_names names = {0};
        for (int i = 0; i < edit->node->attributes.count; i++)
            KR_PUSH(arena, names, edit->node->attributes.items[i]->name);
        for (int i = 0; i < function->defaults.count; i++)
            KR_PUSH(arena, names, function->defaults.items[i]->name);
        if (kr_has_name(names, edit->name))
            return;
        kr_reject_name(m->ctx, m->r, m->title, "attribute", edit->name, names);
    }
}

static void require_op(const matcher *m, const kr_proto_node *node, const char *op)
{
    if (strcmp(node->op, op) != 0 || !node->input_names.count)
        kr_reject_replacement(
            m->ctx, m->r, kr_format(&m->ctx->arena, "its keys are for %s, not %s", op, m->title),
            "");
}

kr_edit kr_match_replacement(const kr_proto_model *model, const kr_replacement *r)
{
    matcher m = {model->ctx, model, r, "the model"};
    kr_arena *arena = &m.ctx->arena;
    kr_edit edit = find_node(&m);
    const kr_proto_node *node = edit.node;
    m.title = kr_format(arena, "node \"%s\" (%s)", kr_printable(arena, node->name),
                        kr_printable(arena, node->op));
    if (match_moved(&m, &edit))
        return edit;
    switch (r->kind) {
    case KR_REPLACE_ATTRIBUTE: match_attribute(&m, &edit); break;
    case KR_REPLACE_INPUT:
    case KR_TRANSPOSE_INPUT: match_tensor(&m, &edit, "input", node->input_names); break;
    case KR_TRANSPOSE_OUTPUT: match_tensor(&m, &edit, "output", node->output_names); break;
    case KR_REPLACE_SLICE: require_op(&m, node, "Slice"); break;
    case KR_REPLACE_UNSQUEEZE: require_op(&m, node, "Unsqueeze"); break;
    default:
        require_op(&m, node, "ConvTranspose");
        kr_reject_replacement(m.ctx, r,
                              "this form describes TensorFlow's channels-last operator, and has no "
                              "meaning in the source's axis order",
                              "replace the attributes output_shape, strides, dilations, pads or "
                              "auto_pad");
    }
    return edit;
}
