/* Reading and writing .npy files. The headers here are as NumPy writes them. */
#include <string.h>

#include "eval/npy.h"
#include "support.h"

#define HEADER(descr, fortran_order, shape)                                                        \
    "{'descr': " descr ", 'fortran_order': " fortran_order ", 'shape': " shape ", }\n"

static const kr_constant *read_bytes(fixture *f, const void *bytes, size_t size)
{
    return kr_read_npy(f->ctx, write_temporary(f, "array.npy", bytes, size));
}

static const kr_constant *read_file(fixture *f, int version, const char *header, const char *data,
                                    size_t size)
{
    unsigned char bytes[256] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, strlen(header)};
    size_t start = version == 1 ? 10 : 12, end = start + strlen(header);
    memcpy(bytes + start, header, end - start);
    memcpy(bytes + end, data, size);
    return read_bytes(f, bytes, end + size);
}

static void every_version_order_and_byte_order_is_read(fixture *f)
{
    for (int version = 1; version <= 3; version++)
        assert_elements(f,
                        read_file(f, version, HEADER("'<i2'", "False", "(2,)"), "\1\2\xff\xff", 4),
                        KR_SHAPE(2), REALS(513, -1));
    assert_elements(f, read_file(f, 1, HEADER("'>f4'", "False", "()"), "\x3f\xc0\0\0", 4),
                    KR_SCALAR, REALS(1.5));
    assert_elements(f, read_file(f, 1, HEADER("'|u1'", "True", "(2, 3)"), "\1\2\3\4\5\6", 6),
                    KR_SHAPE(2, 3), REALS(1, 3, 5, 2, 4, 6));
    assert_elements(f, read_file(f, 1, HEADER("'<f8'", "False", "(0L, 3L)"), "", 0), KR_SHAPE(0, 3),
                    NULL);
}

static void what_is_written_is_read_back(fixture *f)
{
    for (int dtype = 0; dtype < KR_DTYPE_COUNT; dtype++) {
        const kr_constant *c =
            random_constant(f, (kr_dtype)dtype, random_shape(f, dtype % 4, 1, 4));
        c = kr_constant_permute(f->arena, c, random_perm(f, c->shape.rank));
        const char *path = temporary_path(f, "array.npy");
        kr_output *output = kr_output_open(f->ctx, path);
        kr_write_npy(f->ctx, output, c);
        kr_output_commit(output);

        const kr_constant *back = kr_read_npy(f->ctx, path);
        assert_true(kr_constant_equal(
            f->ctx, back, dtype == KR_BF16 ? kr_constant_cast(f->arena, c, KR_F32) : c));
        assert_int_equal((back->bytes - back->file->bytes) % 64, 0);
    }
}

static void other_files_are_refused_with_the_reason(fixture *f)
{
    static const struct {
        const char *header, *words;
    } cases[] = {
        {HEADER("'|O'", "False", "(1,)"), "Python objects"},
        {HEADER("'<U5'", "False", "(1,)"), "strings"},
        {HEADER("'<c8'", "False", "(1,)"), "complex numbers"},
        {HEADER("'<f16'", "False", "(1,)"), "the type 'f16'"},
        {HEADER("[('a', '<f4')]", "False", "(1,)"), "records"},
        {HEADER("'<f4'", "False", "(2,)"), "cut short"},
        {HEADER("'<f4'", "False", "(-1,)"), "damaged"},
        {HEADER("'<f4'", "False", "(4294967296, 4294967296)"), "damaged"},
        {HEADER("'<f4'", "Maybe", "(1,)"), "damaged"},
        {"{'descr': '<f4', 'shape': (1", "damaged"},
        {"", "damaged"},
    };
    for (int i = 0; i < KR_COUNT_OF(cases); i++)
        ASSERT_FAILS(f, KR_FILE_ERROR, cases[i].words, read_file(f, 1, cases[i].header, "data", 4));
    ASSERT_FAILS(f, KR_FILE_ERROR, "version is 4", read_file(f, 4, "", "", 0));
    ASSERT_FAILS(f, KR_FILE_ERROR, ".npz", read_bytes(f, "PK\3\4", 4));
    ASSERT_FAILS(f, KR_FILE_ERROR, "array.npy: it is not an .npy file", read_bytes(f, "", 0));
    for (size_t size = 6; size <= 12; size++)
        ASSERT_FAILS(f, KR_FILE_ERROR, "cut short", read_bytes(f, "\x93NUMPY\2\0\x40\0\0\0", size));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(every_version_order_and_byte_order_is_read),
        UNIT_TEST(what_is_written_is_read_back),
        UNIT_TEST(other_files_are_refused_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
