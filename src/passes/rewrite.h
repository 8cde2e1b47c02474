/* Rewriting to a fixed point, from a worklist: a node is looked at again only when its neighbours
 * change, so time grows with the graph and not with its square. */
#ifndef KR_PASSES_REWRITE_H
#define KR_PASSES_REWRITE_H

#include "ir/build.h"
#include "passes/pass.h"

/* Returns a value to replace the node's first result, or NULL to keep the node. It should match
 * before it builds. The builder is set to the node's graph, origin and reason. */
typedef kr_value *kr_rewriter(kr_builder *b, const kr_node *node, void *argument);

/* Also folds, merges equal nodes and removes dead ones; with no rewriter, it does only that.
 * A failure becomes one of the compilation's problems, and leaves that node as it was. */
void kr_rewrite(kr_compilation *c, kr_rewriter *rewriter, void *argument);

/* For a rewriter that has rebuilt a node in other dtypes: casts the results back, replaces the
 * uses of all but the first, and returns that one. */
kr_value *kr_recast_results(kr_builder *b, const kr_node *node, kr_values results);

/* The rules of the running pass, and then those that the target adds to it, by root op. Those that
 * do not apply, or that the user skips, are left out. */
typedef struct kr_rule_set kr_rule_set;
kr_rule_set *kr_rules_of_pass(kr_compilation *c);

bool kr_target_has_rules(const kr_target *target, const kr_pass *pass);

/* A rewriter whose argument is a rule set. */
kr_rewriter kr_apply_rules;

/* The `run` of a pass that is nothing but its rules. */
void kr_run_rules(kr_compilation *c);

/* The same for rules whose replacement contains the op that it replaces: what they build is left
 * alone, and has this reason. */
void kr_run_rules_once(kr_compilation *c, const char *reason);

#endif
