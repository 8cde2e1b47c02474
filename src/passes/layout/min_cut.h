/* Minimum cuts: the exact minimum of a sum of costs over yes-or-no choices, when each cost is paid
 * once if any choice in some set goes one way. */
#ifndef KR_PASSES_LAYOUT_MIN_CUT_H
#define KR_PASSES_LAYOUT_MIN_CUT_H

#include "base/arena.h"

typedef struct kr_cut kr_cut;

kr_cut *kr_cut_new(kr_arena *arena, int choice_count);

/* Charges `cost` if any of the listed choices is `answer`. All costs sum to less than 2^62. */
void kr_cut_charge_any(kr_cut *cut, const int *choices, int count, bool answer, int64_t cost);

/* Sets each choice so that the total is least, saying yes only where that is needed, and returns
 * the total. */
int64_t kr_cut_solve(kr_cut *cut, bool *answers);

#endif
