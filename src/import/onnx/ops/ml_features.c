/* The operators of ai.onnx.ml that prepare features, and ZipMap. */
#include <math.h>

#include "import/onnx/ops/ml_scores.h"

/* x in rows of `count`, which is that of its features or 1. ONNX Runtime counts the features along
 * axis 1 at any rank, and yet repeats their parameters along the elements in order. */
static kr_value *in_rows_of(kr_builder *b, kr_value *x, kr_dim count)
{
    if (count != 1)
        kr_same_size(b->dims, kr_size(x, kr_rank(x) > 1), "the input's features", count,
                     "the parameters");
    if (count == 1 || kr_rank(x) <= 2)
        return x;
    kr_dim rows = kr_shape_count(b->dims, kr_shape_without(x->shape, KR_AXIS(1)));
    return kr_reshape(b, x, KR_SHAPE(rows, count));
}

static void import_scaler(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 1);
    kr_value *offset = kr_onnx_float_vector(b, node, "offset");
    kr_value *scale = kr_onnx_float_vector(b, node, "scale");
    KR_REQUIRE(b, offset && scale && kr_size(offset, 0) == kr_size(scale, 0),
               "it needs as many offsets as scales");
    kr_dtype dtype = x->dtype == KR_F64 ? KR_F64 : KR_F32;
    kr_value *y = in_rows_of(b, kr_cast(b, x, dtype), kr_size(scale, 0));
    y = kr_sub(b, y, kr_cast(b, offset, dtype));
    y = kr_mul(b, y, kr_cast(b, scale, dtype));
    kr_onnx_set_output(node, 0, kr_cast(b, kr_reshape(b, y, x->shape), KR_F32));
}

static void import_imputer(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input_of_rank(b, node, 1);
    kr_value *reals = kr_onnx_float_vector(b, node, "imputed_value_floats");
    kr_value *integers = kr_onnx_int_vector(b, node, "imputed_value_int64s");
    double real = kr_onnx_float(node, "replaced_value_float", 0);
    int64_t integer = kr_onnx_int(node, "replaced_value_int64", 0);
    bool is_float = kr_is_float(x->dtype);
    kr_value *fill = is_float ? reals : integers;
    KR_REQUIRE(b, fill, "it has no imputed values of the input's type");
    if (kr_dim_differ(b->dims, kr_size(x, kr_rank(x) > 1), kr_size(fill, 0)))
        fill = kr_slice_axis(b, fill, 0, 0, 1, 1);
    kr_value *y = in_rows_of(b, x, kr_size(fill, 0));
    kr_value *mark =
        is_float ? kr_scalar(b, x->dtype, real) : kr_ints(b, x->dtype, KR_SCALAR, &integer);
    kr_value *missing = is_float && isnan(real) ? kr_binary(b, KR_OP_NOT_EQUAL, y, y)
                                                : kr_binary(b, KR_OP_EQUAL, y, mark);
    y = kr_select(b, missing, kr_cast(b, fill, x->dtype), y);
    kr_onnx_set_output(node, 0, kr_reshape(b, y, x->shape));
}

static void import_binarizer(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_onnx_input(node, 0);
    double threshold = kr_onnx_float(node, "threshold", 0);
    kr_value *above = kr_scalar_binary(b, KR_OP_LESS, threshold, kr_widen(b, x));
    kr_onnx_set_output(node, 0, kr_cast(b, above, x->dtype));
}

/* MAX divides by the greatest element, not by the greatest magnitude. A norm of 0 divides nothing.
 */
static void import_normalizer(kr_builder *b, kr_onnx_node *node)
{
    enum { MAX, L1, L2 };
    int kind = kr_onnx_choice(node, "norm", KR_CHOICES("MAX", "L1", "L2"));
    kr_value *x = kr_ml_rows(b, node, KR_F32);
    kr_value *terms = kind == MAX ? x : kind == L1 ? kr_unary(b, KR_OP_ABS, x) : kr_mul(b, x, x);
    kr_value *norm =
        kr_reduce(b, kind == MAX ? KR_OP_REDUCE_MAX : KR_OP_REDUCE_SUM, terms, KR_AXIS(1));
    if (kind == L2)
        norm = kr_unary(b, KR_OP_SQRT, norm);
    norm = kr_add(b, norm, kr_cast(b, kr_binary_scalar(b, KR_OP_EQUAL, norm, 0), KR_F32));
    kr_onnx_set_output(node, 0, kr_reshape(b, kr_div(b, x, norm), kr_onnx_input(node, 0)->shape));
}

static void import_extractor(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_with_rank(b, kr_onnx_input_of_rank(b, node, 1), 2);
    kr_value *indices = kr_onnx_input(node, 1);
    indices = kr_merge_axes(b, indices, 0, kr_rank(indices));
    kr_onnx_set_output(node, 0, kr_gather(b, x, indices, kr_rank(x) - 1));
}

/* Each input is cut, or filled up with zeros, to its stated number of features. */
static void import_vectorizer(kr_builder *b, kr_onnx_node *node)
{
    kr_onnx_ints sizes = kr_onnx_int_list(node, "inputdimensions");
    KR_REQUIRE(b, sizes.count > 0 && sizes.count == kr_onnx_input_count(node),
               "inputdimensions must have an entry for each input");
    kr_values parts = {sizes.count, KR_NEW(b->arena, kr_value *, sizes.count)};
    for (int i = 0; i < sizes.count; i++) {
        int64_t size = sizes.items[i];
        KR_REQUIRE(b, size >= 0 && size <= KR_MAX_SIZE,
                   "inputdimensions must not be negative, and must fit in 32 bits");
        kr_value *x = kr_cast(b, kr_with_rank(b, kr_onnx_input(node, i), 2), KR_F32);
        x = kr_merge_axes(b, x, 1, kr_rank(x));
        kr_dim kept = kr_dim_min(b->dims, kr_size(x, 1), size);
        parts.items[i] =
            kr_pad(b, kr_slice_axis(b, x, 1, 0, kept, 1), KR_SHAPE(0, 0),
                   KR_SHAPE(0, kr_dim_sub(b->dims, size, kept)), KR_PAD_CONSTANT, NULL);
    }
    kr_onnx_set_output(node, 0, kr_concat(b, parts, 1));
}

/* ---- Categories ---- */

static void refuse_strings(kr_builder *b, kr_onnx_node *node, const char *name)
{
    if (kr_onnx_string_list(node, name).count)
        kr_fail(b->ctx, KR_UNSUPPORTED,
                "it works on strings, and kerf has only numbers and booleans\n"
                "number the categories in the application, or cut the model here with --input or "
                "--output");
}

static bool is_same_integer(const void *item, const void *key)
{
    return *(const int64_t *)item == *(const int64_t *)key;
}

static bool are_distinct(kr_builder *b, kr_onnx_ints list)
{
    kr_table seen = {0};
    for (int i = 0; i < list.count; i++) {
        uint64_t hash = kr_hash_int(0, (uint64_t)list.items[i]);
        if (kr_table_find(&seen, hash, is_same_integer, &list.items[i]))
            return false;
        kr_table_insert(b->arena, &seen, hash, (void *)&list.items[i]);
    }
    return true;
}

/* With `zeros` of 0 an unknown category is an error, which a converted model cannot raise. */
static void import_one_hot_encoder(kr_builder *b, kr_onnx_node *node)
{
    refuse_strings(b, node, "cats_strings");
    kr_onnx_has(node, "zeros");
    kr_value *categories = kr_onnx_int_vector(b, node, "cats_int64s");
    KR_REQUIRE(b, categories && are_distinct(b, kr_onnx_int_list(node, "cats_int64s")),
               "it needs categories, all different");
    kr_value *x = kr_cast(b, kr_onnx_input(node, 0), KR_I64);
    kr_value *matches = kr_binary(b, KR_OP_EQUAL, kr_unsqueeze(b, x, kr_rank(x)), categories);
    kr_onnx_set_output(node, 0, kr_cast(b, matches, KR_F32));
}

/* The keys or the values, in whichever of their attributes they are. */
static kr_value *encoder_list(kr_builder *b, kr_onnx_node *node, const char *stem)
{
    refuse_strings(b, node, kr_format(b->arena, "%s_strings", stem));
    kr_value *reals = kr_onnx_float_vector(b, node, kr_format(b->arena, "%s_floats", stem));
    kr_value *integers = kr_onnx_int_vector(b, node, kr_format(b->arena, "%s_int64s", stem));
    const kr_constant *tensor = kr_onnx_tensor(node, kr_format(b->arena, "%s_tensor", stem));
    kr_value *list = tensor ? kr_constant_value(b, tensor) : reals ? reals : integers;
    KR_REQUIRE(b, list, "it has no %s", stem);
    return kr_merge_axes(b, list, 0, kr_rank(list));
}

static kr_value *encoder_default(kr_builder *b, kr_onnx_node *node, kr_dtype dtype)
{
    double real = kr_onnx_float(node, "default_float", -0.0F);
    int64_t integer = kr_onnx_int(node, "default_int64", -1);
    const kr_constant *tensor = kr_onnx_tensor(node, "default_tensor");
    kr_onnx_has(node, "default_string");
    kr_value *value = tensor               ? kr_constant_value(b, tensor)
                      : kr_is_float(dtype) ? kr_scalar(b, dtype, real)
                                           : kr_ints(b, dtype, KR_SCALAR, &integer);
    return kr_with_rank(b, kr_as_scalar(b, kr_cast(b, value, dtype), "the default"), 1);
}

/* The first key that matches counts, and a last one that always does gives the default. From
 * version 4 on, NaN matches NaN. */
static void import_label_encoder(kr_builder *b, kr_onnx_node *node)
{
    refuse_strings(b, node, "classes_strings");
    kr_value *keys = encoder_list(b, node, "keys"), *values = encoder_list(b, node, "values");
    kr_same_size(b->dims, kr_size(keys, 0), "the keys", kr_size(values, 0), "the values");
    kr_value *input = kr_onnx_input(node, 0);
    kr_value *x = kr_unsqueeze(b, kr_merge_axes(b, input, 0, kr_rank(input)), 1);
    kr_value *matches = kr_binary(b, KR_OP_EQUAL, x, keys);
    if (kr_is_float(x->dtype) && kr_onnx_opset(node) >= 4) {
        kr_value *missing = kr_binary(b, KR_OP_NOT_EQUAL, x, x);
        kr_value *both =
            kr_binary(b, KR_OP_AND, missing, kr_binary(b, KR_OP_NOT_EQUAL, keys, keys));
        matches = kr_binary(b, KR_OP_OR, matches, both);
    }
    matches = kr_cast(b, matches, KR_F32);
    matches = kr_pad(b, matches, KR_SHAPE(0, 0), KR_SHAPE(0, 1), KR_PAD_CONSTANT,
                     kr_scalar(b, KR_F32, 1));
    kr_value *places = kr_reshape(b, kr_arg_reduce(b, KR_OP_ARG_MAX, matches, 1), input->shape);
    values = kr_concat(b, KR_VALUES(values, encoder_default(b, node, values->dtype)), 0);
    kr_onnx_set_output(node, 0, kr_gather(b, values, places, 0));
}

static void import_zip_map(kr_builder *b, kr_onnx_node *node)
{
    kr_value *x = kr_ml_rows(b, node, KR_F32);
    int count = kr_ml_read_labels(b, node, "classlabels_int64s").count;
    kr_same_size(b->dims, kr_size(x, 1), "the scores", count, "the labels");
    kr_notify(b->ctx, "a ZipMap's list of maps becomes a tensor, with a row for each map and a "
                      "column for each label, in the model's order");
    kr_onnx_set_output(node, 0, x);
}

#define MAPS "it takes a map, and kerf has only tensors"

const kr_onnx_op kr_onnx_ml_features_ops[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", import_extractor},
    {"ai.onnx.ml.Binarizer", import_binarizer},
    {"ai.onnx.ml.CastMap", .limits = MAPS},
    {"ai.onnx.ml.CategoryMapper", .limits = "it maps to or from strings"},
    {"ai.onnx.ml.DictVectorizer", .limits = MAPS},
    {"ai.onnx.ml.FeatureVectorizer", import_vectorizer},
    {"ai.onnx.ml.Imputer", import_imputer},
    {"ai.onnx.ml.LabelEncoder", import_label_encoder, .limits = "strings"},
    {"ai.onnx.ml.Normalizer", import_normalizer},
    {"ai.onnx.ml.OneHotEncoder", import_one_hot_encoder, .limits = "strings"},
    {"ai.onnx.ml.Scaler", import_scaler},
    {"ai.onnx.ml.ZipMap", import_zip_map},
    {0},
};
