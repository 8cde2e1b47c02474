/* Rows from .npy files. */
#include "eval/npy.h"
#include "eval/samples/source.h"

/* How an array holds rows, for an input [B,C]. */
typedef enum form {
    MISFIT,
    ONE_ROW,     /* [C] */
    ONE_VALUE,   /* [B,C] in a folder, if B is symbolic: it may be a length rather than a batch */
    MANY_ROWS,   /* [N,C] */
    MANY_VALUES, /* [N,B,C] */
} form;

/* Whether the shapes agree in their last `count` axes. */
static bool ends_fit(kr_shape found, kr_shape wanted, int count)
{
    for (int i = 1; i <= count; i++) {
        kr_dim size = wanted.dims[wanted.rank - i];
        if (kr_is_static(size) && size != found.dims[found.rank - i])
            return false;
    }
    return true;
}

static form form_of(const kr_sample_source *source, kr_shape found)
{
    kr_shape wanted = source->shape;
    int extra = found.rank - wanted.rank;
    if (extra == 1)
        return ends_fit(found, wanted, wanted.rank) ? MANY_VALUES : MISFIT;
    if (extra > 1 || extra < -1 || !ends_fit(found, wanted, wanted.rank - 1))
        return MISFIT;
    if (wanted.rank > 0 && wanted.dims[0] == 0)
        return extra == 0 && found.dims[0] == 0 ? ONE_VALUE : MISFIT;
    if (extra == -1)
        return ONE_ROW;
    bool is_whole = wanted.rank == 0 || (source->is_folder && !kr_is_static(wanted.dims[0]));
    return is_whole ? ONE_VALUE : MANY_ROWS;
}

/* For data that would fit with the channels at the other end. */
static const char *layout_advice(kr_arena *arena, const kr_sample_source *source, kr_shape found)
{
    int last = found.rank - 1, first = found.rank - source->shape.rank + 1;
    if (first < 0 || first > 2 || first >= last)
        return NULL;
    for (int is_last = 1; is_last >= 0; is_last--) {
        kr_perm perm = kr_perm_move(found.rank, is_last ? last : first, is_last ? first : last);
        if (form_of(source, kr_shape_permute(found, perm)) == MISFIT)
            continue;
        return kr_format(arena,
                         "the data has its channels %s and the ONNX model has them %s, which is "
                         "what counts even with --channels-last; save numpy.moveaxis(data, %d, %d)",
                         is_last ? "last (NHWC)" : "first (NCHW)",
                         is_last ? "first (NCHW)" : "last (NHWC)", is_last ? -1 : first,
                         is_last ? first : -1);
    }
    return NULL;
}

static form require_form(kr_arena *arena, const kr_sample_source *source, const char *path,
                         kr_shape found)
{
    form f = form_of(source, found);
    if (f != MISFIT)
        return f;
    const char *advice = layout_advice(arena, source, found);
    if (kr_shape_is_empty(found))
        advice = "check how the file was made: it holds no samples";
    kr_fail(arena->ctx, KR_INVALID_MODEL, "%s is %s, but the input \"%s\" is %s\n%s",
            kr_printable(arena, path), kr_sizes_text(arena, found), source->name, source->wanted,
            advice ? advice : "save samples of the input's shape, stacked or joined along axis 0");
}

static int64_t count_rows(const kr_sample_source *source, form f, kr_shape found)
{
    return f == MANY_VALUES ? found.dims[0] * source->rows_per_sample
           : f == MANY_ROWS ? found.dims[0]
                            : 1;
}

void kr_count_array_rows(kr_context *ctx, kr_sample_source *source)
{
    bool has_fixed_batch = source->shape.rank > 0 && kr_is_static(source->shape.dims[0]);
    source->rows_per_sample = has_fixed_batch ? kr_max64(source->shape.dims[0], 1) : 1;
    kr_arena scratch = {ctx};
    for (int i = 0; i < source->files.count; i++) {
        kr_sample_file *file = &source->files.items[i];
        kr_npy npy = kr_open_npy(&scratch, file->path);
        kr_shape found = npy.array->shape;
        form f = require_form(&scratch, source, file->path, found);
        file->first_row = source->row_count;
        source->row_count = kr_checked_add(ctx, source->row_count, count_rows(source, f, found));
        if (npy.array->dtype == KR_U8 && kr_is_float(source->dtype) && !source->mean &&
            !source->scale)
            kr_notify(ctx,
                      "the input \"%s\" is %s and gets uint8 values as they are; if the model "
                      "wants them normalized, give --calibration-mean and --calibration-scale",
                      source->name, kr_dtype_name(source->dtype));
        kr_unmap_file(ctx, npy.file);
        kr_arena_clear(&scratch);
    }
}

kr_row kr_read_array_row(kr_arena *arena, const kr_sample_source *source, const char *path,
                         int64_t row)
{
    kr_npy npy = kr_open_npy(arena, path);
    const kr_constant *part = npy.array;
    form f = require_form(arena, source, path, part->shape);
    if (row >= count_rows(source, f, part->shape))
        kr_fail(arena->ctx, KR_FILE_ERROR, "%s changed while it was being read",
                kr_printable(arena, path));

    kr_place place = {path, -1};
    if (f == MANY_ROWS || f == MANY_VALUES) {
        int64_t index = f == MANY_ROWS ? row : row / source->rows_per_sample;
        place.index = part->shape.dims[0] > 1 ? index : -1;
        part = kr_constant_slice(arena, part, 0, index, 1, 1);
    }
    if (f == MANY_VALUES && source->rows_per_sample > 1)
        part = kr_constant_slice(arena, part, 1, row % source->rows_per_sample, 1, 1);
    part = kr_copy_from_npy(arena, npy, part);
    kr_unmap_file(arena->ctx, npy.file);

    kr_shape shape = f == MANY_VALUES ? kr_shape_without(part->shape, KR_AXIS(0))
                     : f == ONE_ROW   ? kr_shape_insert(arena->ctx, part->shape, 0, 1)
                                      : part->shape;
    return (kr_row){kr_constant_reshape(arena, part, shape), place};
}
