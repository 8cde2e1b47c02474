/* A computed size is a symbol, even where it can have only one value. These find that value, for
 * targets that have no dynamic shapes. None of them guesses: what a model declares about its
 * outputs is often only what its exporter saw once, and ONNX Runtime does not hold it to that. */
#ifndef KR_PASSES_STATIC_SHAPES_STATIC_SHAPES_H
#define KR_PASSES_STATIC_SHAPES_STATIC_SHAPES_H

#include "ir/substitution.h"
#include "passes/rewrite.h"

/* Relates the symbols that are read from one bounded number: the ends of x[i : i + 3] after a clip
 * of i. */
void kr_relate_symbols(kr_module *module);

/* Gives a size the value without which some node would fail: a squeezed axis has size 1. */
void kr_meet_demands(kr_module *module, const kr_graph *graph);

/* An operand of a computed size that broadcasts to a static one is made in that size. */
kr_rewriter kr_stretch_operands;

#endif
