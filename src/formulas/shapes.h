/* Shapes, and lists of axes that may be known only at run time. */
#ifndef KR_FORMULAS_SHAPES_H
#define KR_FORMULAS_SHAPES_H

#include "formulas/operands.h"

/* The size that makes up the difference between two shapes' counts. */
kr_dim kr_missing_size(kr_builder *b, kr_shape from, kr_shape known);

/* Joins tensors of one shape along a new axis. */
kr_value *kr_stack(kr_builder *b, kr_values parts, int axis);

/* 1 if the two are equal, else 0. */
kr_dim kr_dim_is(kr_dims *dims, kr_dim a, kr_dim b);

/* 0, 1, ..., count - 1. */
kr_shape kr_leading_axes(int count);

/* The axes of a static list. */
kr_axes kr_axis_set(kr_shape axes);

/* `defaults`, with items[i] in place of the entry for axes[i]. */
kr_shape kr_spread_over_axes(kr_builder *b, kr_shape axes, kr_shape items, kr_shape defaults);

/* For each of `rank` axes, 1 if it is listed, else 0. */
kr_shape kr_axis_flags(kr_builder *b, kr_shape axes, int rank);

kr_shape kr_shape_without_listed(kr_builder *b, kr_shape shape, kr_shape axes);

/* The list names the new unit axes by their places in the result. */
kr_shape kr_shape_with_listed(kr_builder *b, kr_shape shape, kr_shape axes);

/* The shape as three axes: all before the given one, that one, and all after it. */
kr_shape kr_shape_around_axis(kr_dims *dims, kr_shape shape, kr_dim axis);

#endif
