/* Sizes that depend on the values of the inputs, and not only on their shapes. */
#ifndef KR_IR_DATA_SIZES_H
#define KR_IR_DATA_SIZES_H

#include "ir/graph.h"

/* It knows of the symbols that the module had when it was made. */
typedef struct kr_data_sizes {
    kr_dims *dims;
    bool *symbols; /* by kr_dim_index */
} kr_data_sizes;

kr_data_sizes kr_find_data_sizes(kr_arena *arena, kr_module *module);

bool kr_depends_on_data(kr_data_sizes sizes, kr_dim dim);
kr_axes kr_data_axes(kr_data_sizes sizes, kr_shape shape);

/* Finds the shape that has room for this one whatever the data, if there is one of a useful size.
 */
bool kr_bound_shape(kr_data_sizes sizes, kr_shape shape, kr_shape *bound);

#endif
