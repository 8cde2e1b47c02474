/* Every kind of composite, as X(enum suffix, name, attributes, formula). */
#ifndef KR_IR_COMPOSITE_TABLE_H
#define KR_IR_COMPOSITE_TABLE_H

/* clang-format off */
#define KR_COMPOSITES(X) \
    X(RNN,                 rnn,                 recurrent,   recurrent) \
    X(GRU,                 gru,                 recurrent,   recurrent) \
    X(LSTM,                lstm,                recurrent,   recurrent) \
    X(ATTENTION,           attention,           attention,   attention) \
    X(ROTARY,              rotary,              no,          rotary) \
    X(WINDOW_MASK,         window_mask,         window_mask, window_mask) \
    X(GRID_SAMPLE,         grid_sample,         grid_sample, grid_sample) \
    X(ROI_ALIGN,           roi_align,           roi_align,   roi_align) \
    X(DEFORM_CONV,         deform_conv,         patches,     deform_conv) \
    X(COL2IM,              col2im,              patches,     col2im) \
    X(DFT,                 dft,                 fourier,     dft) \
    X(STFT,                stft,                fourier,     stft) \
    X(NON_MAX_SUPPRESSION, non_max_suppression, suppression, non_max_suppression) \
    X(GATHER_ELEMENTS,     gather_elements,     elements,    gather_elements) \
    X(SCATTER_ELEMENTS,    scatter_elements,    elements,    scatter_elements) \
    X(UNIQUE,              unique,              unique,      unique) \
    X(LRN,                 lrn,                 lrn,         lrn) \
    X(DET,                 det,                 no,          det) \
    X(ACOS,                acos,                no,          function) \
    X(ACOSH,               acosh,               no,          function) \
    X(ASIN,                asin,                no,          function) \
    X(ASINH,               asinh,               no,          function) \
    X(ATAN,                atan,                no,          function) \
    X(ATANH,               atanh,               no,          function) \
    X(COSH,                cosh,                no,          function) \
    X(SINH,                sinh,                no,          function) \
    X(TAN,                 tan,                 no,          function) \
    X(MISH,                mish,                no,          function) \
    X(SOFTPLUS,            softplus,            no,          function) \
    X(SWISH,               swish,               no,          swish) \
    X(HARD_SIGMOID,        hard_sigmoid,        line,        hard_sigmoid) \
    X(LAYER_NORM,          layer_norm,          norm,        norm) \
    X(INSTANCE_NORM,       instance_norm,       norm,        norm) \
    X(DEPTH_TO_SPACE,      depth_to_space,      shuffle,     depth_to_space)
/* clang-format on */

typedef enum kr_composite_kind {
    KR_NO_COMPOSITE,
#define KR_ENUMERATE(id, ...) KR_COMPOSITE_##id,
    KR_COMPOSITES(KR_ENUMERATE)
#undef KR_ENUMERATE
        KR_COMPOSITE_COUNT
} kr_composite_kind;

#endif
