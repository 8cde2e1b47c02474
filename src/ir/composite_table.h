/* Every kind of composite, as X(enum suffix, name, attributes). */
#ifndef KR_IR_COMPOSITE_TABLE_H
#define KR_IR_COMPOSITE_TABLE_H

/* clang-format off */
#define KR_COMPOSITES(X) \
    X(RNN,                 rnn,                 recurrent) \
    X(GRU,                 gru,                 recurrent) \
    X(LSTM,                lstm,                recurrent) \
    X(GRID_SAMPLE,         grid_sample,         grid_sample) \
    X(ROI_ALIGN,           roi_align,           roi_align) \
    X(DEFORM_CONV,         deform_conv,         patches) \
    X(COL2IM,              col2im,              patches) \
    X(DFT,                 dft,                 fourier) \
    X(STFT,                stft,                fourier) \
    X(NON_MAX_SUPPRESSION, non_max_suppression, suppression) \
    X(GATHER_ELEMENTS,     gather_elements,     elements) \
    X(SCATTER_ELEMENTS,    scatter_elements,    elements) \
    X(UNIQUE,              unique,              unique) \
    X(LRN,                 lrn,                 lrn) \
    X(DET,                 det,                 no) \
    X(ACOS,                acos,                no) \
    X(ACOSH,               acosh,               no) \
    X(ASIN,                asin,                no) \
    X(ASINH,               asinh,               no) \
    X(ATAN,                atan,                no) \
    X(ATANH,               atanh,               no) \
    X(COSH,                cosh,                no) \
    X(SINH,                sinh,                no) \
    X(TAN,                 tan,                 no) \
    X(MISH,                mish,                no) \
    X(SOFTPLUS,            softplus,            no) \
    X(SWISH,               swish,               no) \
    X(HARD_SIGMOID,        hard_sigmoid,        line) \
    X(LAYER_NORM,          layer_norm,          norm) \
    X(INSTANCE_NORM,       instance_norm,       norm) \
    X(DEPTH_TO_SPACE,      depth_to_space,      shuffle)
/* clang-format on */

typedef enum kr_composite_kind {
    KR_NO_COMPOSITE,
#define KR_ENUMERATE(id, ...) KR_COMPOSITE_##id,
    KR_COMPOSITES(KR_ENUMERATE)
#undef KR_ENUMERATE
        KR_COMPOSITE_COUNT
} kr_composite_kind;

#endif
