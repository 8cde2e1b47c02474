/* A subgraph's tensors: their types, their encodings and their weights. */
#include <float.h>

#include "formats/litert_fields.h"
#include "import/litert/model.h"

typedef struct reading {
    kr_lite_model *model;
    kr_arena *arena;
    kr_flat_table table;
    kr_flow_tensor *tensor;
    kr_lite_tensor *declared;
} reading;

static const char *about(const reading *r, const char *fault)
{
    return kr_format(r->arena, "the tensor \"%s\" %s", kr_printable(r->arena, r->tensor->spec.name),
                     fault);
}

static _Noreturn void refuse_as_damaged(const reading *r, const char *fault)
{
    kr_flat_refuse(&r->model->file, about(r, fault));
}

/* What kerf cannot have is refused only when it is read, so that a cut can leave it out. */
static void refuse_later(const reading *r, const char *fault)
{
    r->tensor->spec.refusal = about(r, fault);
    r->tensor->constant = NULL;
}

const kr_constant *kr_lite_buffer(const kr_lite_model *model, int64_t index)
{
    kr_flat_table buffer = kr_flat_table_at(model->buffers, index);
    kr_flat_vector data = kr_flat_numbers(buffer, BUFFER_DATA, KR_U8);
    const void *bytes = data.bytes ? (const void *)data.bytes : "";
    int64_t size = data.count, offset = kr_flat_int(buffer, BUFFER_OFFSET, KR_I64, 0);
    if (!size && offset != 0 && offset != 1) { /* 1 stands for an offset that is not yet known */
        size = kr_flat_int(buffer, BUFFER_SIZE, KR_I64, 0);
        bytes = kr_flat_bytes(&model->file, offset, size);
    }
    return kr_constant_view(&model->flow.ctx->arena, KR_U8, KR_SHAPE(size), bytes,
                            model->file.mapping);
}

/* ---- Types ---- */

/* Of no bits for a type that takes whole bytes. */
static kr_packing packing_of(int type)
{
    switch (type) {
    case KR_TFL_INT2: return (kr_packing){2, KR_TWOS_COMPLEMENT};
    case KR_TFL_INT4: return (kr_packing){4, KR_TWOS_COMPLEMENT};
    case KR_TFL_UINT4: return (kr_packing){4, KR_UNSIGNED_FIELDS};
    default: return (kr_packing){0};
    }
}

static kr_dtype dtype_for(int type)
{
    if (packing_of(type).bits)
        return type == KR_TFL_UINT4 ? KR_U8 : KR_I8;
    if (type == KR_TFL_RESOURCE) /* a handle's value means nothing: see variables.c */
        return KR_I32;
    return type == KR_TFL_COMPLEX64 ? KR_F32 : kr_tfl_dtype_of(type);
}

static void read_dtype(const reading *r)
{
    int type = r->declared->type = (int)kr_flat_int(r->table, TENSOR_TYPE, KR_I8, 0);
    kr_tensor_spec *spec = &r->tensor->spec;
    spec->has_dtype = dtype_for(type) != KR_DTYPE_COUNT;
    spec->dtype = spec->has_dtype ? dtype_for(type) : KR_F32;
    if (type == KR_TFL_STRING || type == KR_TFL_VARIANT)
        refuse_later(r, type == KR_TFL_STRING ? "holds strings" : "is a list of tensors");
    else if (!spec->has_dtype)
        refuse_later(r,
                     kr_format(r->arena, "has an element type that kerf lacks (number %d)", type));
}

static void read_shape(const reading *r)
{
    kr_flat_vector sizes = kr_flat_numbers(r->table, TENSOR_SHAPE, KR_I32);
    kr_flat_vector signature = kr_flat_numbers(r->table, TENSOR_SIGNATURE, KR_I32);
    kr_tensor_spec *spec = &r->tensor->spec;
    int rank = sizes.count + (r->declared->type == KR_TFL_COMPLEX64);
    if (sizes.count > KR_MAX_RANK || rank > KR_MAX_RANK) {
        spec->rank = -1;
        refuse_later(r, kr_format(r->arena, "has more than %d axes", KR_MAX_RANK));
        return;
    }
    spec->rank = r->declared->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = axis < sizes.count ? kr_flat_int_at(sizes, axis) : 2;
        r->declared->shape.dims[axis] = size < 0 ? 1 : size;
        spec->sizes[axis] = (kr_range){size, size};
        if (size < 0 || (signature.count == sizes.count && axis < sizes.count &&
                         kr_flat_int_at(signature, axis) < 0)) {
            spec->sizes[axis] = KR_ANY_SIZE;
            spec->symbols[axis] = kr_axis_symbol(r->arena, spec->name, axis);
        }
    }
}

/* ---- Weights ---- */

static const kr_constant *view(const reading *r, kr_dtype dtype, kr_shape shape, const void *bytes)
{
    return kr_constant_view(r->arena, dtype, shape, bytes, r->model->file.mapping);
}

/* The first elements that the bytes hold. */
static const kr_constant *elements_of(const reading *r, const kr_constant *bytes, kr_shape shape)
{
    kr_packing packing = packing_of(r->declared->type);
    return packing.bits ? kr_constant_unpack(r->arena, bytes, shape, packing)
                        : view(r, r->tensor->spec.dtype, shape, bytes->bytes);
}

/* A byte other than 0 or 1 is no bool that kernels may meet. */
static const kr_constant *with_true_bools(const reading *r, const kr_constant *c)
{
    return c->dtype == KR_BOOL && c->kind == KR_CONSTANT_VIEW
               ? kr_constant_cast(r->arena, view(r, KR_U8, c->shape, c->bytes), KR_BOOL)
               : c;
}

static void read_weights(const reading *r)
{
    int64_t index = kr_flat_int(r->table, TENSOR_BUFFER, KR_U32, 0);
    if (kr_flat_int(r->table, TENSOR_EXTERNAL_BUFFER, KR_U32, 0))
        refuse_later(r, "has its weights in another file");
    if (!index || r->tensor->spec.refusal)
        return;
    const kr_constant *bytes = kr_lite_buffer(r->model, index);
    if (!kr_constant_size(bytes))
        return;

    kr_shape shape = r->declared->shape;
    kr_shape_check(&(kr_dims){r->arena->ctx}, shape);
    int bits = packing_of(r->declared->type).bits;
    int64_t stored =
        kr_constant_size(bytes) * 8 / (bits ? bits : 8 * kr_dtype_size(r->tensor->spec.dtype));
    kr_flat_table sparsity = kr_flat_child(r->table, TENSOR_SPARSITY);
    if (!sparsity.offsets && stored < kr_static_count(shape))
        refuse_as_damaged(r, "has fewer bytes than its shape needs");
    const kr_constant *elements =
        with_true_bools(r, elements_of(r, bytes, sparsity.offsets ? KR_SHAPE(stored) : shape));
    r->tensor->constant = sparsity.offsets ? kr_lite_densify(sparsity, elements, shape) : elements;
}

/* ---- Encodings ---- */

static void read_one_scale(const reading *r)
{
    kr_lite_tensor *declared = r->declared;
    kr_dtype dtype = r->tensor->spec.dtype;
    double scale = *kr_constant_reals(r->arena, declared->scales);
    int64_t zero = *kr_constant_ints(r->arena, declared->zeros);
    if (scale == 0) /* as some converters mark plain integers */
        declared->scales = declared->zeros = NULL;
    else if (!kr_dtype_in(dtype, KR_CODES))
        return;
    else if (scale > 0 && scale <= FLT_MAX && zero >= kr_codes_of(dtype).low &&
             zero <= kr_codes_of(dtype).high)
        declared->encoding = (kr_encoding){dtype, (float)scale, (int32_t)zero};
    else
        refuse_later(r, "has a scale or a zero point that its codes cannot have");
}

static void read_scales(const reading *r, kr_flat_table quantization)
{
    kr_flat_vector scales = kr_flat_numbers(quantization, AFFINE_SCALES, KR_F32);
    kr_flat_vector zeros = kr_flat_numbers(quantization, AFFINE_ZEROS, KR_I64);
    if (!scales.count)
        return;
    kr_lite_tensor *declared = r->declared;
    kr_shape unit = kr_shape_filled(declared->shape.rank, 1), shape = unit;
    if (scales.count > 1) {
        /* Some converters give a bias the axis of its filter. */
        int64_t axis = shape.rank == 1 ? 0 : kr_flat_int(quantization, AFFINE_AXIS, KR_I32, 0);
        if (axis < 0 || axis >= shape.rank || declared->shape.dims[axis] != scales.count)
            refuse_as_damaged(r, "has scales that do not fit its shape");
        shape.dims[axis] = scales.count;
    }
    if (zeros.count > 1 && zeros.count != scales.count)
        refuse_as_damaged(r, "has unequal numbers of scales and zero points");
    static const int64_t zero = 0;
    declared->scales = view(r, KR_F32, shape, scales.bytes);
    declared->zeros = zeros.count ? view(r, KR_I64, zeros.count > 1 ? shape : unit, zeros.bytes)
                                  : kr_constant_view(r->arena, KR_I64, unit, &zero, NULL);
    if (scales.count == 1)
        read_one_scale(r);
}

/* The weight at `index`, in this shape. */
static const kr_constant *block_parameters(const reading *r, const kr_flow_graph *graph,
                                           int64_t index, kr_shape shape)
{
    const kr_constant *c =
        index >= 0 && index < graph->tensors.count ? graph->tensors.items[index].constant : NULL;
    if (!c || kr_static_count(c->shape) != kr_static_count(shape))
        refuse_as_damaged(r, "has scales that do not fit its blocks");
    return kr_constant_reshape(r->arena, c, shape);
}

static void read_blocks(const reading *r, const kr_flow_graph *graph, kr_flat_table blocks)
{
    kr_lite_tensor *declared = r->declared;
    kr_shape shape = declared->shape;
    int64_t size = kr_flat_int(blocks, BLOCK_SIZE, KR_I32, 0);
    if (!r->tensor->constant || shape.rank != 2 || kr_shape_is_empty(shape) || size < 1 ||
        shape.dims[1] % size || kr_flat_numbers(blocks, BLOCK_SHAPE, KR_I32).count) {
        refuse_later(r, "is quantized in blocks other than equal parts of a matrix's rows");
        return;
    }
    shape.dims[1] /= size;
    static const int64_t zero = 0;
    int64_t zeros = kr_flat_int(blocks, BLOCK_ZEROS, KR_I32, 0);
    declared->block_size = size;
    declared->scales =
        block_parameters(r, graph, kr_flat_int(blocks, BLOCK_SCALES, KR_I32, 0), shape);
    declared->zeros = zeros < 0 ? kr_constant_view(r->arena, KR_I64, KR_SHAPE(1, 1), &zero, NULL)
                                : block_parameters(r, graph, zeros, shape);
}

static void read_quantization(const reading *r, const kr_flow_graph *graph)
{
    if (r->tensor->spec.refusal || !kr_dtype_in(r->tensor->spec.dtype, KR_INTEGERS))
        return;
    kr_flat_table quantization = kr_flat_child(r->table, TENSOR_QUANTIZATION);
    int64_t tag = kr_flat_int(quantization, DETAILS_TAG, KR_U8, 0);
    if (tag == BLOCKWISE)
        read_blocks(r, graph, kr_flat_child(quantization, DETAILS));
    else if (tag)
        refuse_later(r, "is quantized in a way that kerf does not know");
    else
        read_scales(r, quantization);
}

void kr_lite_read_tensors(kr_lite_model *model, kr_flow_graph *graph, kr_flat_vector tables)
{
    kr_arena *arena = &model->flow.ctx->arena;
    for (int i = 0; i < tables.count; i++) {
        kr_flat_table table = kr_flat_table_at(tables, i);
        const char *name = kr_flat_string(table, TENSOR_NAME);
        kr_lite_tensor *declared = KR_NEW(arena, kr_lite_tensor, 1);
        kr_flow_tensor tensor = {{*name ? name : kr_format(arena, "tensor_%d", i)},
                                 .declaration = declared};
        reading r = {model, arena, table, &tensor, declared};
        read_dtype(&r);
        read_shape(&r);
        read_weights(&r);
        declared->is_variable =
            kr_flat_int(table, TENSOR_IS_VARIABLE, KR_U8, 0) && !tensor.constant;
        kr_flow_add_tensor(arena, graph, tensor);
    }
    /* The scales of blocks are other tensors. */
    for (int i = 0; i < tables.count; i++) {
        reading r = {model, arena, kr_flat_table_at(tables, i), &graph->tensors.items[i],
                     kr_lite_declaration(graph, i)};
        read_quantization(&r, graph);
        if (r.declared->scales)
            r.tensor->role = (kr_tensor_role){KR_WEIGHT_CODES, .scales = r.declared->scales};
    }
}
