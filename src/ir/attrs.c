#include "ir/attrs.h"

#include <inttypes.h>
#include <string.h>

/* Larger constants are told apart by their sources while the graph is built: reading one is not
 * free. So are quantized ones, which differ by more than their values. */
enum { MAX_COMPARED_SIZE = 512, MAX_PRINTED_ELEMENTS = 8 };

#define FIELD(type, attrs, field) (*(type *)((char *)(attrs) + (field)->offset))

typedef struct span {
    const void *bytes;
    size_t size;
} span;

static bool is_small_constant(const kr_field *field, const kr_attrs *attrs)
{
    if (field->kind != KR_FIELD_CONSTANT)
        return field->kind == KR_FIELD_DIM_TENSOR;
    const kr_constant *c = FIELD(const kr_constant *, attrs, field);
    return kr_constant_size(c) <= MAX_COMPARED_SIZE && c->kind != KR_CONSTANT_DECODED;
}

/* The bytes that identify a field's value, without padding or unused entries. */
static span significant_bytes(const kr_field *field, const kr_attrs *attrs)
{
    const void *at = (const char *)attrs + field->offset;
    const kr_perm *perm = at;
    const kr_shape *shape = at;
    switch (field->kind) {
    case KR_FIELD_BOOL: return (span){at, sizeof(bool)};
    case KR_FIELD_REAL: return (span){at, sizeof(double)};
    case KR_FIELD_DIM:
    case KR_FIELD_NEW_SYMBOL: return (span){at, sizeof(kr_dim)};
    case KR_FIELD_PERM: return (span){perm->axes, (size_t)perm->rank * sizeof *perm->axes};
    case KR_FIELD_SHAPE: return (span){shape->dims, (size_t)shape->rank * sizeof(kr_dim)};
    case KR_FIELD_AXIS_REALS: return (span){at, KR_MAX_RANK * sizeof(float)};
    case KR_FIELD_SPATIAL: return (span){at, KR_MAX_SPATIAL * sizeof(kr_dim)};
    default: return (span){at, sizeof(int)};
    }
}

static uint64_t hash_field(kr_context *ctx, uint64_t seed, const kr_field *field,
                           const kr_attrs *attrs)
{
    if (is_small_constant(field, attrs))
        return seed ^ kr_constant_hash(ctx, FIELD(const kr_constant *, attrs, field));
    if (field->kind != KR_FIELD_CONSTANT) {
        span value = significant_bytes(field, attrs);
        return kr_hash_bytes(seed, value.bytes, value.size);
    }
    const kr_constant *c = FIELD(const kr_constant *, attrs, field);
    while (c->part_count)
        c = c->parts[0];
    seed = kr_hash_bytes(seed, c->shape.dims, (size_t)c->shape.rank * sizeof(kr_dim));
    return kr_hash_int(seed, (uintptr_t)c->bytes + (uintptr_t)c->thunk + (uint64_t)c->offset);
}

uint64_t kr_attrs_hash(kr_context *ctx, const kr_field *fields, const kr_attrs *attrs)
{
    uint64_t hash = 0;
    for (const kr_field *field = fields; field && field->name; field++)
        hash = hash_field(ctx, hash, field, attrs);
    return hash;
}

static bool field_equal(kr_context *ctx, const kr_field *field, const kr_attrs *a,
                        const kr_attrs *b)
{
    if (field->kind == KR_FIELD_CONSTANT || field->kind == KR_FIELD_DIM_TENSOR) {
        const kr_constant *left = FIELD(const kr_constant *, a, field);
        const kr_constant *right = FIELD(const kr_constant *, b, field);
        return is_small_constant(field, a) && is_small_constant(field, b)
                   ? kr_constant_equal(ctx, left, right)
                   : kr_constant_same(left, right);
    }
    span left = significant_bytes(field, a), right = significant_bytes(field, b);
    return left.size == right.size && memcmp(left.bytes, right.bytes, left.size) == 0;
}

bool kr_attrs_equal(kr_context *ctx, const kr_field *fields, const kr_attrs *a, const kr_attrs *b)
{
    for (const kr_field *field = fields; field && field->name; field++)
        if (!field_equal(ctx, field, a, b))
            return false;
    return true;
}

static void permute_reals(float *reals, kr_perm perm)
{
    float before[KR_MAX_RANK];
    memcpy(before, reals, sizeof before);
    for (int axis = 0; axis < perm.rank; axis++)
        reals[axis] = before[perm.axes[axis]];
}

void kr_attrs_permute(const kr_field *fields, kr_attrs *attrs, kr_perm perm)
{
    for (const kr_field *field = fields; field && field->name; field++) {
        if (field->kind == KR_FIELD_AXIS) {
            FIELD(int, attrs, field) = kr_perm_invert(perm).axes[FIELD(int, attrs, field)];
        } else if (field->kind == KR_FIELD_SHAPE) {
            FIELD(kr_shape, attrs, field) = kr_shape_permute(FIELD(kr_shape, attrs, field), perm);
        } else if (field->kind == KR_FIELD_AXIS_REALS) {
            permute_reals(&FIELD(float, attrs, field), perm);
        } else if (field->kind == KR_FIELD_AXES) {
            kr_axes moved = 0;
            for (int axis = 0; axis < perm.rank; axis++)
                if (kr_has_axis(FIELD(kr_axes, attrs, field), perm.axes[axis]))
                    moved |= KR_AXIS(axis);
            FIELD(kr_axes, attrs, field) = moved;
        }
    }
}

static void map_list(kr_dim *list, int count, kr_dim_mapper *map, void *argument)
{
    for (int i = 0; i < count; i++)
        if (!kr_is_static(list[i]))
            list[i] = map(argument, list[i]);
}

static const kr_constant *map_tensor(kr_arena *arena, const kr_constant *tensor, kr_dim_mapper *map,
                                     void *argument)
{
    int64_t count = kr_static_count(tensor->shape);
    const kr_dim *elements = (const kr_dim *)tensor->bytes;
    kr_dim *changed = NULL;
    for (int64_t i = 0; i < count; i++) {
        kr_dim mapped = kr_is_static(elements[i]) ? elements[i] : map(argument, elements[i]);
        if (mapped == elements[i])
            continue;
        changed = changed ? changed : KR_COPY(arena, kr_dim, elements, count);
        changed[i] = mapped;
    }
    return changed ? kr_constant_view(arena, KR_I64, tensor->shape, changed, NULL) : tensor;
}

void kr_attrs_map_dims(kr_arena *arena, const kr_field *fields, kr_attrs *attrs, kr_dim_mapper *map,
                       void *argument)
{
    for (const kr_field *field = fields; field && field->name; field++) {
        if (field->kind == KR_FIELD_DIM)
            map_list(&FIELD(kr_dim, attrs, field), 1, map, argument);
        else if (field->kind == KR_FIELD_SPATIAL)
            map_list(&FIELD(kr_dim, attrs, field), KR_MAX_SPATIAL, map, argument);
        else if (field->kind == KR_FIELD_SHAPE)
            map_list(FIELD(kr_shape, attrs, field).dims, FIELD(kr_shape, attrs, field).rank, map,
                     argument);
        else if (field->kind == KR_FIELD_DIM_TENSOR)
            FIELD(const kr_constant *, attrs, field) =
                map_tensor(arena, FIELD(const kr_constant *, attrs, field), map, argument);
    }
}

static const char *reals_text(kr_arena *arena, const float *list, int count)
{
    kr_text text = {arena};
    for (int i = 0; i < count; i++)
        kr_text_append(&text, "%s%.7g", i ? "," : "", list[i]);
    return kr_format(arena, "[%s]", kr_text_string(&text));
}

static const char *constant_text(kr_arena *arena, const kr_constant *c)
{
    kr_text text = {arena};
    int64_t count = kr_static_count(c->shape);
    if (c->kind == KR_CONSTANT_DECODED)
        kr_text_append(&text, "dequantized %s ", kr_dtype_name(c->parts[0]->dtype));
    if (count > MAX_PRINTED_ELEMENTS)
        return kr_format(arena, "%s[...]", kr_text_string(&text));
    const double *reals = kr_constant_reals(arena, c);
    const int64_t *ints = kr_constant_ints(arena, c);
    kr_text_append(&text, "[");
    for (int64_t i = 0; i < count; i++) {
        if (kr_is_float(c->dtype))
            kr_text_append(&text, "%s%.7g", i ? "," : "", reals[i]);
        else
            kr_text_append(&text, c->dtype == KR_U64 ? "%s%" PRIu64 : "%s%" PRId64, i ? "," : "",
                           ints[i]);
    }
    return kr_format(arena, "%s]", text.chars);
}

static const char *value_text(kr_arena *arena, const kr_dims *dims, const kr_field *field,
                              const void *at, int rank)
{
    kr_shape list = {0};
    switch (field->kind) {
    case KR_FIELD_BOOL: return *(const bool *)at ? "true" : "false";
    case KR_FIELD_REAL: return kr_format(arena, "%.7g", *(const double *)at);
    case KR_FIELD_DTYPE: return kr_dtype_name(*(const kr_dtype *)at);
    case KR_FIELD_DIM:
    case KR_FIELD_NEW_SYMBOL: return kr_dim_text(dims, *(const kr_dim *)at);
    case KR_FIELD_AXIS_REALS: return reals_text(arena, at, rank);
    case KR_FIELD_SPATIAL: return kr_dim_list_text(dims, at, rank - 2);
    case KR_FIELD_CONSTANT: return constant_text(arena, *(const kr_constant *const *)at);
    case KR_FIELD_DIM_TENSOR: {
        const kr_constant *c = *(const kr_constant *const *)at;
        return kr_dim_list_text(dims, (const kr_dim *)c->bytes, kr_static_count(c->shape));
    }
    case KR_FIELD_INT:
    case KR_FIELD_AXIS:
        return field->names ? field->names[*(const int *)at]
                            : kr_format(arena, "%d", *(const int *)at);
    case KR_FIELD_SHAPE: list = *(const kr_shape *)at; break;
    case KR_FIELD_AXES:
        for (int axis = 0; axis < KR_MAX_RANK; axis++)
            if (kr_has_axis(*(const kr_axes *)at, axis))
                list.dims[list.rank++] = axis;
        break;
    case KR_FIELD_PERM:
        for (const kr_perm *perm = at; list.rank < perm->rank; list.rank++)
            list.dims[list.rank] = perm->axes[list.rank];
        break;
    }
    return kr_shape_text(dims, list);
}

void kr_attrs_print(kr_text *text, const kr_dims *dims, const kr_field *fields,
                    const kr_attrs *attrs, int rank)
{
    for (const kr_field *field = fields; field && field->name; field++) {
        const void *at = (const char *)attrs + field->offset;
        if (field->is_rare &&
            !(field->kind == KR_FIELD_BOOL ? *(const bool *)at : *(const int *)at))
            continue;
        kr_text_append(text, " %s=%s", field->name, value_text(text->arena, dims, field, at, rank));
    }
}
