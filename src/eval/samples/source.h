/* The calibration data of one input.
 *
 * Its files hold rows: tensors of the input's rank. A sample is one row or, where the input's batch
 * is fixed, as many as fill it. No file stays open or mapped between samples. */
#ifndef KR_EVAL_SAMPLES_SOURCE_H
#define KR_EVAL_SAMPLES_SOURCE_H

#include "eval/samples.h"

typedef struct kr_sample_file {
    const char *path;
    int64_t first_row;
} kr_sample_file;

typedef struct kr_sample_source {
    const char *name, *wanted; /* of the input and its shape, for messages */
    kr_dtype dtype;
    kr_shape shape;

    const char *path;
    bool is_folder, has_images;
    KR_LIST(kr_sample_file) files;
    int64_t row_count, rows_per_sample;

    const kr_channel_option *mean, *scale; /* or NULL */
    int channel_axis;                      /* set if anything is done by channel; -1 if none */
    kr_perm turn;
    kr_preprocessing preprocessing;
} kr_sample_source;

/* Where a row lies, for messages. */
typedef struct kr_place {
    const char *path;
    int64_t index; /* along the file's axis 0, or -1 if the row is all of the file */
} kr_place;

typedef struct kr_row {
    const kr_constant *values; /* in any dtype */
    kr_place place;
} kr_row;

/* ---- files.c ---- */

/* Fills in the files at the source's path, in order of name, and their kind. */
void kr_find_sample_files(kr_context *ctx, kr_sample_source *source);

/* ---- arrays.c ---- */

void kr_count_array_rows(kr_context *ctx, kr_sample_source *source);
kr_row kr_read_array_row(kr_arena *arena, const kr_sample_source *source, const char *path,
                         int64_t row);

/* ---- images.c ---- */

void kr_count_image_rows(kr_context *ctx, kr_sample_source *source);
kr_row kr_read_image_row(kr_arena *arena, const kr_sample_source *source, const char *path);

/* ---- values.c ---- */

/* Finds the channel axis, if the images, the mean or the scale need one. */
void kr_settle_channels(kr_context *ctx, kr_sample_source *source);

/* Refuses a mean or a scale that the preprocessing contradicts. The dtype is the source model's. */
void kr_check_preprocessing(kr_context *ctx, const kr_sample_source *source, kr_dtype original);

int64_t kr_channel_count(const kr_sample_source *source);

/* Writes the row at this position of a sample in the input's dtype, with the mean and scale
 * applied. Fails on a value that the input cannot take. */
void kr_store_row(kr_arena *arena, const kr_sample_source *source, kr_row row, int64_t position,
                  void *to);

const char *kr_place_text(kr_arena *arena, kr_place place);

/* kr_shape_text for a static shape, on any thread. */
const char *kr_sizes_text(kr_arena *arena, kr_shape shape);

#endif
