#include "import/pytorch/node.h"

#include <string.h>

#define HUGE_DIM ((int64_t)1 << 60)

kr_aten_arg kr_call_argument(const kr_aten_call *call, const char *name)
{
    for (int i = 0; i < call->arguments.count; i++)
        if (strcmp(call->arguments.items[i].name, name) == 0)
            return &call->arguments.items[i];
    return NULL;
}

kr_aten_arg kr_aten_at(kr_aten_node *node, int position)
{
    if (position >= node->call->arguments.count)
        return NULL;
    node->is_asked[position] = true;
    kr_aten_arg argument = &node->call->arguments.items[position];
    return argument->kind == KR_ATEN_NONE ? NULL : argument;
}

kr_aten_arg kr_aten_named(kr_aten_node *node, const char *name)
{
    kr_aten_arg argument = kr_call_argument(node->call, name);
    return argument ? kr_aten_at(node, (int)(argument - node->call->arguments.items)) : NULL;
}

int kr_aten_length(kr_aten_arg list)
{
    return list && list->kind == KR_ATEN_LIST ? list->count : list != NULL;
}

kr_aten_arg kr_aten_item(kr_aten_arg list, int index)
{
    if (index >= kr_aten_length(list))
        return NULL;
    kr_aten_arg item = list->kind == KR_ATEN_LIST ? &list->items[index] : list;
    return item->kind == KR_ATEN_NONE ? NULL : item;
}

static _Noreturn void refuse_kind(const kr_aten_node *node, kr_aten_arg argument, const char *kind)
{
    if (!argument)
        kr_fail(node->b->ctx, KR_INVALID_MODEL, "an argument that must be %s is missing", kind);
    kr_fail(node->b->ctx, KR_UNSUPPORTED, "kerf needs its argument %s to be %s",
            argument->name ? kr_printable(node->b->arena, argument->name) : "in a list", kind);
}

const kr_flow_tensor *kr_aten_declared(const kr_aten_node *node, kr_aten_arg argument)
{
    if (!argument || argument->kind != KR_ATEN_VALUE)
        return NULL;
    const kr_flow_tensor *tensor =
        &node->scope->graph->tensors.items[node->flow->reads.items[argument->read]];
    return ((const kr_torch_type *)tensor->declaration)->meta ? tensor : NULL;
}

bool kr_aten_is_complex(const kr_aten_node *node, kr_aten_arg argument)
{
    const kr_flow_tensor *tensor = kr_aten_declared(node, argument);
    return tensor ? ((const kr_torch_type *)tensor->declaration)->is_complex
                  : argument && argument->kind == KR_ATEN_COMPLEX;
}

static kr_value *whole_value(kr_aten_node *node, kr_aten_arg argument)
{
    kr_builder *b = node->b;
    switch (argument ? argument->kind : KR_ATEN_NONE) {
    case KR_ATEN_BOOL: return kr_ints(b, KR_BOOL, KR_SCALAR, &argument->integer);
    case KR_ATEN_INT: return kr_ints(b, KR_I64, KR_SCALAR, &argument->integer);
    case KR_ATEN_REAL: return kr_scalar(b, KR_F64, argument->parts[0]);
    case KR_ATEN_COMPLEX: return kr_reals(b, KR_F64, KR_SHAPE(2), argument->parts);
    case KR_ATEN_VALUE:
        if (argument->read == 0 && node->first_read)
            return node->first_read;
        return kr_flow_value(node->scope, node->flow->reads.items[argument->read]);
    default: refuse_kind(node, argument, "a tensor or a number");
    }
}

/* Integer tensors are indices or masks, and so the same for both parts. */
kr_value *kr_aten_value(kr_aten_node *node, kr_aten_arg argument)
{
    kr_value *value = whole_value(node, argument);
    if (node->part >= 0 && kr_aten_is_complex(node, argument)) {
        kr_require_least_rank(node->b, value, 1);
        return kr_pick(node->b, value, kr_rank(value) - 1, node->part);
    }
    if (node->part == 1 && (kr_is_float(value->dtype) || !kr_aten_declared(node, argument)))
        return kr_full(node->b, value->dtype, value->shape, 0);
    return value;
}

kr_value *kr_aten_input(kr_aten_node *node, int position)
{
    return kr_aten_value(node, kr_aten_at(node, position));
}

kr_value *kr_aten_optional(kr_aten_node *node, const char *name)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    return argument ? kr_aten_value(node, argument) : NULL;
}

kr_values kr_aten_values(kr_aten_node *node, kr_aten_arg list)
{
    kr_values values = {kr_aten_length(list),
                        KR_NEW(node->b->arena, kr_value *, kr_aten_length(list))};
    for (int i = 0; i < values.count; i++)
        values.items[i] = kr_aten_value(node, kr_aten_item(list, i));
    return values;
}

static kr_value *as_operand(kr_aten_node *node, kr_aten_arg argument)
{
    kr_value *value = kr_aten_value(node, argument);
    if (node->part == 1 && !kr_aten_is_complex(node, argument))
        return kr_full(node->b, kr_aten_dtype(node), value->shape, 0);
    return kr_cast(node->b, value, kr_aten_dtype(node));
}

kr_value *kr_aten_operand(kr_aten_node *node, int position)
{
    return as_operand(node, kr_aten_at(node, position));
}

kr_value *kr_aten_optional_operand(kr_aten_node *node, const char *name)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    return argument ? as_operand(node, argument) : NULL;
}

kr_dim kr_aten_dim_of(kr_aten_node *node, kr_aten_arg argument)
{
    kr_aten_kind kind = argument ? argument->kind : KR_ATEN_NONE;
    if (kind != KR_ATEN_INT && kind != KR_ATEN_BOOL && kind != KR_ATEN_VALUE)
        refuse_kind(node, argument, "an integer");
    int64_t number = argument->integer;
    if (kind == KR_ATEN_VALUE) {
        kr_value *value = kr_as_scalar(node->b, whole_value(node, argument), "a size");
        if (!kr_constant_of(value) || kr_is_float(value->dtype))
            return kr_element_as_dim(node->b, value, 0);
        number = *kr_constant_ints(node->b->arena, kr_constant_of(value));
    }
    return kr_max64(kr_min64(number, HUGE_DIM), -HUGE_DIM);
}

kr_dim kr_aten_dim(kr_aten_node *node, const char *name, kr_dim fallback)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    return argument ? kr_aten_dim_of(node, argument) : fallback;
}

kr_shape kr_aten_sizes(kr_aten_node *node, kr_aten_arg list)
{
    kr_require_modest_rank(node->b, kr_aten_length(list));
    kr_shape sizes = {kr_aten_length(list)};
    for (int i = 0; i < sizes.rank; i++)
        sizes.dims[i] = kr_aten_dim_of(node, kr_aten_item(list, i));
    return sizes;
}

int64_t kr_aten_int_of(kr_aten_node *node, kr_aten_arg argument)
{
    int64_t number =
        kr_require_static(node->b->dims, kr_aten_dim_of(node, argument), "an argument");
    KR_REQUIRE(node->b, number >= INT32_MIN && number <= INT32_MAX,
               "an argument must fit in 32 bits");
    return number;
}

int64_t kr_aten_int(kr_aten_node *node, const char *name, int64_t fallback)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    return argument ? kr_aten_int_of(node, argument) : fallback;
}

bool kr_aten_flag(kr_aten_node *node, const char *name)
{
    return kr_aten_int(node, name, 0) != 0;
}

double kr_aten_real_of(kr_aten_node *node, kr_aten_arg argument)
{
    if (argument && argument->kind == KR_ATEN_REAL)
        return argument->parts[0];
    double number;
    if (kr_aten_is_complex(node, argument) ||
        !kr_splat_of(node->b, whole_value(node, argument), &number))
        refuse_kind(node, argument, "a real number that is known at conversion");
    return number;
}

double kr_aten_real(kr_aten_node *node, const char *name, double fallback)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    return argument ? kr_aten_real_of(node, argument) : fallback;
}

int kr_aten_choice(kr_aten_node *node, const char *name, const char *const *choices)
{
    kr_aten_arg argument = kr_aten_named(node, name);
    if (!argument)
        return 0;
    if (argument->kind != KR_ATEN_TEXT)
        refuse_kind(node, argument, "a string");
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], argument->text) == 0)
            return i;
    kr_fail(node->b->ctx, KR_UNSUPPORTED, "kerf does not convert %s=\"%s\"", name,
            kr_printable(node->b->arena, argument->text));
}

int kr_aten_wrap_axis(kr_aten_node *node, int64_t axis, int rank)
{
    int count = rank ? rank : 1;
    KR_REQUIRE(node->b, axis >= -count && axis < count, "there is no axis %lld among %d",
               (long long)axis, rank);
    return (int)(axis < 0 ? axis + count : axis);
}

int kr_aten_axis(kr_aten_node *node, const char *name, int fallback, int rank)
{
    return kr_aten_wrap_axis(node, kr_aten_int(node, name, fallback), rank);
}

kr_shape kr_aten_axis_list(kr_aten_node *node, kr_aten_arg list, int rank)
{
    kr_shape axes = {0};
    kr_axes seen = 0;
    for (int i = 0; i < kr_aten_length(list); i++) {
        int axis = kr_aten_wrap_axis(node, kr_aten_int_of(node, kr_aten_item(list, i)), rank);
        KR_REQUIRE(node->b, !kr_has_axis(seen, axis), "axis %d is listed twice", axis);
        seen |= KR_AXIS(axis);
        if (rank)
            axes = kr_shape_insert(node->b->ctx, axes, axes.rank, axis);
    }
    return axes;
}

bool kr_aten_wants(const kr_aten_node *node, int index)
{
    int slot = index < node->output_count ? node->output_slots[index] : KR_OMITTED;
    return slot != KR_OMITTED &&
           (node->call->write || node->scope->graph->tensors.items[slot].is_needed);
}

void kr_aten_set_output(kr_aten_node *node, int index, kr_value *value)
{
    if (index < node->output_count)
        node->outputs[index] = value;
}

void kr_aten_set(kr_aten_node *node, kr_value *value)
{
    kr_aten_set_output(node, 0, value);
}

static int first_output(const kr_aten_node *node)
{
    int index = 0;
    while (node->output_slots[index] == KR_OMITTED)
        index++;
    return node->output_slots[index];
}

kr_dtype kr_aten_dtype(const kr_aten_node *node)
{
    return node->scope->graph->tensors.items[first_output(node)].spec.dtype;
}

bool kr_aten_gives_complex(const kr_aten_node *node)
{
    return kr_type_in(node->scope->graph, first_output(node))->is_complex;
}
