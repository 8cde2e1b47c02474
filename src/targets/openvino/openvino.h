/* The OpenVINO target: IR version 11, as its CPU plugin runs it. */
#ifndef KR_TARGETS_OPENVINO_OPENVINO_H
#define KR_TARGETS_OPENVINO_OPENVINO_H

#include "base/output.h"
#include "passes/legalize/lowering.h"
#include "passes/rewrite.h"

extern const kr_target kr_target_openvino;
extern const kr_lowering kr_ov_lowerings[];
extern const kr_rule kr_ov_sorting_rules[];

#define KR_OV_EXACT_LIMIT 0x1p24 /* of the integers that survive float32 */

bool kr_ov_is_short_sum(kr_builder *b, const kr_value *x, kr_axes axes);

extern const kr_quantized_support kr_ov_quantized;
const char *kr_ov_check_coding(kr_builder *b, const kr_node *node);

/* The quantize that makes one FakeQuantize with it, or NULL. */
const kr_node *kr_ov_quantize_before(const kr_node *dequantize);

/* Whether it runs in integers, with weights too great for x86 without VNNI. */
bool kr_ov_may_saturate(kr_builder *b, const kr_node *layer);

extern const kr_op_support kr_ov_composites[KR_COMPOSITE_COUNT];
const char *kr_ov_check_sequence(kr_builder *b, const kr_node *node);
const char *kr_ov_check_attention(kr_builder *b, const kr_node *node);

/* Whether Interpolate reads the positions that the node does. */
bool kr_ov_can_interpolate(kr_dims *dims, const kr_node *node);

const char *kr_ov_element_type(kr_dtype dtype);

struct kr_out_model *kr_ov_translate(const kr_target *target, kr_module *module, const char *path);
void kr_ov_audit(const kr_target *target, const struct kr_out_model *model, kr_problems *problems);
int64_t kr_ov_serialize(struct kr_out_model *model, const char *path);

/* The same without the commit. */
typedef struct kr_ov_files {
    kr_output *weights, *xml;
    int64_t size;
} kr_ov_files;

kr_ov_files kr_ov_write_files(struct kr_out_model *model, const char *path);

/* With more axes, and dynamic sizes, the elementwise kernel reads the wrong elements. */
enum { KR_OV_ELEMENTWISE_RANK = 6 };

#endif
