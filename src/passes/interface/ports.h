/* A model's inputs and outputs: finding them by name, learning their axes, and replacing them. */
#ifndef KR_PASSES_INTERFACE_PORTS_H
#define KR_PASSES_INTERFACE_PORTS_H

#include "passes/rewrite.h"

/* ---- ports.c ---- */

/* Both fail with a list of the names that the flag could take. */
int kr_input_named(const kr_module *module, const char *flag, const char *name);
void kr_require_port(const kr_module *module, const char *flag, const char *name);

/* Fails, to ask which input the flag is for. */
_Noreturn void kr_ask_for_input(const kr_module *module, const char *flag);

/* "NAME" is TYPE, for messages. */
const char *kr_port_text(const kr_module *module, const char *name, const kr_value *value);

/* Gives the model a new input in the place of the one at `index`, which still has its users. */
kr_value *kr_swap_input(kr_builder *b, int index, kr_dtype dtype, kr_perm turn);

/* Hands the users of an input that was swapped out to `restored`. Those that read only a size go to
 * the new input, which has the old one's axes transposed by `turn`. */
void kr_hand_over(kr_builder *b, kr_value *old, kr_value *input, kr_perm turn, kr_value *restored);

/* Both steps, for an input that only has its axes transposed. */
void kr_turn_input(kr_builder *b, int index, kr_perm turn);

/* ---- channels_last.c ---- */

/* From the source's axis order to the user's. */
kr_perm kr_turn_of_port(const kr_compilation *c, const char *name, const kr_value *value);

/* ---- axes.c ---- */

typedef struct kr_port_layout {
    int channel_axis; /* in the source; -1 if no label says */
    bool is_turned;
    kr_perm turn;   /* from the source's order to the user's */
    int batch_axis; /* in the source; 0 if no label says */
} kr_port_layout;

/* What --layout says of this input or output. */
kr_port_layout kr_layout_of(const kr_module *module, const kr_interface_options *options,
                            const char *name, const kr_value *value);

/* By value id, for the main graph: the axes that convolutions go on to take as channels. */
const kr_axes *kr_find_channel_axes(kr_module *module);

#endif
