/* A node's attributes. */
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/replace/replacement.h"

/* What a reference means in a call: the call's attribute, else the default, else nothing. */
static const kr_proto_attribute *follow(const kr_onnx_node *node, const char *reference)
{
    const kr_onnx_node *call = node->scope->call;
    if (!call)
        kr_fail(node->builder.ctx, KR_INVALID_MODEL,
                "it refers to an attribute of a function, but is not in one");
    for (int i = 0; i < call->attribute_count; i++)
        if (strcmp(call->attributes[i].name, reference) == 0)
            return call->attributes[i].value;
    kr_proto_attributes defaults = call->proto->function->defaults;
    for (int i = 0; i < defaults.count; i++)
        if (strcmp(defaults.items[i]->name, reference) == 0)
            return defaults.items[i];
    return NULL;
}

/* ONNX's checker allows any name that starts with two underscores. The others are hints that went
 * with opset 7. */
static bool is_annotation(const kr_proto_node *node, const char *name)
{
    kr_names hints = KR_NAMES("broadcast", "consumed_inputs", "is_test", "output_sequence");
    return strncmp(name, "__", 2) == 0 ||
           (!*node->domain && node->opset < 7 && kr_has_name(hints, name));
}

void kr_bind_attributes(kr_onnx_node *node)
{
    kr_proto_attributes written = node->proto->attributes;
    node->attributes = KR_NEW(node->builder.arena, kr_bound_attribute, written.count);
    for (int i = 0; i < written.count; i++) {
        const kr_proto_attribute *attribute = written.items[i];
        const kr_proto_attribute *value =
            *attribute->reference ? follow(node, attribute->reference) : attribute;
        if (value)
            node->attributes[node->attribute_count++] = (kr_bound_attribute){
                attribute->name, value, .asked = is_annotation(node->proto, attribute->name)};
    }
}

/* kerf knows every attribute of a standard operator, so any other is a slip; unless it is one that
 * became an input in some opset, or a second value of a Constant. Operators of other domains gain
 * attributes without a new version. */
static bool is_misspelt(const kr_onnx_node *node, const char *name)
{
    kr_names moved = KR_NAMES("axes", "axis", "ends", "k", "max", "min", "pads", "scales", "shape",
                              "starts", "value");
    return !*node->proto->domain && !kr_is_own_operator(node) && !kr_has_name(moved, name) &&
           strcmp(node->proto->op, "Constant") != 0;
}

void kr_require_attributes_asked(const kr_onnx_node *node)
{
    kr_context *ctx = node->builder.ctx;
    for (int i = 0; i < node->attribute_count; i++) {
        const kr_bound_attribute *a = &node->attributes[i];
        if (a->asked)
            continue;
        if (a->value->replacement && a->value->replacement->is_foreign) {
            kr_notify(ctx, "%s: the operator has no attribute \"%s\"; the entry is skipped",
                      a->value->replacement->place, kr_printable(&ctx->arena, a->name));
            continue;
        }
        if (a->value->replacement)
            kr_reject_name(ctx, a->value->replacement, "the operator", "attribute", a->name,
                           a->known);
        const char *name = kr_printable(&ctx->arena, a->name);
        if (!is_misspelt(node, a->name))
            kr_fail(ctx, KR_UNSUPPORTED, "kerf does not know its attribute \"%s\" in opset %d",
                    name, node->proto->opset);
        kr_notify(ctx, "%s has no attribute \"%s\" in opset %d, so that is ignored", node->op->name,
                  name, node->proto->opset);
    }
}

const kr_proto_attribute *kr_onnx_any_attribute(kr_onnx_node *node, const char *name)
{
    const kr_proto_attribute *found = NULL;
    for (int i = 0; i < node->attribute_count; i++) {
        if (node->attributes[i].value->replacement)
            KR_PUSH(node->builder.arena, node->attributes[i].known, name);
        if (strcmp(node->attributes[i].name, name) != 0)
            continue;
        if (found)
            kr_fail(node->builder.ctx, KR_INVALID_MODEL, "it has the attribute \"%s\" twice", name);
        node->attributes[i].asked = true;
        found = node->attributes[i].value;
    }
    return found;
}

static const kr_proto_attribute *find(kr_onnx_node *node, const char *name, kr_attribute_kind kind)
{
    static const char *const kind_names[] = {
        [KR_ATTRIBUTE_FLOAT] = "a float",           [KR_ATTRIBUTE_INT] = "an integer",
        [KR_ATTRIBUTE_STRING] = "a string",         [KR_ATTRIBUTE_TENSOR] = "a tensor",
        [KR_ATTRIBUTE_GRAPH] = "a graph",           [KR_ATTRIBUTE_FLOATS] = "a list of floats",
        [KR_ATTRIBUTE_INTS] = "a list of integers", [KR_ATTRIBUTE_STRINGS] = "a list of strings",
    };
    const kr_proto_attribute *found = kr_onnx_any_attribute(node, name);
    if (!found)
        return NULL;
    bool fits = kind == KR_ATTRIBUTE_TENSOR ? found->tensor != NULL
                : kind == KR_ATTRIBUTE_GRAPH
                    ? found->graph != NULL
                    : found->kind == kind || (found->offered_kinds >> kind & 1);
    if (!fits && found->replacement)
        kr_reject_replacement(
            node->builder.ctx, found->replacement,
            kr_format(node->builder.arena, "\"%s\" must be %s", name, kind_names[kind]), "");
    if (!fits)
        kr_fail(node->builder.ctx, KR_INVALID_MODEL, "its attribute \"%s\" must be %s", name,
                kind_names[kind]);
    return found;
}

static const kr_proto_attribute *require(kr_onnx_node *node, const char *name,
                                         kr_attribute_kind kind)
{
    const kr_proto_attribute *found = find(node, name, kind);
    if (!found)
        kr_fail(node->builder.ctx, KR_INVALID_MODEL, "it lacks the attribute \"%s\"", name);
    return found;
}

bool kr_onnx_has(kr_onnx_node *node, const char *name)
{
    return kr_onnx_any_attribute(node, name) != NULL;
}

int64_t kr_onnx_int(kr_onnx_node *node, const char *name, int64_t fallback)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_INT);
    return found ? found->integer : fallback;
}

int64_t kr_onnx_required_int(kr_onnx_node *node, const char *name)
{
    return require(node, name, KR_ATTRIBUTE_INT)->integer;
}

float kr_onnx_float(kr_onnx_node *node, const char *name, float fallback)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_FLOAT);
    return found ? found->real : fallback;
}

const char *kr_onnx_string(kr_onnx_node *node, const char *name, const char *fallback)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_STRING);
    return found ? found->string : fallback;
}

kr_dtype kr_onnx_dtype(kr_onnx_node *node, const char *name, kr_dtype fallback)
{
    kr_arena *arena = node->builder.arena;
    int64_t element_type = kr_onnx_int(node, name, 0);
    kr_dtype dtype = fallback;
    if (element_type && !kr_proto_has_dtype(element_type, &dtype)) {
        const char *what = kr_format(arena, "its attribute \"%s\"", name);
        kr_fail(arena->ctx, KR_UNSUPPORTED, "%s", kr_proto_type_refusal(arena, what, element_type));
    }
    return dtype;
}

const kr_constant *kr_onnx_tensor(kr_onnx_node *node, const char *name)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_TENSOR);
    return found ? kr_proto_constant(node->builder.ctx, found->tensor) : NULL;
}

const kr_proto_graph *kr_onnx_graph(kr_onnx_node *node, const char *name)
{
    return require(node, name, KR_ATTRIBUTE_GRAPH)->graph;
}

kr_onnx_ints kr_onnx_int_list(kr_onnx_node *node, const char *name)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_INTS);
    return found ? (kr_onnx_ints){found->integers.count, found->integers.items} : (kr_onnx_ints){0};
}

kr_onnx_floats kr_onnx_float_list(kr_onnx_node *node, const char *name)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_FLOATS);
    return found ? (kr_onnx_floats){found->reals.count, found->reals.items} : (kr_onnx_floats){0};
}

kr_onnx_strings kr_onnx_string_list(kr_onnx_node *node, const char *name)
{
    const kr_proto_attribute *found = find(node, name, KR_ATTRIBUTE_STRINGS);
    return found ? (kr_onnx_strings){found->strings.count, found->strings.items}
                 : (kr_onnx_strings){0};
}

int kr_onnx_choice(kr_onnx_node *node, const char *name, const char *const *choices)
{
    const char *given = kr_onnx_string(node, name, choices[0]);
    kr_names known = {(const char **)choices};
    for (; choices[known.count]; known.count++)
        if (strcmp(choices[known.count], given) == 0)
            return known.count;
    kr_fail(node->builder.ctx, KR_UNSUPPORTED, "its attribute \"%s\" is \"%s\", not one of: %s",
            name, kr_printable(node->builder.arena, given),
            kr_names_text(node->builder.arena, known));
}
