#include "eval/image.h"

#include <png.h>
#include <stdio.h>
#include <string.h>

/* These need <stdio.h>, and the second needs the first. */
#include <jpeglib.h>

#include <jerror.h>

enum { MAX_PIXELS = 1 << 28 };

typedef struct span {
    const unsigned char *bytes;
    size_t size;
} span;

typedef struct decoder {
    kr_arena *arena;
    const char *path;
    span unread;
    int64_t height, width;
    unsigned char *pixels;
    int orientation; /* EXIF's, from 1 to 8; or 0 */
} decoder;

_Noreturn static void refuse(const decoder *d, const char *cause)
{
    kr_fail(d->arena->ctx, KR_FILE_ERROR, "cannot read %s: %s\nremove the file, or save it again",
            kr_printable(d->arena, d->path), cause);
}

static void allocate_pixels(decoder *d, int64_t height, int64_t width)
{
    if (height <= 0 || width <= 0 || height > MAX_PIXELS / width)
        refuse(d, kr_format(d->arena, "it claims to have %lld by %lld pixels", (long long)width,
                            (long long)height));
    d->height = height;
    d->width = width;
    d->pixels = kr_arena_reserve(d->arena, height * width, KR_IMAGE_CHANNELS);
}

/* ---- Orientation ---- */

/* 0 if it lies beyond the end. */
static size_t number_at(span s, size_t offset, size_t size, bool big_endian)
{
    size_t number = 0;
    for (size_t i = 0; i < size && offset + size <= s.size; i++)
        number = number << 8 | s.bytes[offset + (big_endian ? i : size - 1 - i)];
    return number;
}

/* EXIF data is a TIFF file: a byte order, and the offset of a counted list of tagged entries. */
static int exif_orientation(span exif)
{
    enum { ENTRY_SIZE = 12, VALUE_AT = 8, ORIENTATION = 0x112 };
    bool big = number_at(exif, 0, 1, true) == 'M';
    size_t list = number_at(exif, 4, 4, big), count = number_at(exif, list, 2, big);
    for (size_t entry = list + 2; count > 0; count--, entry += ENTRY_SIZE)
        if (number_at(exif, entry, 2, big) == ORIENTATION)
            return (int)number_at(exif, entry + VALUE_AT, 2, big);
    return 0;
}

static const kr_constant *upright(kr_arena *arena, const kr_constant *image, int orientation)
{
    /* The axes to reverse, after a transpose from orientation 5 on. */
    static const kr_axes reversed[] = {0, 2, 3, 1, 0, 2, 3, 1};
    if (orientation < 1 || orientation > KR_COUNT_OF(reversed))
        return image;
    if (orientation >= 5)
        image = kr_constant_permute(arena, image, KR_PERM(1, 0, 2));
    kr_constant *view = KR_COPY(arena, kr_constant, image, 1);
    for (int axis = 0; axis < 2; axis++) {
        if (kr_has_axis(reversed[orientation - 1], axis)) {
            view->bytes += (view->shape.dims[axis] - 1) * view->strides[axis];
            view->strides[axis] *= -1;
        }
    }
    return view;
}

/* ---- JPEG ---- */

typedef struct jpeg_reader {
    struct jpeg_decompress_struct state;
    struct jpeg_error_mgr errors;
} jpeg_reader;

static void release_jpeg(void *reader)
{
    jpeg_destroy_decompress(&((jpeg_reader *)reader)->state);
}

static void fail_jpeg(j_common_ptr jpeg)
{
    const decoder *d = jpeg->client_data;
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        kr_fail(d->arena->ctx, KR_OUT_OF_MEMORY, "there is no memory to decode an image");
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    refuse(d, kr_format(d->arena, "it is not a sound JPEG file (%s)", message));
}

/* Real collections have files with stray bytes or odd markers. Only lost pixels matter. */
static void judge_jpeg_warning(j_common_ptr jpeg, int level)
{
    (void)level;
    int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC ||
        code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE)
        fail_jpeg(jpeg);
}

static int jpeg_orientation(jpeg_saved_marker_ptr marker)
{
    static const char label[] = "Exif\0";
    for (; marker; marker = marker->next)
        if (marker->data_length >= sizeof label && memcmp(marker->data, label, sizeof label) == 0)
            return exif_orientation(
                (span){marker->data + sizeof label, marker->data_length - sizeof label});
    return 0;
}

/* Files hold the inks inverted, so that each is already the light that it lets through. */
static void inks_to_colours(unsigned char *pixel, int64_t count)
{
    for (; count > 0; count--, pixel += KR_IMAGE_CHANNELS) {
        for (int channel = KR_RED; channel <= KR_BLUE; channel++)
            pixel[channel] = (unsigned char)((pixel[channel] * pixel[KR_ALPHA] + 127) / 255);
        pixel[KR_ALPHA] = 255;
    }
}

static void decode_jpeg(decoder *d)
{
    enum { EXIF_MARKER = JPEG_APP0 + 1, WHOLE_MARKER = 0xffff };
    jpeg_reader *reader = kr_heap_resource(d->arena->ctx, sizeof *reader, release_jpeg);
    j_decompress_ptr jpeg = &reader->state;
    jpeg->client_data = d;
    jpeg->err = jpeg_std_error(&reader->errors);
    jpeg->err->error_exit = fail_jpeg;
    jpeg->err->emit_message = judge_jpeg_warning;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, d->unread.bytes, d->unread.size);
    jpeg_save_markers(jpeg, EXIF_MARKER, WHOLE_MARKER);
    jpeg_read_header(jpeg, TRUE);
    d->orientation = jpeg_orientation(jpeg->marker_list);
    allocate_pixels(d, jpeg->image_height, jpeg->image_width);

    bool has_inks = jpeg->out_color_space == JCS_CMYK;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBA;
    jpeg_start_decompress(jpeg);
    for (int64_t y = 0; y < d->height; y++)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){d->pixels + y * d->width * KR_IMAGE_CHANNELS}, 1);
    jpeg_finish_decompress(jpeg);
    if (has_inks)
        inks_to_colours(d->pixels, d->height * d->width);
    kr_heap_free(d->arena->ctx, reader);
}

/* ---- PNG ---- */

static void fail_png(png_structp png, const char *message)
{
    const decoder *d = png_get_error_ptr(png);
    refuse(d, kr_format(d->arena, "it is not a sound PNG file (%s)", message));
}

static void ignore_png_warning(png_structp png, const char *message)
{
    (void)png;
    (void)message;
}

static void feed_png(png_structp png, unsigned char *to, size_t size)
{
    span *unread = png_get_io_ptr(png);
    if (size > unread->size)
        png_error(png, "it is cut short");
    memcpy(to, unread->bytes, size);
    *unread = (span){unread->bytes + size, unread->size - size};
}

/* libpng's memory is the context's, so a failure leaks none, and running out is an error there. */
static void *allocate_for_png(png_structp png, size_t size)
{
    return kr_heap_alloc(png_get_mem_ptr(png), size);
}

static void free_for_png(png_structp png, void *memory)
{
    kr_heap_free(png_get_mem_ptr(png), memory);
}

/* libpng's one-call reader would apply the file's gamma. */
static void decode_png(decoder *d)
{
    png_structp png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, d, fail_png, ignore_png_warning,
                                 d->arena->ctx, allocate_for_png, free_for_png);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &d->unread, feed_png);
    png_read_info(png, info);
    allocate_pixels(d, png_get_image_height(png, info), png_get_image_width(png, info));
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
    unsigned char **rows = KR_NEW(d->arena, unsigned char *, d->height);
    for (int64_t y = 0; y < d->height; y++)
        rows[y] = d->pixels + y * d->width * KR_IMAGE_CHANNELS;
    png_read_image(png, rows);

    png_uint_32 size;
    unsigned char *exif;
    if (png_get_eXIf_1(png, info, &size, &exif))
        d->orientation = exif_orientation((span){exif, size});
    png_destroy_read_struct(&png, &info, NULL);
}

const kr_constant *kr_read_image(kr_arena *arena, const char *path)
{
    enum { JPEG_START = 0xffd8, PNG_START = 0x8950 };
    const kr_mapping *file = kr_map_file(arena->ctx, path);
    decoder *d = &(decoder){arena, path, {file->bytes, file->size}};
    switch (number_at(d->unread, 0, 2, true)) {
    case JPEG_START: decode_jpeg(d); break;
    case PNG_START: decode_png(d); break;
    default: refuse(d, file->size ? "it is neither a JPEG nor a PNG file" : "it is empty");
    }
    kr_shape shape = KR_SHAPE(d->height, d->width, KR_IMAGE_CHANNELS);
    const kr_constant *image =
        upright(arena, kr_constant_view(arena, KR_U8, shape, d->pixels, NULL), d->orientation);
    kr_unmap_file(arena->ctx, file);
    return image;
}
