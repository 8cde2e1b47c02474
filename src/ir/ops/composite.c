/* Composites. Their types come from their decompositions, so they have no type rule. */
#include "ir/composite.h"

#include "ir/ops/rules.h"

#define FIELD(kind, group, name) KR_FIELD(#name, kind, composite.group.name)
#define CHOICE(group, name, ...) KR_ENUM_FIELD(#name, composite.group.name, __VA_ARGS__)

/* NOLINTBEGIN(readability-identifier-naming): the table pastes these names together */
#define no_fields NULL
#define recurrent_fields                                                                           \
    KR_FIELDS(CHOICE(recurrent, direction, "forward", "reverse", "bidirectional"),                 \
              FIELD(BOOL, recurrent, batch_first), FIELD(REAL, recurrent, clip),                   \
              FIELD(BOOL, recurrent, couples_gates), FIELD(BOOL, recurrent, linear_before_reset))
#define attention_fields KR_FIELDS(FIELD(REAL, attention, scale), FIELD(REAL, attention, softcap))
#define window_mask_fields KR_FIELDS(FIELD(DIM, window_mask, size))
#define grid_sample_fields                                                                         \
    KR_FIELDS(CHOICE(grid_sample, filter, "nearest", "linear", "cubic"),                           \
              CHOICE(grid_sample, padding, "zeros", "border", "reflection"),                       \
              FIELD(BOOL, grid_sample, aligned))
#define roi_align_fields                                                                           \
    KR_FIELDS(FIELD(DIM, roi_align, sampling_ratio), FIELD(REAL, roi_align, scale),                \
              FIELD(BOOL, roi_align, half_pixel), FIELD(BOOL, roi_align, takes_max))
#define patches_fields KR_FIELDS(FIELD(DIM, patches, groups), FIELD(DIM, patches, offset_groups))
#define fourier_fields                                                                             \
    KR_FIELDS(FIELD(INT, fourier, axis), FIELD(BOOL, fourier, inverse),                            \
              FIELD(BOOL, fourier, onesided))
#define suppression_fields KR_FIELDS(FIELD(BOOL, suppression, centred))
#define elements_fields                                                                            \
    KR_FIELDS(FIELD(INT, elements, axis),                                                          \
              CHOICE(elements, mode, "replace", "add", "mul", "min", "max"))
#define unique_fields KR_FIELDS(FIELD(INT, unique, axis), FIELD(BOOL, unique, sorted))
#define lrn_fields                                                                                 \
    KR_FIELDS(FIELD(DIM, lrn, size), FIELD(REAL, lrn, alpha), FIELD(REAL, lrn, beta),              \
              FIELD(REAL, lrn, bias))
#define line_fields KR_FIELDS(FIELD(REAL, line, alpha), FIELD(REAL, line, beta))
#define norm_fields KR_FIELDS(FIELD(AXES, norm, axes), FIELD(REAL, norm, epsilon))
#define shuffle_fields KR_FIELDS(FIELD(DIM, shuffle, block), FIELD(BOOL, shuffle, blocks_first))
/* NOLINTEND(readability-identifier-naming) */

#define DESCRIBE(id, name, attributes, formula) [KR_COMPOSITE_##id] = {#name, attributes##_fields},
const kr_composite_info kr_composites[KR_COMPOSITE_COUNT] = {KR_COMPOSITES(DESCRIBE)};

const kr_family kr_family_composite = {.steering = ~1U}; /* operands need not share a dtype */

kr_roles kr_in_roles(kr_values values, unsigned present)
{
    kr_roles roles = {0};
    for (int role = 0, i = 0; role < KR_MAX_ROLES; role++)
        if (present >> role & 1)
            roles.items[role] = values.items[i++];
    return roles;
}

kr_values kr_present(kr_arena *arena, kr_roles roles)
{
    kr_values values = {0, KR_NEW(arena, kr_value *, KR_MAX_ROLES)};
    for (int role = 0; role < KR_MAX_ROLES; role++)
        if (roles.items[role])
            values.items[values.count++] = roles.items[role];
    return values;
}

kr_roles kr_operand_roles(const kr_node *composite)
{
    return kr_in_roles((kr_values){composite->input_count, composite->inputs},
                       composite->attrs.composite.operand_roles);
}

kr_roles kr_result_roles(const kr_node *composite)
{
    kr_roles roles = {0};
    for (int role = 0, i = 0; role < KR_MAX_ROLES; role++)
        if (composite->attrs.composite.result_roles >> role & 1)
            roles.items[role] = &composite->outputs[i++];
    return roles;
}

kr_node *kr_begin_composite(kr_builder *b, kr_composite_attrs attrs, kr_roles operands,
                            kr_builder *inner, kr_roles *parameters)
{
    attrs.control.first_own_index = b->dims->exprs.count;
    attrs.operand_roles = attrs.result_roles = 0;
    kr_node draft = {KR_OP_COMPOSITE, .attrs.composite = attrs, .origin = b->origin,
                     .reason = b->reason};
    kr_node *node = kr_node_add(b->module, b->graph, &draft);
    *inner = *b;
    inner->graph = node->attrs.composite.decomposition = kr_graph_new(b->module, node);
    *parameters = (kr_roles){0};
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        kr_value *operand = operands.items[role];
        if (!operand)
            continue;
        node->attrs.composite.operand_roles |= 1U << role;
        kr_node_append_input(b->module, node, kr_capture(b, operand));
        kr_value *parameter = kr_parameter(inner, operand->dtype, operand->shape);
        parameters->items[role] =
            kr_dim_elements(b, operand) ? kr_capture(inner, operand) : parameter;
    }
    return node;
}

typedef struct renaming {
    kr_dim local, outer;
} renaming;

typedef KR_LIST(renaming) renamings;

/* Sizes that are equal within the decomposition stay so outside it. */
static kr_dim outer_size(kr_builder *b, renamings *known, kr_dim local)
{
    for (int i = 0; i < known->count; i++)
        if (known->items[i].local == local)
            return known->items[i].outer;
    kr_dim outer = kr_new_size(b, kr_dim_range(b->dims, local).high);
    KR_PUSH(b->arena, *known, ((renaming){local, outer}));
    return outer;
}

kr_roles kr_end_composite(kr_builder *inner, kr_node *node, kr_roles results)
{
    kr_value types[KR_MAX_ROLES];
    renamings known = {0};
    int count = 0;
    for (int role = 0; role < KR_MAX_ROLES; role++) {
        kr_value *result = results.items[role];
        if (!result)
            continue;
        node->attrs.composite.result_roles |= 1U << role;
        kr_return(inner, KR_VALUES(result));
        kr_shape shape = result->shape;
        kr_axes local = kr_local_axes(inner, node, shape);
        for (int axis = 0; axis < shape.rank; axis++)
            if (kr_has_axis(local, axis))
                shape.dims[axis] = outer_size(inner, &known, shape.dims[axis]);
        types[count++] = (kr_value){result->dtype, shape};
    }
    kr_node_set_outputs(inner->module, node, types, count);
    kr_builder outer = *inner;
    outer.graph = node->graph;
    for (int i = 0; i < count; i++)
        kr_bind_new_sizes(&outer, &node->outputs[i]);
    return kr_result_roles(node);
}

bool kr_is_decomposing(const kr_builder *b)
{
    return b->graph->owner && b->graph->owner->op == KR_OP_COMPOSITE;
}
