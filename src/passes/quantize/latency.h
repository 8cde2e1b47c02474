/* What a node takes to run, in nanoseconds. Only ratios matter. */
#ifndef KR_PASSES_QUANTIZE_LATENCY_H
#define KR_PASSES_QUANTIZE_LATENCY_H

#include "passes/quantize/study.h"

double kr_node_latency(const kr_study *s, const kr_node *node, kr_precision precision);

/* Of changing a tensor between floats and codes, or between two kinds of codes. */
double kr_conversion_latency(const kr_study *s, const kr_value *value);

/* Of multiplying its channels, or those of one like it. */
double kr_rescaling_latency(const kr_study *s, const kr_value *value, kr_precision precision);

#endif
