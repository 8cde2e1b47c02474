/* The facts, gathered by source node. */
#ifndef KR_REPORT_OUTCOMES_H
#define KR_REPORT_OUTCOMES_H

#include "report/facts.h"

/* What one source node became. */
typedef struct kr_outcome {
    const kr_origin *origin; /* NULL for the interface */
    kr_written written;      /* whose size is that of the constants */
    const kr_origin
        *merged_into; /* if it has no ops: the node whose ops give its result; or NULL */
    const char *why_float;
    const kr_difference *worst; /* of the tensors that it computes; or NULL */
} kr_outcome;

typedef KR_LIST(kr_outcome) kr_outcomes;

/* One for each source node, and then one for the interface if any op or constant serves only it. */
kr_outcomes kr_outcomes_of(const kr_facts *facts);

int kr_transpose_count(const kr_written *written);
int64_t kr_stored_size(kr_written_constant constant);
const char *kr_stored_dtype(kr_written_constant constant);

#endif
