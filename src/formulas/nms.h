/* Non-maximum suppression. Its result has an int64 row of image, class and box for each box kept.
 */
#ifndef KR_FORMULAS_NMS_H
#define KR_FORMULAS_NMS_H

#include "formulas/composite.h"

/* Boxes are [image, box, 4] and scores [image, class, box]. The other three are optional scalars.
 */
enum {
    KR_NMS_BOXES,
    KR_NMS_SCORES,
    KR_NMS_LIMIT,
    KR_NMS_OVERLAP,
    KR_NMS_LEAST_SCORE,
    KR_NMS_ROLES
};

/* The composite, spelled out. A box is two corners or, if `centred`, its centre and size. */
kr_value *kr_suppress(kr_builder *b, kr_roles in, bool centred);

/* The same with a fixed number of rows, of which *count are real. */
kr_value *kr_fixed_nms(kr_builder *b, kr_roles in, bool centred, kr_value **count);

/* For rows that were chosen by each box's greatest score: the rows with that score's class. */
kr_value *kr_with_best_classes(kr_builder *b, kr_value *rows, kr_value *scores);

/* What the two forms share: the boxes as [image * box, 4] corners, and the limit, which may be
 * NULL, but no more than `places`. */
kr_value *kr_nms_corners(kr_builder *b, kr_roles in, bool centred);
kr_dim kr_most_per_class(kr_builder *b, kr_value *limit, kr_dim places);

#endif
