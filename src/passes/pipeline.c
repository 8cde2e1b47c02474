#include "passes/pass.h"

static void list_with_added(kr_arena *arena, kr_passes *all, const kr_pass *pass, kr_passes added)
{
    for (int i = 0; i < added.count; i++)
        if (added.items[i]->order->other == pass)
            list_with_added(arena, all, added.items[i], added);
    KR_PUSH(arena, *all, pass);
}

kr_passes kr_pipeline(kr_context *ctx, kr_passes added)
{
    /* clang-format off */
    static const kr_pass *const written[] = {
        &kr_pass_tie_lookups,
        &kr_pass_fuse_attention,
        &kr_pass_compress_decoder,
        &kr_pass_inline_composites,
        &kr_pass_unroll_loops,
        &kr_pass_nest_loops,
        &kr_pass_fuse_argmax,
        &kr_pass_preprocess,
        &kr_pass_channels_last,
        &kr_pass_note_ranges,
        &kr_pass_carry_states,
        &kr_pass_split_doubles,
        &kr_pass_widen_floats,
        &kr_pass_keep_halves,
        &kr_pass_settle_sizes,
        &kr_pass_simplify,
        &kr_pass_make_layers,
        &kr_pass_require_static_shapes,
        &kr_pass_fit_integers,
        &kr_pass_bound_masks,
        &kr_pass_half_sums,
        &kr_pass_half_ranges,
        &kr_pass_keep_codes,
        &kr_pass_centre_weights,
        &kr_pass_look_up_codes,
        &kr_pass_wrap_tiles,
        &kr_pass_split_tiles,
        &kr_pass_lower_tiles,
        &kr_pass_decompose,
        &kr_pass_keep_infinities,
        &kr_pass_assign_layout,
        &kr_pass_legalize,
        &kr_pass_fill_empty_tensors,
        &kr_pass_fuse_activations,
        &kr_pass_quantize,
        &kr_pass_join_quantized,
        &kr_pass_stage_sums,
        &kr_pass_fuse_composites,
        &kr_pass_check_target,
        &kr_pass_mark_precise,
    };
    /* clang-format on */
    kr_passes all = {0};
    for (int i = 0; i < KR_COUNT_OF(written); i++)
        list_with_added(&ctx->arena, &all, written[i], added);
    return kr_order_passes(ctx, all.items, all.count);
}

kr_passes kr_surgery_pipeline(kr_context *ctx)
{
    static const kr_pass *const written[] = {&kr_pass_fuse_argmax, &kr_pass_preprocess,
                                             &kr_pass_channels_last, &kr_pass_note_ranges};
    return kr_order_passes(ctx, written, KR_COUNT_OF(written));
}
