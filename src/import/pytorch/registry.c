/* From a node's target to the row that imports it. */
#include <string.h>

#include "import/pytorch.h"
#include "import/pytorch/node.h"

static const kr_aten_op *const families[] = {
#define KR_ATEN_FAMILY(name) kr_aten_##name##_ops,
#include "import/pytorch/ops/families.h"
#undef KR_ATEN_FAMILY
};

/* Calls `visit` for each of the names in each row. */
static void visit_names(kr_arena *arena,
                        void (*visit)(kr_arena *, void *, const char *, const kr_aten_op *),
                        void *argument)
{
    for (int i = 0; i < KR_COUNT_OF(families); i++) {
        for (const kr_aten_op *op = families[i]; op->names; op++) {
            for (const char *name = op->names; *name; name += strspn(name, " ")) {
                size_t length = strcspn(name, " ");
                visit(arena, argument, kr_string_from(arena, name, length), op);
                name += length;
            }
        }
    }
}

static void add_to_map(kr_arena *arena, void *map, const char *name, const kr_aten_op *op)
{
    kr_map_set(arena, map, name, (void *)op);
}

kr_table kr_aten_operators(kr_arena *arena)
{
    kr_table operators = {0};
    visit_names(arena, add_to_map, &operators);
    return operators;
}

static void add_to_list(kr_arena *arena, void *text, const char *name, const kr_aten_op *op)
{
    (void)arena;
    kr_text_append(text, "%s\t%s\n", name, op->limits ? op->limits : "");
}

const char *kr_list_pytorch_operators(kr_arena *arena)
{
    kr_text text = {arena};
    visit_names(arena, add_to_list, &text);
    return kr_text_string(&text);
}

static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static bool drop_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), own = strlen(suffix);
    bool is_there = length > own && strcmp(text + length - own, suffix) == 0;
    if (is_there)
        text[length - own] = 0;
    return is_there;
}

static const kr_aten_op *row_for(const kr_program *p, const char *stem, const char *overload)
{
    const kr_aten_op *op = kr_map_get(&p->operators, kr_format(p->arena, "%s%s", stem, overload));
    return op ? op : kr_map_get(&p->operators, stem);
}

static kr_aten_target resolve(const kr_program *p, const char *written)
{
    kr_aten_target target = {after(written, "torch.ops.")};
    const char *name = after(target.name, "aten."), *overload = strrchr(name, '.');
    if (!overload || target.name == written || after(name, "higher_order.") != name)
        overload = name + strlen(name);
    char *stem = kr_string_from(p->arena, name, (size_t)(overload - name));

    /* __and__ has the in-place form __iand__, and add has add_. */
    if (after(stem, "__") != stem) {
        target.is_in_place = stem[2] == 'i';
        stem = (char *)kr_format(p->arena, "__%s", stem + 2 + target.is_in_place);
    } else if (target.name != written) {
        target.is_in_place = drop_suffix(stem, "_");
    }
    target.op = row_for(p, stem, overload);
    if (!target.op && drop_suffix(stem, "_copy")) {
        const kr_aten_op *view = row_for(p, stem, overload);
        target.copies_view = view && view->traits & KR_ATEN_VIEW;
        target.op = target.copies_view ? view : NULL;
    }
    return target;
}

const kr_aten_target *kr_find_target(kr_program *p, const char *written)
{
    kr_aten_target *target = kr_map_get(&p->targets, written);
    if (!target) {
        target = KR_NEW(p->arena, kr_aten_target, 1);
        *target = resolve(p, written);
        kr_map_set(p->arena, &p->targets, written, target);
    }
    return target;
}
