/* Errors, memory, text, the hash table and files. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support.h"

static void fail_with_advice(void *ctx)
{
    kr_fail(ctx, KR_UNSUPPORTED, "the cause is %d\ntry %s", 3, "this");
}

static void errors_unwind_to_the_innermost_try(fixture *f)
{
    assert_false(kr_try(f->ctx, fail_with_advice, f->ctx));
    assert_string_equal(f->ctx->error.cause, "the cause is 3");
    assert_string_equal(f->ctx->error.advice, "try this");
    ASSERT_FAILS(f, KR_UNSUPPORTED, "the cause is 3", kr_rethrow(f->ctx));
    ASSERT_FAILS(f, KR_OUT_OF_MEMORY, "no memory", kr_heap_alloc(f->ctx, SIZE_MAX));
    ASSERT_FAILS(f, KR_INVALID_MODEL, "64 bits", kr_arena_alloc(f->arena, INT64_MAX / 4, 8));
}

static void repeated_notices_are_dropped(fixture *f)
{
    for (int i = 0; i < 6; i++)
        kr_notify(f->ctx, "notice %d", i % 2);
    assert_string_equal(f->ctx->notices->text, "notice 0");
    assert_string_equal(f->ctx->notices->next->text, "notice 1");
    assert_null(f->ctx->notices->next->next);
}

static void lists_and_texts_keep_their_contents_as_they_grow(fixture *f)
{
    KR_LIST(int) list = {0};
    kr_text text = {f->arena};
    for (int i = 0; i < 1000; i++) {
        KR_PUSH(f->arena, list, i);
        kr_text_append(&text, "%d", i % 10);
    }
    assert_int_equal(strlen(kr_text_string(&text)), 1000);
    for (int i = 0; i < 1000; i++)
        assert_true(list.items[i] == i && text.chars[i] == '0' + i % 10);
}

static void names_cannot_steer_a_terminal(fixture *f)
{
    assert_string_equal(kr_printable(f->arena, "a\x1b[2J\n\xc2\x9b\xc3\xa9"),
                        "a\\x1b[2J\\x0a\\u009b\xc3\xa9");
}

static bool is_same(const void *item, const void *key)
{
    return item == key;
}

/* Few distinct hashes, at the end of the slots, make long probe sequences that wrap around. */
static void the_table_matches_a_plain_set(fixture *f)
{
    enum { ITEMS = 100 };
    bool present[ITEMS] = {0};
    kr_table table = {0};
    for (int step = 0; step < 3000; step++) {
        int64_t item = random_between(f, 0, ITEMS - 1);
        bool inserts = !present[item] && random_between(f, 0, 3);
        if (inserts)
            kr_table_insert(f->arena, &table, (uint64_t)(3 - item % 11), &present[item]);
        else
            kr_table_remove(&table, (uint64_t)(3 - item % 11), &present[item]);
        present[item] = inserts;

        size_t count = 0;
        for (int64_t i = 0; i < ITEMS; i++) {
            assert_ptr_equal(kr_table_find(&table, (uint64_t)(3 - i % 11), is_same, &present[i]),
                             present[i] ? &present[i] : NULL);
            count += present[i];
        }
        assert_int_equal(table.count, count);
    }
}

static void a_map_keeps_the_last_value_of_each_key(fixture *f)
{
    kr_table map = {0};
    int values[200];
    for (int i = 0; i < 200; i++)
        kr_map_set(f->arena, &map, kr_format(f->arena, "layer.%d", i % 100), &values[i]);
    for (int i = 0; i < 100; i++)
        assert_ptr_equal(kr_map_get(&map, kr_format(f->arena, "layer.%d", i)), &values[i + 100]);
    assert_null(kr_map_get(&map, ""));
}

static void assert_file(fixture *f, const char *path, const char *bytes, size_t size)
{
    const kr_mapping *file = kr_map_file(f->ctx, path);
    assert_int_equal(file->size, size);
    assert_memory_equal(file->bytes, bytes, size);
}

static void an_output_appears_only_on_commit(fixture *f)
{
    const char *path = write_temporary(f, "out", "old", 3);
    kr_output *output = kr_output_open(f->ctx, path);
    kr_output_write(output, 4, "end", 3);
    kr_output_write(output, 0, "a", 1);
    assert_file(f, path, "old", 3);
    kr_output_commit(output);
    assert_file(f, path, "a\0\0\0end", 7);
    assert_int_equal(count_temporary_files(f), 1);
}

static void later_writes_win_in_a_large_output(fixture *f)
{
    enum { SIZE = 9 << 20 };
    char *expected = KR_NEW(&f->ctx->arena, char, SIZE);
    const char *path = temporary_path(f, "out");
    kr_output *output = kr_output_open(f->ctx, path);
    kr_output_write(output, 0, expected, SIZE);
    for (int i = 1; i < 40; i++) {
        int64_t position = random_between(f, 0, SIZE - 1);
        size_t size = (size_t)random_between(f, 0, (SIZE - position) >> i % 16);
        memset(expected + position, i, size);
        kr_output_write(output, position, expected + position, size);
    }
    kr_output_commit(output);
    assert_file(f, path, expected, SIZE);
}

static void an_abandoned_output_leaves_nothing(fixture *f)
{
    const char *path = write_temporary(f, "out", "old", 3);
    kr_context job;
    kr_context_init(&job);
    kr_output_write(kr_output_open(&job, path), 0, "new", 3);
    kr_output_write(kr_output_open(&job, temporary_path(f, "other")), 0, "new", 3);
    kr_context_destroy(&job);
    assert_file(f, path, "old", 3);
    assert_int_equal(count_temporary_files(f), 1);
}

static void replacing_a_file_keeps_its_links_and_mode(fixture *f)
{
    const char *path = write_temporary(f, "out", "old", 3), *link = temporary_path(f, "link");
    assert_int_equal(chmod(path, 0600), 0);
    assert_int_equal(symlink(path, link), 0);
    const kr_mapping *old = kr_map_file(f->ctx, path);
    assert_true(kr_mapping_is_at(old, link));

    write_temporary(f, "link", "newer", 5);
    assert_file(f, path, "newer", 5);
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    kr_mapping_release(old, old->bytes + 1, 2);
    assert_memory_equal(old->bytes, "old", 3);
}

static void file_errors_name_the_path_and_the_reason(fixture *f)
{
    const char *folder = temporary_path(f, "folder"), *missing = temporary_path(f, "no/file");
    kr_make_folder(f->ctx, folder);
    ASSERT_FAILS(f, KR_FILE_ERROR, "no/file: No such file", kr_map_file(f->ctx, missing));
    ASSERT_FAILS(f, KR_FILE_ERROR, "no/file: No such file", kr_output_open(f->ctx, missing));
    ASSERT_FAILS(f, KR_FILE_ERROR, "it is a folder", kr_map_file(f->ctx, folder));
    ASSERT_FAILS(f, KR_FILE_ERROR, "it is a folder", kr_output_open(f->ctx, folder));
    const char *empty = write_temporary(f, "empty", "", 0);
    assert_int_equal(kr_map_file(f->ctx, empty)->size, 0);
    ASSERT_FAILS(f, KR_FILE_ERROR, "cannot create", kr_make_folder(f->ctx, empty));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(errors_unwind_to_the_innermost_try),
        UNIT_TEST(repeated_notices_are_dropped),
        UNIT_TEST(lists_and_texts_keep_their_contents_as_they_grow),
        UNIT_TEST(names_cannot_steer_a_terminal),
        UNIT_TEST(the_table_matches_a_plain_set),
        UNIT_TEST(a_map_keeps_the_last_value_of_each_key),
        UNIT_TEST(an_output_appears_only_on_commit),
        UNIT_TEST(later_writes_win_in_a_large_output),
        UNIT_TEST(an_abandoned_output_leaves_nothing),
        UNIT_TEST(replacing_a_file_keeps_its_links_and_mode),
        UNIT_TEST(file_errors_name_the_path_and_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
