/* A computed size is a symbol, even where it can have only one value. These find that value, for
 * targets that have no dynamic shapes. None of them guesses: what a model declares about its
 * outputs is often only what its exporter saw once, and ONNX Runtime does not hold it to that. */
#ifndef KR_PASSES_STATIC_SHAPES_STATIC_SHAPES_H
#define KR_PASSES_STATIC_SHAPES_STATIC_SHAPES_H

#include "passes/rewrite.h"

/* What some dimensions equal. It covers those that exist when it is made. */
typedef struct kr_equalities {
    kr_module *module;
    int dim_count;
    kr_dim *values; /* by kr_dim_index */
    bool *known;
    bool any;
} kr_equalities;

kr_equalities kr_equalities_new(kr_arena *arena, kr_module *module);
void kr_equate(kr_equalities *q, kr_dim symbolic, kr_dim value);

/* Rewrites, in place, the types and attributes throughout a graph and its regions. */
void kr_substitute(kr_equalities *q, const kr_graph *graph);

/* Relates the symbols that are read from one bounded number: the ends of x[i : i + 3] after a clip
 * of i. */
void kr_relate_symbols(kr_module *module);

/* Gives a size the value without which some node would fail: a squeezed axis has size 1. */
void kr_meet_demands(kr_module *module);

/* An operand of a computed size that broadcasts to a static one is made in that size. */
kr_rewriter kr_stretch_operands;

#endif
