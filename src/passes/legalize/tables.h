/* The tables of shared lowerings, in the order in which they are tried.
 * Define KR_LOWERINGS(name) before including this. */
KR_LOWERINGS(elementwise)
KR_LOWERINGS(primitives)
KR_LOWERINGS(quantization)
KR_LOWERINGS(reductions)
KR_LOWERINGS(windows)
KR_LOWERINGS(window_forms)
KR_LOWERINGS(movement)
KR_LOWERINGS(resize)
KR_LOWERINGS(dtypes)
KR_LOWERINGS(integers)
KR_LOWERINGS(narrowing)
KR_LOWERINGS(ranks)
