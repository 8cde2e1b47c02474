/* Arguments written as plain C values. kerf/tensor.h includes this.
 *
 *     KR_APPLY(trace, "pad", x, KR_ITEMS(KR_ITEMS(0, 0), KR_ITEMS(1, 1)), KR_NONE, 0.5)
 *
 * Each macro takes up to eight: tensors, functions, numbers, strings and kr_arguments. */
#ifndef KERF_SHORTHAND_H
#define KERF_SHORTHAND_H

#define KR_APPLY(trace, op, ...)                                                                   \
    kr_apply_list_(trace, op, KR_ITEMS(__VA_ARGS__),                                               \
                   (kr_location){__FILE__, __LINE__, #op ", " #__VA_ARGS__})

#define KR_ITEMS(...)                                                                              \
    ((kr_argument){KR_ARGUMENT_LIST,                                                               \
                   KR_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0),                              \
                   {.items = (const kr_argument[]){KR_EACH_(__VA_ARGS__)}}})

#define KR_NONE ((kr_argument){KR_ARGUMENT_NONE, 0, {0}})
#define KR_HERE (&(const kr_location){__FILE__, __LINE__, NULL})

/* The rest serves those. */

/* clang-format off */
#define KR_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define KR_EACH_(...) \
    KR_NINTH_(__VA_ARGS__, KR_8_, KR_7_, KR_6_, KR_5_, KR_4_, KR_3_, KR_2_, KR_1_, 0)(__VA_ARGS__)
#define KR_8_(x, ...) KR_1_(x), KR_7_(__VA_ARGS__)
#define KR_7_(x, ...) KR_1_(x), KR_6_(__VA_ARGS__)
#define KR_6_(x, ...) KR_1_(x), KR_5_(__VA_ARGS__)
#define KR_5_(x, ...) KR_1_(x), KR_4_(__VA_ARGS__)
#define KR_4_(x, ...) KR_1_(x), KR_3_(__VA_ARGS__)
#define KR_3_(x, ...) KR_1_(x), KR_2_(__VA_ARGS__)
#define KR_2_(x, ...) KR_1_(x), KR_1_(__VA_ARGS__)
#define KR_1_(x) _Generic((x), \
    kr_argument: kr_as_is_, kr_tensor *: kr_as_tensor_, kr_function *: kr_as_function_, \
    char *: kr_as_word_, const char *: kr_as_word_, bool: kr_as_truth_, \
    float: kr_as_real_, double: kr_as_real_, default: kr_as_integer_)(x)

#define KR_AS_(name, type, kind, member) \
    static inline kr_argument kr_as_##name##_(type value) \
    { return (kr_argument){KR_ARGUMENT_##kind, 0, {.member = value}}; }
KR_AS_(tensor, kr_tensor *, TENSOR, tensor)
KR_AS_(function, kr_function *, FUNCTION, function)
KR_AS_(word, const char *, WORD, word)
KR_AS_(truth, bool, TRUTH, integer)
KR_AS_(real, double, REAL, real)
KR_AS_(integer, int64_t, INTEGER, integer)
#undef KR_AS_

static inline kr_argument kr_as_is_(kr_argument value)
{
    return value;
}
/* clang-format on */

static inline kr_tensor *kr_apply_list_(kr_trace *trace, const char *op, kr_argument list,
                                        kr_location location)
{
    return kr_apply(trace, op, list.count, list.as.items, &location);
}

#endif
