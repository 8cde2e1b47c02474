/* Building composites, each by one call, and spelling them out. */
#ifndef KR_FORMULAS_COMPOSITE_H
#define KR_FORMULAS_COMPOSITE_H

#include "formulas/operands.h"
#include "ir/composite.h"

/* attrs.result_roles has a bit for each result that is wanted; the others may be NULL. An operator
 * that would fold is spelled out at once, so that what follows sees its constants. */
kr_roles kr_composite(kr_builder *b, kr_composite_attrs attrs, kr_roles operands);

/* Spells a composite out in core ops. On parameters, that makes its decomposition. On the real
 * operands it makes the most of their constants, so it serves better than a copy of that would. */
typedef kr_roles kr_formula(kr_builder *b, const kr_composite_attrs *attrs, kr_roles in);

kr_formula kr_spell_out;

#define KR_DECLARE_FORMULA(id, name, attributes, formula) kr_formula kr_formula_##formula;
KR_COMPOSITES(KR_DECLARE_FORMULA)

/* Whether spelling it out leaves less to run than any target's own operator would. */
bool kr_composite_folds(kr_composite_kind kind, kr_roles operands);

#endif
