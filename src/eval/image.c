#include "eval/image.h"

#include <errno.h>
#include <png.h>
#include <string.h>
#include <turbojpeg.h>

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

    tjhandle jpeg;
    png_structp png;
    png_infop png_info;
} decoder;

static void release_decoder(void *resource)
{
    decoder *d = resource;
    if (d->jpeg)
        tjDestroy(d->jpeg);
    png_destroy_read_struct(&d->png, &d->png_info, NULL);
}

_Noreturn static void lack_memory(const decoder *d)
{
    kr_fail(d->arena->ctx, KR_OUT_OF_MEMORY, "there is no memory to decode an image");
}

_Noreturn static void refuse(const decoder *d, const char *cause)
{
    if (errno == ENOMEM) /* the libraries report that as they do a fault of the file */
        lack_memory(d);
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

/* Before its pixels, a JPEG file is a run of segments: a marker, a length and the content. */
static int jpeg_orientation(span file)
{
    enum { FIRST_MARKER = 0xffc0, START_OF_SCAN = 0xffda, APP1 = 0xffe1 };
    static const char label[] = "Exif\0";
    for (size_t at = 2, end;; at = end) {
        size_t marker = number_at(file, at, 2, true), start = at + 4 + sizeof label;
        end = at + 2 + number_at(file, at + 2, 2, true);
        if (marker < FIRST_MARKER || marker == START_OF_SCAN || end > file.size)
            return 0;
        if (marker == APP1 && start <= end && memcmp(file.bytes + at + 4, label, sizeof label) == 0)
            return exif_orientation((span){file.bytes + start, end - start});
    }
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

/* Real collections have files with stray bytes or odd markers. Only lost pixels matter. */
static void check_jpeg(const decoder *d, int result)
{
    if (result == 0)
        return;
    const char *message = tjGetErrorStr2(d->jpeg);
    if (tjGetErrorCode(d->jpeg) == TJERR_FATAL || strstr(message, "remature end") ||
        strstr(message, ": bad "))
        refuse(d, kr_format(d->arena, "it is not a sound JPEG file (%s)", message));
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
    span file = d->unread;
    d->jpeg = tjInitDecompress();
    if (!d->jpeg)
        lack_memory(d);
    int width = 0, height = 0, subsampling, space = TJCS_RGB;
    check_jpeg(d, tjDecompressHeader3(d->jpeg, file.bytes, file.size, &width, &height, &subsampling,
                                      &space));
    allocate_pixels(d, height, width);
    bool has_inks = space == TJCS_CMYK || space == TJCS_YCCK;
    check_jpeg(d, tjDecompress2(d->jpeg, file.bytes, file.size, d->pixels, width, 0, height,
                                has_inks ? TJPF_CMYK : TJPF_RGBA, 0));
    if (has_inks)
        inks_to_colours(d->pixels, d->height * d->width);
    d->orientation = jpeg_orientation(file);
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

/* libpng's one-call reader would apply the file's gamma. */
static void decode_png(decoder *d)
{
    d->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, d, fail_png, ignore_png_warning);
    d->png_info = png_create_info_struct(d->png);
    if (!d->png_info)
        lack_memory(d);
    png_set_read_fn(d->png, &d->unread, feed_png);
    png_read_info(d->png, d->png_info);
    allocate_pixels(d, png_get_image_height(d->png, d->png_info),
                    png_get_image_width(d->png, d->png_info));
    png_set_expand(d->png);
    png_set_scale_16(d->png);
    png_set_gray_to_rgb(d->png);
    png_set_add_alpha(d->png, 255, PNG_FILLER_AFTER);
    unsigned char **rows = KR_NEW(d->arena, unsigned char *, d->height);
    for (int64_t y = 0; y < d->height; y++)
        rows[y] = d->pixels + y * d->width * KR_IMAGE_CHANNELS;
    png_read_image(d->png, rows);

    png_uint_32 size;
    unsigned char *exif;
    if (png_get_eXIf_1(d->png, d->png_info, &size, &exif))
        d->orientation = exif_orientation((span){exif, size});
}

const kr_constant *kr_read_image(kr_arena *arena, const char *path)
{
    enum { JPEG_START = 0xffd8, PNG_START = 0x8950 };
    const kr_mapping *file = kr_map_file(arena->ctx, path);
    decoder *d = kr_heap_resource(arena->ctx, sizeof *d, release_decoder);
    *d = (decoder){arena, path, {file->bytes, file->size}};
    errno = 0;
    switch (number_at(d->unread, 0, 2, true)) {
    case JPEG_START: decode_jpeg(d); break;
    case PNG_START: decode_png(d); break;
    default: refuse(d, file->size ? "it is neither a JPEG nor a PNG file" : "it is empty");
    }
    kr_shape shape = KR_SHAPE(d->height, d->width, KR_IMAGE_CHANNELS);
    const kr_constant *image =
        upright(arena, kr_constant_view(arena, KR_U8, shape, d->pixels, NULL), d->orientation);
    kr_heap_free(arena->ctx, d);
    kr_unmap_file(arena->ctx, file);
    return image;
}
