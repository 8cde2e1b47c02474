/* Rules: local rewrites with names, by which they are listed, counted and switched off. */
#ifndef KR_PASSES_RULE_H
#define KR_PASSES_RULE_H

#include "ir/builder.h"

struct kr_compilation;

#define KR_ANY_ELEMENTWISE KR_OP_COUNT
#define KR_EVERY_OP (KR_OP_COUNT + 1)

/* It matches before it builds, and returns what replaces the node's first result, or NULL. */
typedef struct kr_rule {
    kr_op root;                                             /* or one of the two above */
    kr_value *(*apply)(kr_builder *b, const kr_node *node); /* NULL ends a table */
    const char *name;
} kr_rule;

/* A rule is named after its function, with hyphens for users. */
#define KR_RULE(root, apply) {root, apply, #apply}

typedef enum kr_rule_kind {
    KR_OPTIONAL_RULE, /* it serves only speed */
    KR_WORKAROUND,    /* it avoids a runtime's fault; its comment says which, in what version */
    KR_REQUIRED_RULE,
} kr_rule_kind;

/* Rules that one pass applies, in the order given. */
typedef struct kr_rule_group {
    const kr_rule *rules; /* NULL ends a list */
    kr_rule_kind kind;
    bool (*applies)(const struct kr_compilation *c); /* may be NULL, for always */
    const struct kr_pass *joins;                     /* in a target's list: the shared pass */
} kr_rule_group;

#define KR_RULE_GROUPS(...) ((const kr_rule_group[]){__VA_ARGS__, {0}})

#endif
