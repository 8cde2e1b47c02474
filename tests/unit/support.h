/* What every unit test starts from: a context, an empty module and a seeded generator. */
#ifndef KR_UNIT_SUPPORT_H
#define KR_UNIT_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ir/build.h"

typedef struct fixture {
    kr_context *ctx;
    kr_arena *arena;
    kr_dims *dims;
    kr_module *module;
    kr_builder *b;
    uint64_t random;
    const char *folder; /* see temporary_path */
} fixture;

typedef struct unit_test {
    void (*body)(fixture *f);
} unit_test;

/* An entry in a list of CMUnitTests. An error that the test does not expect fails it. */
#define UNIT_TEST(body)                                                                            \
    {                                                                                              \
        #body, run_unit_test, NULL, NULL, &(unit_test)                                             \
        {                                                                                          \
            body                                                                                   \
        }                                                                                          \
    }
void run_unit_test(void **state);

/* Forgets all symbols and nodes. */
void start_module(fixture *f);

/* No test reads a variable that the failing statement has changed. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

/* The statement must fail with this status, and with `words` in the cause. */
#define ASSERT_FAILS(f, status, words, statement)                                                  \
    do {                                                                                           \
        jmp_buf here, *previous_handler = (f)->ctx->handler;                                       \
        (f)->ctx->handler = &here;                                                                 \
        if (!setjmp(here)) {                                                                       \
            statement;                                                                             \
            fail_msg("%s did not fail", #statement);                                               \
        }                                                                                          \
        (f)->ctx->handler = previous_handler;                                                      \
        assert_error(f, status, words);                                                            \
    } while (0)

void assert_error(const fixture *f, kr_status status, const char *words);

/* A path in a folder of the test's own, which is removed with its files afterwards. */
const char *temporary_path(fixture *f, const char *name);
int count_temporary_files(const fixture *f);
const char *write_temporary(fixture *f, const char *name, const void *bytes, size_t size);

int64_t random_between(fixture *f, int64_t low, int64_t high); /* both included */
kr_shape random_shape(fixture *f, int rank, int64_t least, int64_t most);
kr_perm random_perm(fixture *f, int rank);

/* Small whole numbers, which every signed dtype adds and multiplies exactly. Misaligned. */
const kr_constant *random_constant(fixture *f, kr_dtype dtype, kr_shape shape);

#define REALS(...) ((const double[]){__VA_ARGS__})
#define INTS(...) ((const int64_t[]){__VA_ARGS__})
const kr_constant *constant_from(fixture *f, kr_dtype dtype, kr_shape shape, const double *reals);

/* Between an index on each axis and the position in row-major order. Unit axes broadcast. */
kr_shape index_at(kr_shape shape, int64_t position);
int64_t position_of(kr_shape shape, kr_shape index);

/* Exact, though any NaN matches any other. */
void assert_elements(fixture *f, const kr_constant *c, kr_shape shape, const double *expected);
void assert_near(fixture *f, const kr_constant *c, kr_shape shape, const double *expected,
                 double tolerance);

/* The constant as a value, and the constant that a value must have been folded to. */
kr_value *value_from(fixture *f, kr_dtype dtype, kr_shape shape, const double *reals);
const kr_constant *folded(const kr_value *value);

void assert_module_text(fixture *f, const char *expected);

#endif
