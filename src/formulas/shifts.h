/* Shifting bits, by multiplying and dividing. */
#ifndef KR_FORMULAS_SHIFTS_H
#define KR_FORMULAS_SHIFTS_H

#include "formulas/operands.h"

/* To the right, a signed integer keeps its sign. Too great an amount shifts all the bits out. */
kr_value *kr_shift_bits(kr_builder *b, kr_value *x, kr_value *amount, bool right);

#endif
