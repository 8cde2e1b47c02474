/* A program's own ONNX operators and passes, written with the ops of kerf/tensor.h. examples/ has
 * one of each. */
#ifndef KERF_EXTEND_H
#define KERF_EXTEND_H

#include "kerf/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* A node that is offered to a callback. It, the trace and their tensors last only for that call. */
typedef struct kr_operation kr_operation;

/* Computes the node's outputs from its inputs, and sets them. An error in the trace fails the node.
 * The callback runs on the thread that called the command, and must not use the job. */
typedef void kr_operation_callback(void *argument, kr_trace *trace, kr_operation *node);

/* Has the callback import each node of an ONNX operator, named as "com.example.Swish", or as
 * "Relu" in the default domain, where it takes the place of kerf's own. An attribute or input that
 * the callback does not ask for is refused, since it may change the meaning. */
kr_status kr_register_operator(kr_job *job, const char *name, kr_operation_callback *callback,
                               void *argument);

/* Adds a pass, which offers the callback each node of the core graph once, after its operands. A
 * node whose outputs it sets is replaced. It runs just before the pass `before`, which is
 * "decompose" or an earlier one, so that what it builds is fitted to the target. */
kr_status kr_register_pass(kr_job *job, const char *name, const char *summary, const char *before,
                           kr_operation_callback *callback, void *argument);

/* The ONNX operator, or the core op. Core ops and their attributes have the names that
 * --print-after shows. */
const char *kr_operation_type(const kr_operation *node);
const char *kr_operation_name(const kr_operation *node); /* of the source node */

int kr_operation_input_count(const kr_operation *node);
kr_tensor *kr_operation_input(kr_operation *node, int index); /* NULL if it is omitted */

/* In a pass, the node that computes an input; else NULL. Only its inputs and attributes count. */
kr_operation *kr_operation_producer(kr_operation *node, int index);

/* Of the kind KR_ARGUMENT_NONE if the node has no such attribute. */
kr_argument kr_operation_attribute(kr_operation *node, const char *name);

void kr_operation_set_output(kr_operation *node, int index, kr_tensor *tensor);

/* Fails the node, for a reason of the callback's own. */
void kr_operation_refuse(kr_operation *node, const char *reason);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
