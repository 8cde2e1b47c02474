/* Fourier transforms. Within, a real signal has a last axis of 1, where a complex one has 2. */
#include "import/pytorch/ops/shared.h"

/* Bits of a variant. */
enum { INVERSE = 1, ONE_SIDED = 2, PLANE = 4, ALL_AXES = 8 };

/* By what a transform of n points is divided. */
enum { BY_ONE, BY_ROOT, BY_COUNT };

static kr_value *signal_of(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    x = kr_aten_is_complex(node, kr_aten_at(node, 0)) ? x : kr_unsqueeze(b, x, kr_rank(x));
    kr_require_least_rank(b, x, 2);
    return x;
}

static kr_value *divided(kr_builder *b, kr_value *x, kr_dim count, double power)
{
    return kr_mul(b, x, kr_binary_scalar(b, KR_OP_POW, kr_dim_scalar(b, x->dtype, count), -power));
}

static kr_value *dft(kr_builder *b, kr_value *x, int axis, kr_dim length, bool inverse,
                     bool onesided)
{
    kr_composite_attrs attrs = {.kind = KR_COMPOSITE_DFT, .fourier = {axis, inverse, onesided}};
    bool is_usual = length == kr_size(x, axis) && !(inverse && onesided);
    return kr_composite_result(b, attrs,
                               (kr_roles){{x, is_usual ? NULL : kr_dim_scalar(b, KR_I64, length)}});
}

/* A length of -1 is the usual one. The one-sided axis is the last listed, and meets real numbers.
 */
static void set_transformed(kr_aten_node *node, kr_value *x, kr_shape axes, kr_shape lengths,
                            int kind, int64_t divisor)
{
    kr_builder *b = node->b;
    KR_REQUIRE(b, axes.rank && axes.rank == lengths.rank, "there must be a length for each axis");
    KR_REQUIRE(b, divisor >= BY_ONE && divisor <= BY_COUNT, "its normalization is unknown");
    bool inverse = kind & INVERSE;
    kr_dim count = 1;
    for (int step = 0; step < axes.rank; step++) {
        int i = inverse ? step : axes.rank - 1 - step, axis = (int)axes.dims[i];
        bool onesided = kind & ONE_SIDED && i == axes.rank - 1;
        kr_dim length = lengths.dims[i], size = kr_size(x, axis);
        if (length == -1)
            length =
                onesided && inverse ? kr_dim_mul(b->dims, kr_dim_sub(b->dims, size, 1), 2) : size;
        kr_dim_assume_positive(b->dims, length);
        if (onesided && inverse && kr_size(x, -1) == 1)
            x = kr_concat(b, KR_VALUES(x, kr_full(b, x->dtype, x->shape, 0)), kr_rank(x) - 1);
        x = dft(b, x, axis, length, inverse, onesided);
        count = kr_dim_mul(b->dims, count, length);
    }
    /* The composite's inverse has divided by the count already. */
    double power = (double)divisor / 2 - inverse;
    x = power != 0 ? divided(b, x, count, power) : x;
    kr_aten_set(node, kr_aten_gives_complex(node) ? x : kr_pick(b, x, kr_rank(x) - 1, 0));
}

static kr_shape last_axes(kr_builder *b, int rank, int count)
{
    KR_REQUIRE(b, count <= rank, "there are more lengths than axes");
    kr_shape axes = {count};
    for (int i = 0; i < count; i++)
        axes.dims[i] = rank - count + i;
    return axes;
}

static void import_fft(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = signal_of(b, node);
    int rank = kr_rank(x) - 1, kind = node->variant;
    kr_aten_arg listed = kr_aten_named(node, "dim"),
                sizes = kr_aten_named(node, kind & (PLANE | ALL_AXES) ? "s" : "n");
    int count = kind & PLANE ? 2 : !(kind & ALL_AXES) ? 1 : sizes ? kr_aten_length(sizes) : rank;
    kr_shape axes = listed ? kr_aten_axis_list(node, listed, rank) : last_axes(b, rank, count);
    int norm = kr_aten_choice(node, "norm", KR_CHOICES("backward", "ortho", "forward"));
    set_transformed(node, x, axes,
                    sizes ? kr_aten_sizes(node, sizes) : kr_shape_filled(axes.rank, -1), kind,
                    kind & INVERSE ? BY_COUNT - norm : norm);
}

static void import_core_fft(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = signal_of(b, node);
    kr_shape axes = kr_aten_axis_list(node, kr_aten_at(node, 1), kr_rank(x) - 1),
             lengths = kr_shape_filled(axes.rank, -1);
    int kind = node->variant | (kr_aten_flag(node, "onesided") ? ONE_SIDED : 0) |
               (kr_aten_int(node, "forward", 1) ? 0 : INVERSE);
    if (axes.rank)
        lengths.dims[axes.rank - 1] = kr_aten_dim(node, "last_dim_size", -1);
    set_transformed(node, x, axes, lengths, kind, kr_aten_int(node, "normalization", BY_ONE));
}

static void import_shift(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_input(node, 0);
    kr_aten_arg listed = kr_aten_named(node, "dim");
    kr_shape axes =
        listed ? kr_aten_axis_list(node, listed, kr_rank(x)) : last_axes(b, kr_rank(x), kr_rank(x));
    for (int i = 0; i < axes.rank; i++) {
        kr_dim size = kr_dim_add(b->dims, kr_size(x, (int)axes.dims[i]), node->variant == INVERSE);
        x = kr_roll(b, x, (int)axes.dims[i], kr_dim_floor_div(b->dims, size, 2));
    }
    kr_aten_set(node, x);
}

static void import_frequencies(kr_builder *b, kr_aten_node *node)
{
    kr_dim count = kr_aten_dim(node, "n", 0), half = kr_dim_floor_div(b->dims, count, 2);
    kr_value *y = kr_iota(b, node->variant == ONE_SIDED ? kr_dim_add(b->dims, half, 1) : count);
    if (node->variant != ONE_SIDED)
        y = kr_roll(b, kr_sub(b, y, kr_dim_scalar(b, KR_I32, half)), 0,
                    kr_dim_sub(b->dims, count, half));
    y = kr_cast(b, y, kr_aten_dtype(node));
    kr_aten_set(
        node,
        kr_div(b, y, kr_scale(b, kr_dim_scalar(b, y->dtype, count), kr_aten_real(node, "d", 1))));
}

/* ---- Short-time transforms ---- */

typedef struct framing {
    int64_t length, hop;
    kr_value *window; /* of that length, centred */
} framing;

static framing framing_of(kr_builder *b, kr_aten_node *node)
{
    framing f = {kr_aten_int(node, "n_fft", 0)};
    f.hop = kr_aten_int(node, "hop_length", f.length / 4);
    int64_t width = kr_aten_int(node, "win_length", f.length), margin = (f.length - width) / 2;
    KR_REQUIRE(b, f.hop > 0 && width > 0 && width <= f.length,
               "its lengths must be positive, and the window must fit");
    f.window = kr_aten_optional_operand(node, "window");
    f.window = f.window ? f.window : kr_full(b, kr_aten_dtype(node), KR_SHAPE(width), 1);
    kr_require_shape(b, f.window, "the window", KR_SHAPE(width));
    f.window = kr_pad(b, f.window, KR_SHAPE(margin), KR_SHAPE(f.length - width - margin),
                      KR_PAD_CONSTANT, NULL);
    return f;
}

/* With return_complex or without, the parts are the last axis. */
static void import_stft(kr_builder *b, kr_aten_node *node)
{
    framing f = framing_of(b, node);
    kr_value *signal = signal_of(b, node), *x = kr_with_rank(b, signal, 3);
    if (kr_aten_int(node, "center", node->variant)) {
        kr_aten_arg given = kr_aten_named(node, "pad_mode");
        kr_pad_mode mode =
            given ? kr_aten_choice(node, "pad_mode",
                                   KR_CHOICES("constant", "reflect", "replicate", "circular"))
                  : KR_PAD_REFLECT;
        x = kr_pad(b, x, KR_SHAPE(0, f.length / 2, 0), KR_SHAPE(0, f.length / 2, 0), mode, NULL);
    }
    kr_aten_named(node, "return_complex");
    kr_composite_attrs attrs = {
        .kind = KR_COMPOSITE_STFT,
        .fourier = {1, .onesided = kr_aten_int(node, "onesided", kr_size(x, -1) == 1)}};
    x = kr_composite_result(b, attrs,
                            (kr_roles){{x, kr_scalar(b, KR_I64, (double)f.hop), f.window}});
    x = kr_move_axis(b, kr_aten_flag(node, "normalized") ? divided(b, x, f.length, 0.5) : x, 1, 2);
    kr_aten_set(node, kr_rank(signal) == 2 ? kr_squeeze(b, x, KR_AXIS(0)) : x);
}

/* From [batch, length, frames] to [batch, time]. */
static kr_value *overlapped(kr_builder *b, kr_value *frames, const framing *f)
{
    kr_window window = kr_unit_window();
    window.size[0] = f->length;
    window.stride[0] = f->hop;
    kr_dim span =
        kr_dim_add(b->dims, kr_dim_mul(b->dims, kr_size(frames, 2), f->hop), f->length - f->hop);
    return kr_squeeze(b, kr_overlap_and_add(b, frames, KR_SHAPE(span), window), KR_AXIS(1));
}

static void import_istft(kr_builder *b, kr_aten_node *node)
{
    if (kr_aten_flag(node, "return_complex"))
        kr_fail(b->ctx, KR_UNSUPPORTED, "its result is complex");
    kr_aten_named(node, "onesided"); /* either way, only one side is read */
    framing f = framing_of(b, node);
    kr_value *spectra = signal_of(b, node), *x = kr_with_rank(b, spectra, 4);
    kr_require_rank(b->dims, x, "the input, with its batch and its parts", 4);
    x = kr_squeeze(b,
                   dft(b, kr_slice_axis(b, x, 1, 0, f.length / 2 + 1, 1), 1, f.length, true, true),
                   KR_AXIS(3));
    x = kr_aten_flag(node, "normalized") ? divided(b, x, f.length, -0.5) : x;
    kr_value *window = kr_unsqueeze(b, f.window, 1);
    kr_value *energy = overlapped(
        b, kr_broadcast(b, kr_mul(b, window, window), kr_shape_with(x->shape, 0, 1)), &f);
    x = overlapped(b, kr_mul(b, x, window), &f);

    int64_t margin = kr_aten_int(node, "center", 1) ? f.length / 2 : 0;
    kr_dim rest = kr_dim_sub(b->dims, kr_size(x, 1), margin);
    kr_dim length = kr_aten_dim(node, "length", kr_dim_sub(b->dims, rest, margin)),
           kept = kr_dim_min(b->dims, length, rest);
    x = kr_slice_axis(b, x, 1, margin, kept, 1);
    x = kr_div(b, x, kr_slice_axis(b, energy, 1, margin, kept, 1));
    x = kr_pad_and_crop(b, x, KR_SHAPE(0, 0), KR_SHAPE(0, kr_dim_sub(b->dims, length, kept)),
                        KR_PAD_CONSTANT, NULL);
    kr_aten_set(node, kr_rank(spectra) == 3 ? kr_squeeze(b, x, KR_AXIS(0)) : x);
}

enum { AWARE = KR_ATEN_COMPLEX_AWARE };

const kr_aten_op kr_aten_spectra_ops[] = {
    {"_fft_c2c _fft_r2c", import_core_fft, 0, AWARE},
    {"_fft_c2r", import_core_fft, INVERSE | ONE_SIDED, AWARE},
    {"fft_fft", import_fft, 0, AWARE},
    {"fft_fft2", import_fft, PLANE, AWARE},
    {"fft_fftfreq", import_frequencies},
    {"fft_fftn", import_fft, ALL_AXES, AWARE},
    {"fft_fftshift", import_shift, 0, KR_ATEN_LINEAR},
    {"fft_ifft", import_fft, INVERSE, AWARE},
    {"fft_ifft2", import_fft, INVERSE | PLANE, AWARE},
    {"fft_ifftn", import_fft, INVERSE | ALL_AXES, AWARE},
    {"fft_ifftshift", import_shift, INVERSE, KR_ATEN_LINEAR},
    {"fft_irfft", import_fft, INVERSE | ONE_SIDED, AWARE},
    {"fft_irfft2", import_fft, INVERSE | ONE_SIDED | PLANE, AWARE},
    {"fft_irfftn", import_fft, INVERSE | ONE_SIDED | ALL_AXES, AWARE},
    {"fft_rfft", import_fft, ONE_SIDED, AWARE},
    {"fft_rfft2", import_fft, ONE_SIDED | PLANE, AWARE},
    {"fft_rfftfreq", import_frequencies, ONE_SIDED},
    {"fft_rfftn", import_fft, ONE_SIDED | ALL_AXES, AWARE},
    {"istft", import_istft, 0, AWARE, "a complex result"},
    {"stft", import_stft, false, AWARE},
    {"stft.center", import_stft, true, AWARE},
    {0},
};
