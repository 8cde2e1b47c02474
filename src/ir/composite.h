/* Composites: operators that some targets have whole, and that core ops can spell out.
 *
 * Unless it is described here, a kind means what the ONNX operator of its name does. An
 * operand's or a result's role is its position in that operator; a node has only those that are
 * given or used. formulas/composite.h builds them. */
#ifndef KR_IR_COMPOSITE_H
#define KR_IR_COMPOSITE_H

#include "ir/builder.h"

enum { KR_MAX_ROLES = 8 };

/* The roles of rnn, gru and lstm. */
enum {
    KR_RNN_X,
    KR_RNN_W,
    KR_RNN_R,
    KR_RNN_B,
    KR_RNN_LENGTHS,
    KR_RNN_H,
    KR_RNN_C,
    KR_RNN_PEEPHOLES
};
enum { KR_RNN_OUTPUTS, KR_RNN_LAST_H, KR_RNN_LAST_C };

/* The roles of attention, as formulas/attention.h describes them. The results after the first are
 * the scores at each stage. */
enum { KR_QUERY, KR_KEY, KR_VALUE, KR_SCORE_BIAS, KR_VISIBLE, KR_SIGHTED };
enum { KR_ATTENDED, KR_SCALED_SCORES, KR_CAPPED_SCORES, KR_BIASED_SCORES, KR_ATTENTION_WEIGHTS };

/* rotary: x * cos + concat(-second half of x, first half) * sin, along the last of four axes. */
enum { KR_ROTATED, KR_COSINES, KR_SINES };

/* window_mask: a bias for attention. It is 0 where a key is allowed, and fewer than `size` places
 * before its query; elsewhere it is minus infinity. */
enum { KR_ALLOWED, KR_QUERY_PLACES, KR_KEY_PLACES };

typedef struct kr_roles {
    kr_value *items[KR_MAX_ROLES]; /* NULL where there is none */
} kr_roles;

/* Between roles and the list of those that are there. `present` has a bit for each. */
kr_roles kr_in_roles(kr_values values, unsigned present);
kr_values kr_present(kr_arena *arena, kr_roles roles);

kr_roles kr_operand_roles(const kr_node *composite);
kr_roles kr_result_roles(const kr_node *composite);

typedef struct kr_composite_info {
    const char *name;
    const kr_field *fields; /* for printing */
} kr_composite_info;

extern const kr_composite_info kr_composites[KR_COMPOSITE_COUNT];

/* Begin the node, and build its decomposition with *inner from *parameters and no other outer
 * value. Integers that are known stay so there, since they may be sizes. */
kr_node *kr_begin_composite(kr_builder *b, kr_composite_attrs attrs, kr_roles operands,
                            kr_builder *inner, kr_roles *parameters);

/* Returns the node's own results. A size that only running it reveals becomes a new symbol. */
kr_roles kr_end_composite(kr_builder *inner, kr_node *node, kr_roles results);

/* Whether the builder is making a decomposition. Only the evaluator runs that, so it had better be
 * small than fast. */
bool kr_is_decomposing(const kr_builder *b);

#endif
