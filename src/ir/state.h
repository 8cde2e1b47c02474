/* State: an input that takes what an output gave on the last run. So graphs stay pure, and no pass
 * need know of it. A writer turns the pair into its runtime's variable. */
#ifndef KR_IR_STATE_H
#define KR_IR_STATE_H

#include "ir/encoding.h"

typedef struct kr_state {
    const char *input, *output;

    /* It starts as this constant, or as one more output, which must not depend on any state, not
     * even for a size. With neither, it starts as zeros. */
    const kr_constant *initial;
    const char *initial_output;

    const char *initial_name; /* of the source's tensor that has the constant */
    kr_encoding encoding;     /* that the source declares */

    /* It must become a variable, and options for the interface pass it by. Any other is a variable
     * of the source, which stays one where it can. */
    bool is_required;
    bool is_variable; /* in the output, which so lacks its ports */
} kr_state;

/* Makes a required state of two ports of the module. `initial` may be NULL if their shape is
 * static; else it becomes the last output. Their sizes may differ, if the state grows. */
void kr_add_state(kr_module *module, const char *input, const char *output, kr_value *initial);

/* NULL if the port is no state's. */
kr_state *kr_state_at(const kr_module *module, bool is_output, const char *name);

bool kr_is_required_state(const kr_module *module, bool is_output, int index);

/* The index of the one input that is no required state's; -1 if there are more, or none. */
int kr_only_input(const kr_module *module);

/* The values at its ports; NULL for one that has been cut away. */
kr_value *kr_state_input(const kr_module *module, const kr_state *state);
kr_value *kr_state_output(const kr_module *module, const kr_state *state);

/* What it starts as, in the type that its input now has. Not for one with an initial output. */
const kr_constant *kr_initial_state(const kr_module *module, const kr_state *state);

#endif
