/* From records to the core graph. The same lowerings give an op's result its type, evaluate it,
 * and build the graph that is converted. */
#ifndef KR_IMPORT_TRACE_LOWER_H
#define KR_IMPORT_TRACE_LOWER_H

#include "eval/program.h"
#include "import/reader.h"
#include "import/trace/record.h"

typedef KR_LIST(const kr_constant *) kr_constants;

typedef struct kr_lowerer {
    kr_builder builder;
    const kr_import_options *options;
    kr_table values; /* by tensor */

    /* If set, stored tensors become parameters, and their elements are listed here. As constants,
     * they would be folded, and every value on the way be kept. */
    kr_constants *feeds;
    kr_records *borrowed; /* if set, gets the record of each stored tensor that is used */

    /* Then all ops serve the builder's source node, and the tensors will be gone before the graph.
     */
    bool is_for_callback;

    bool declares_inputs; /* else to meet an input that has no value is an error */
    bool is_cut; /* so elements that an op gave while tracing may no longer be its result */
} kr_lowerer;

/* With a new module, or adding to the builder's. `options` may be NULL. */
kr_lowerer kr_lowerer_new(kr_context *ctx);
kr_lowerer kr_lowerer_for(kr_builder b, const kr_import_options *options);

/* For the body of a function: the same module, with no values yet. */
kr_lowerer kr_lowerer_within(const kr_lowerer *outer);

/* The first value that a tensor is given stands: that of a cut, say. */
void kr_give_value(kr_lowerer *l, const kr_tensor *tensor, kr_value *value);

/* Of a tensor that has been lowered or given one, or whose elements are stored. */
kr_value *kr_value_of(kr_lowerer *l, const kr_tensor *tensor);

/* Lowers an op, with an argument for each parameter, under the builder's origin. */
kr_values kr_lower_op(kr_lowerer *l, const kr_tensor_op *op, const kr_argument *arguments);

/* Lowers one record, whose operands have values. A failure names it and them. */
kr_values kr_lower_record(kr_lowerer *l, const kr_record *record);

/* Lowers all that a list of tensors needs, and returns their values. */
kr_values kr_lower(kr_lowerer *l, kr_argument tensors);

/* ---- evaluate.c ---- */

/* Runs the module, or its program if there is one, and stores each output in its tensor. */
void kr_compute_into(kr_arena *arena, kr_tensors tensors, kr_module *module,
                     const kr_program *program, const kr_constant *const *inputs);

/* ---- function.c ---- */

/* Fails if the files are not those that were loaded. */
kr_model *kr_reopen_model(kr_context *ctx, const kr_function *function);

/* ---- ops/calls.c ---- */

bool kr_is_call(const kr_record *record);

/* ---- ops/sources.c ---- */

bool kr_is_input(const kr_tensor *tensor);
kr_tensor_spec kr_input_spec_of(kr_lowerer *l, const kr_tensor *input);

#endif
