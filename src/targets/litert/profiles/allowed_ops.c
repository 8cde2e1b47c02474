#include "targets/litert/profiles/allowed_ops.h"

#include "passes/integers/estimate.h"
#include "passes/legalize/ranges.h"
#include "passes/legalize/windows.h"
#include "targets/litert/litert.h"

/* What kernels learned without a new version of their operator, with the first release that
 * gets it right. An older runtime would not refuse these, but abort or give other numbers. */
enum {
    SCALES_FOR_EACH_ROW = KR_RELEASE(2, 10), /* in an integer FULLY_CONNECTED */
    HIGH_RANKS = KR_RELEASE(2, 15),
    MORE_HYBRIDS =
        KR_RELEASE(2, 17), /* TRANSPOSE_CONV; FULLY_CONNECTED with a scale for each row */
    SOFTMAX_OF_ANY_RANK = KR_RELEASE(2, 23), /* in 16 bits */
    SKIPPED_ROWS = KR_RELEASE(2, 23),        /* see skips_rows */
    EMPTY_BROADCASTS = KR_RELEASE(2, 23),    /* before, BROADCAST_TO writes past an empty result */
    BLOCKS = KR_RELEASE(2, 22),              /* 2.20 has them, but its XNNPACK misreads them */
};

enum { GROUPED_CONV_VERSION = 6, FUSED_TRANSPOSE_CONV_VERSION = 4 };

static bool has(const kr_device *device, kr_tfl_builtin builtin, int version)
{
    return !device->options.avoided[builtin] &&
           !kr_is_before(device, kr_first_release(builtin, version));
}

static bool is_grouped(const kr_node *node)
{
    return node->op == KR_OP_CONV && node->attrs.conv.groups > 1 && !kr_is_depthwise(node);
}

/* ---- The declaration ---- */

/* The form of these decides among several operators. A reshape has no other way, and stays for the
 * audit too. */
static bool has_variants(kr_op op)
{
    return op == KR_OP_CLAMP || op == KR_OP_PRELU || op == KR_OP_CONV || op == KR_OP_RESIZE ||
           op == KR_OP_SLICE || op == KR_OP_PAD || op == KR_OP_SCATTER_ND || op == KR_OP_DIMS ||
           op == KR_OP_RESHAPE;
}

/* From 2.15 on, XNNPACK's integer convolutions misplace SAME padding if the stride along either
 * axis is longer than the window. */
static bool skips_rows(kr_builder *b, const kr_node *conv)
{
    const kr_window *w = &conv->attrs.window;
    return (kr_window_span(b->ctx, w, 0) < w->stride[0] ||
            kr_window_span(b->ctx, w, 1) < w->stride[1]) &&
           kr_classify_padding(b->dims, conv) == KR_PADDING_SAME;
}

/* Only where a lowering can help: the audit has better words for the rest. */
static const char *veto(const kr_target *target, kr_builder *b, const kr_node *node)
{
    const kr_device *device = (const kr_device *)target;
    if (is_grouped(node) &&
        (device->options.avoids_groups ||
         kr_is_before(device, kr_first_release(KR_TFL_CONV_2D, GROUPED_CONV_VERSION))))
        return kr_has_groups;
    if (node->op == KR_OP_CONV && kr_is_before(device, SKIPPED_ROWS) && skips_rows(b, node))
        return kr_lacks_padding;
    if (node->op == KR_OP_BROADCAST && kr_is_before(device, EMPTY_BROADCASTS) &&
        kr_shape_may_be_empty(b->dims, node->outputs->shape))
        return "its result may be empty";
    bool can_be_lowered =
        node->op == KR_OP_CLAMP || node->op == KR_OP_PRELU || node->op == KR_OP_RESIZE;
    return can_be_lowered && !has(device, kr_tfl_builtin_for(b, node), 1)
               ? "it lacks the operator for this form"
               : NULL;
}

static kr_dtypes dtypes_of(const kr_device *device, kr_op op)
{
    kr_dtypes dtypes = 0;
    for (kr_dtype dtype = 0; dtype < KR_DTYPE_COUNT; dtype++) {
        kr_tfl_builtin builtin = kr_tfl_usual_builtin(op, dtype);
        if (builtin == KR_TFL_BUILTIN_COUNT ||
            (device->options.avoided[builtin]
                 ? has_variants(op)
                 : !kr_is_before(device, kr_first_release_for(builtin, dtype))))
            dtypes |= KR_ONLY(dtype);
    }
    return dtypes;
}

static void keep_ranks_low(kr_device *device)
{
    enum { LOW = 4 };
    int usual = device->target.max_rank;
    device->target.max_rank = (int)kr_min64(usual, LOW);
    for (kr_op_support *op = device->ops; op < device->ops + KR_OP_COUNT; op++) {
        op->max_broadcast_rank = (int)kr_min64(op->max_broadcast_rank, LOW);
        if (op->max_rank <= usual) /* the others do not look at the shape */
            op->max_rank = (int)kr_min64(op->max_rank, LOW);
    }
}

/* Whether nothing but the value's low half can matter, as for an index. */
static bool is_only_index(const kr_value *x, int *budget)
{
    KR_FOR_USES (use, x) {
        const kr_node *user = use->user;
        bool indexes =
            user->op == KR_OP_GATHER || user->op == KR_OP_GATHER_ND || user->op == KR_OP_SCATTER_ND;
        if ((indexes && kr_use_index(use) == 1) ||
            (user->op == KR_OP_CAST && user->attrs.dtype == KR_I32))
            continue;
        bool passes_on = kr_is_modular(user->op) || user->op == KR_OP_SELECT ||
                         kr_op_is(user->op, KR_MOVES_DATA);
        if (!passes_on || --*budget < 0 || !is_only_index(user->outputs, budget))
            return false;
    }
    return true;
}

/* For a release that has no arithmetic on int64. */
static kr_value *compute_index_in_int32(kr_builder *b, const kr_node *node, kr_demand demand)
{
    enum { SEARCH_BUDGET = 64 };
    (void)demand;
    if (!kr_is_modular(node->op) || node->input_count != 2 || node->outputs->dtype != KR_I64 ||
        !(kr_fits_dtype(b, node->outputs, KR_I32) ||
          is_only_index(node->outputs, &(int){SEARCH_BUDGET})))
        return NULL;
    kr_value *x = kr_cast(b, node->inputs[0], KR_I32), *y = kr_cast(b, node->inputs[1], KR_I32);
    return kr_cast(b, kr_binary(b, node->op, x, y), KR_I64);
}

const kr_lowering kr_old_release_lowerings[] = {
    KR_LOWERING("compute in int32", KR_ANY_OP, KR_LACKS_DTYPE, compute_index_in_int32),
    {0},
};

static bool takes_bytes(const kr_node *layer, const kr_coded *weights)
{
    return kr_litert_takes_hybrid(layer, weights) &&
           (layer->op != KR_OP_DENSE || weights->scales->shape.dims[1] == 1);
}

static bool takes_fewer_bytes(const kr_node *layer, const kr_coded *weights)
{
    return takes_bytes(layer, weights) && layer->op != KR_OP_CONV_TRANSPOSE &&
           (layer->op != KR_OP_DENSE || kr_shape_is_all(weights->scales->shape, 1));
}

static void narrow_hybrids(kr_device *device)
{
    kr_quantized_support *support = &device->quantized;
    if (support->takes_hybrid && kr_is_before(device, BLOCKS))
        support->takes_hybrid =
            kr_is_before(device, MORE_HYBRIDS) ? takes_fewer_bytes : takes_bytes;
}

void kr_narrow_to_allowed_ops(kr_device *device)
{
    for (kr_op op = 0; op < KR_OP_COUNT; op++) {
        device->ops[op].dtypes &= dtypes_of(device, op);
        device->integer_ops[op].dtypes &= dtypes_of(device, op);
    }
    device->target.veto = veto;
    device->ops[KR_OP_CONV_TRANSPOSE].fuses_clamp &=
        has(device, KR_TFL_TRANSPOSE_CONV, FUSED_TRANSPOSE_CONV_VERSION);
    /* The rules that this allows slice and concatenate. */
    device->tunes_for_xnnpack &=
        has(device, KR_TFL_SLICE, 1) && has(device, KR_TFL_CONCATENATION, 1);
    device->uses_winograd = false; /* that rewrite is tuned to today's XNNPACK */
    if (kr_is_before(device, kr_first_release_for(KR_TFL_ADD, KR_I64)))
        kr_prefer_lowerings(device, kr_old_release_lowerings);
    if (kr_is_before(device, HIGH_RANKS))
        keep_ranks_low(device);
    if (kr_is_before(device, SOFTMAX_OF_ANY_RANK))
        device->ops[KR_OP_SOFTMAX].max_quantized_rank = 4;
    narrow_hybrids(device);
}

/* ---- The audit ---- */

static int first_release_of(const kr_out_op *op)
{
    int release = kr_first_release(op->code, kr_tfl_version(op));
    if (op->code == KR_TFL_CAST)
        release =
            (int)kr_max64(release, kr_first_release_for(op->code, op->outputs.items[0]->dtype));
    if (!op->inputs.count)
        return release;
    return (int)kr_max64(release, kr_first_release_for(op->code, op->inputs.items[0]->dtype));
}

static bool widens_codes(const kr_out_op *op)
{
    return op->code == KR_TFL_QUANTIZE && op->outputs.items[0]->dtype == KR_I16 &&
           kr_dtype_size(op->inputs.items[0]->dtype) == 1;
}

const char *kr_audit_allowed_ops(kr_tfl_site site)
{
    const kr_device *device = site.device;
    if (device->options.avoided[site.op->code])
        return "--avoid names it, and kerf has no other way to compute this\n"
               "take it out of --avoid, or change the model";
    if (widens_codes(site.op) && kr_is_before(device, KR_WIDENING_RELEASE) &&
        device->passes->quantize.integer_only)
        return "it makes 16-bit codes of 8-bit ones only by way of floats\n"
               "leave out --integer-only, or use --quantize int16x8 with --io-type int16";
    int release = first_release_of(site.op);
    if (site.op->code == KR_TFL_FULLY_CONNECTED && kr_is_before(device, SCALES_FOR_EACH_ROW) &&
        kr_tfl_is_per_axis(site.op->inputs.items[1]))
        return "it has a scale for each row\nuse --per-tensor, or a later --litert-version";
    if (site.op->code == KR_TFL_DEQUANTIZE && kr_is_before(device, release) &&
        kr_tfl_is_per_axis(site.op->inputs.items[0]))
        return "it has a scale for each channel\nuse --per-tensor, or a later --litert-version";
    if (kr_is_before(device, release))
        return kr_format(device->arena,
                         "in this form it needs TensorFlow Lite %s\n"
                         "ship a newer runtime with the model, and raise --litert-version",
                         kr_release_text(device->arena, release));
    return NULL;
}
