/* Normalizations. */
#include "formulas/norms.h"

#include <float.h>

#include "import/pytorch/ops/shared.h"

/* A weight or a bias that is left out does nothing. */
static kr_norm norm_of(kr_builder *b, kr_aten_node *node, kr_shape shape)
{
    kr_norm norm = {kr_aten_optional_operand(node, "weight"),
                    .epsilon = kr_aten_real(node, "eps", 1e-5)};
    norm.shift = kr_aten_optional_operand(node, "bias");
    norm.scale = norm.scale ? norm.scale : kr_full(b, kr_aten_dtype(node), shape, 1);
    for (const char *const *name = KR_CHOICES("momentum", "cudnn_enabled", "cudnn_enable"); *name;
         name++)
        kr_aten_named(node, *name);
    return norm;
}

static kr_norm channel_norm_of(kr_builder *b, kr_aten_node *node, const kr_value *x)
{
    kr_require_least_rank(b, x, 2);
    return norm_of(b, node, KR_SHAPE(kr_size(x, 1)));
}

/* The further results of the native forms: the mean, and the inverse of the deviation. */
static void set_statistics(kr_aten_node *node, kr_value *x, kr_axes axes, double epsilon,
                           kr_shape shape)
{
    kr_builder *b = node->b;
    if (!kr_aten_wants(node, 1) && !kr_aten_wants(node, 2))
        return;
    x = kr_widen(b, x);
    kr_value *mean = kr_reduce(b, KR_OP_REDUCE_MEAN, x, axes);
    kr_aten_set_output(node, 1, kr_reshape(b, mean, shape));
    kr_aten_set_output(node, 2,
                       kr_reshape(b, kr_inverse_rms(b, kr_sub(b, x, mean), axes, epsilon), shape));
}

/* The variant is set for an instance norm. Statistics come from the input in training, and also
 * where the layer keeps none. */
static void import_batch_norm(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_norm norm = channel_norm_of(b, node, x);
    kr_value *means = kr_aten_optional(node, "running_mean"),
             *variances = kr_aten_optional(node, "running_var");
    if (!kr_aten_flag(node, node->variant ? "use_input_stats" : "training")) {
        KR_REQUIRE(b, means && variances, "it has no statistics");
        norm.shift = norm.shift ? norm.shift : kr_full(b, x->dtype, norm.scale->shape, 0);
        kr_aten_set(node, kr_batch_norm(b, x, norm, means, variances));
        return;
    }
    if (means)
        kr_fail(b->ctx, KR_UNSUPPORTED, "it is in training mode\n" KR_EVAL_ADVICE);
    if (node->variant) {
        kr_aten_set(node, kr_instance_norm(b, x, norm));
        return;
    }
    kr_axes axes = kr_axes_between(0, kr_rank(x)) & ~KR_AXIS(1);
    set_statistics(node, x, axes, norm.epsilon, KR_SHAPE(kr_size(x, 1)));
    norm.scale = kr_along_axis(b, norm.scale, 1, kr_rank(x));
    norm.shift = norm.shift ? kr_along_axis(b, norm.shift, 1, kr_rank(x)) : NULL;
    kr_aten_set(node, kr_layer_norm(b, x, norm, axes));
}

static void import_group_norm(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_norm norm = channel_norm_of(b, node, x);
    int64_t groups = kr_aten_int(node, "num_groups", kr_aten_int(node, "group", 0));
    KR_REQUIRE(b, groups > 0, "the number of groups must be positive");
    for (const char *const *name = KR_CHOICES("N", "C", "HxW"); *name; name++)
        kr_aten_named(node, *name);
    kr_aten_set(node, kr_group_norm(b, x, norm, groups, false));
    x = kr_split_axis(b, x, 1, KR_SHAPE(groups, kr_dim_floor_div(b->dims, kr_size(x, 1), groups)));
    set_statistics(node, x, kr_axes_between(2, kr_rank(x)), norm.epsilon,
                   kr_shape_between(x->shape, 0, 2));
}

static int first_normalized(kr_builder *b, kr_aten_node *node, const kr_value *x)
{
    int count = kr_aten_length(kr_aten_at(node, 1));
    kr_require_least_rank(b, x, count);
    return kr_rank(x) - count;
}

static void import_layer_norm(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    int first = first_normalized(b, node, x), rank = kr_rank(x);
    kr_norm norm = norm_of(b, node, KR_SCALAR);
    kr_aten_set(node, kr_layer_norm(b, x, norm, kr_axes_between(first, rank)));
    set_statistics(node, x, kr_axes_between(first, rank), norm.epsilon,
                   kr_shape_join(b->ctx, kr_shape_between(x->shape, 0, first),
                                 kr_shape_filled(rank - first, 1)));
}

static void import_rms_norm(kr_builder *b, kr_aten_node *node)
{
    kr_value *x = kr_aten_operand(node, 0);
    kr_norm norm = norm_of(b, node, KR_SCALAR);
    norm.epsilon = kr_aten_real(node, "eps", x->dtype == KR_F64 ? DBL_EPSILON : FLT_EPSILON);
    kr_aten_set(node,
                kr_rms_norm(b, x, norm, kr_axes_between(first_normalized(b, node, x), kr_rank(x))));
}

/* The direction v at the length g. An axis of -1 means that the whole has one length. */
static void import_weight_norm(kr_builder *b, kr_aten_node *node)
{
    kr_value *v = kr_aten_operand(node, 0), *g = kr_aten_operand(node, 1);
    kr_axes axes = kr_axes_between(0, kr_rank(v));
    if (kr_aten_int(node, "dim", 0) != -1)
        axes &= ~KR_AXIS(kr_aten_axis(node, "dim", 0, kr_rank(v)));
    kr_aten_set(node, kr_mul(b, v, kr_div(b, g, kr_vector_norm(b, v, axes, 2))));
}

#define TRAINING "training mode"

const kr_aten_op kr_aten_norms_ops[] = {
    {"_weight_norm _weight_norm_interface", import_weight_norm},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
     "_native_batch_norm_legit_functional _batch_norm_no_update",
     import_batch_norm, false, .limits = TRAINING},
    {"group_norm native_group_norm", import_group_norm},
    {"instance_norm", import_batch_norm, true, .limits = TRAINING},
    {"layer_norm native_layer_norm", import_layer_norm},
    {"rms_norm _fused_rms_norm", import_rms_norm},
    {0},
};
