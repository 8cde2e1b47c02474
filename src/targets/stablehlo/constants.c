/* Constants leave gaps in the text, and are streamed into them as hex when the file is written. */
#include <inttypes.h>

#include "base/vector.h"
#include "targets/stablehlo/emitter.h"

typedef struct entry {
    kr_context *ctx;
    const kr_constant *constant;
    int number;
} entry;

static bool same_constant(const void *item, const void *key)
{
    const entry *known = item;
    return kr_constant_equal(known->ctx, known->constant, key);
}

static void print_elements(kr_hlo_emitter *e, const kr_constant *c)
{
    int64_t count = kr_static_count(c->shape);
    if (count == 1 && c->dtype == KR_BOOL) {
        kr_text_append(&e->head, "%s", *kr_constant_ints(e->arena, c) ? "true" : "false");
    } else if (count == 1 && kr_dtype_in(c->dtype, KR_SIGNED)) {
        kr_text_append(&e->head, "%" PRId64, *kr_constant_ints(e->arena, c));
    } else if (count > 0) {
        kr_text_append(&e->head, "\"0x");
        KR_PUSH(e->arena, e->gaps, (kr_hlo_gap){e->head.length, c});
        kr_text_append(&e->head, "\"");
    }
}

static int define(kr_hlo_emitter *e, const kr_constant *c)
{
    kr_text *text = &e->head;
    /* Versions of MLIR read the same hex as bits or as bytes of i1, so a mask is written as i8. */
    bool is_mask = c->dtype == KR_BOOL && kr_static_count(c->shape) > 1;
    int bytes = is_mask ? define(e, kr_constant_cast(e->arena, c, KR_I8)) : 0;
    int number = e->number_count++;
    if (is_mask) {
        kr_text_append(text, "    %%%d = stablehlo.convert %%%d : (", number, bytes);
        kr_hlo_print_type(text, KR_I8, c->shape);
        kr_text_append(text, ") -> ");
    } else {
        kr_text_append(text, "    %%%d = stablehlo.constant dense<", number);
        print_elements(e, c);
        KR_PUSH(e->arena, e->written.constants,
                (kr_written_constant){c, e->node ? e->node->origin : NULL});
        kr_text_append(text, "> : ");
    }
    kr_hlo_print_type(text, c->dtype, c->shape);
    kr_text_append(text, "\n");
    return number;
}

kr_hlo_value kr_hlo_constant(kr_hlo_emitter *e, const kr_constant *c)
{
    kr_context *ctx = e->module->ctx;
    uint64_t hash = kr_constant_hash(ctx, c);
    entry *known = kr_table_find(&e->constants, hash, same_constant, c);
    if (!known) {
        known = KR_NEW(e->arena, entry, 1);
        *known = (entry){ctx, c, define(e, c)};
        kr_table_insert(e->arena, &e->constants, hash, known);
    }
    return (kr_hlo_value){known->number, c->dtype, c->shape};
}

kr_hlo_value kr_hlo_scalar(kr_hlo_emitter *e, kr_dtype dtype, double number)
{
    int64_t *bytes = KR_NEW(e->arena, int64_t, 1);
    kr_store_reals(bytes, dtype, &number, 1);
    return kr_hlo_constant(e, kr_constant_view(e->arena, dtype, KR_SCALAR, bytes, NULL));
}

kr_hlo_value kr_hlo_integer(kr_hlo_emitter *e, kr_dtype dtype, int64_t number)
{
    int64_t *bytes = KR_NEW(e->arena, int64_t, 1);
    kr_store_ints(bytes, dtype, &number, 1);
    return kr_hlo_constant(e, kr_constant_view(e->arena, dtype, KR_SCALAR, bytes, NULL));
}

/* ---- The file ---- */

enum { BATCH = 64 * 1024 }; /* bytes turned to digits at a time */

KR_INLINE char digit(uint8_t nibble)
{
    return (char)(nibble + (nibble < 10 ? '0' : 'A' - 10));
}

KR_VECTORIZED static void to_hex(char *restrict digits, const uint8_t *restrict bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        digits[2 * i] = digit(bytes[i] >> 4);
        digits[2 * i + 1] = digit(bytes[i] & 15);
    }
}

typedef struct cursor {
    kr_output *output;
    int64_t position;
    char *digits;
} cursor;

static void write_digits(void *argument, int64_t offset, const void *bytes, size_t size)
{
    const cursor *to = argument;
    for (size_t done = 0; done < size; done += BATCH) {
        size_t count = size - done < BATCH ? size - done : BATCH;
        to_hex(to->digits, (const uint8_t *)bytes + done, count);
        kr_output_write(to->output, to->position + 2 * (offset + (int64_t)done), to->digits,
                        2 * count);
    }
}

static void write_text(cursor *to, const kr_text *text, size_t first, size_t end)
{
    kr_output_write(to->output, to->position, text->chars + first, end - first);
    to->position += (int64_t)(end - first);
}

int64_t kr_hlo_write_file(const kr_hlo_emitter *e, const char *path)
{
    kr_context *ctx = e->module->ctx;
    int64_t size = (int64_t)(e->head.length + e->body.length);
    for (int i = 0; i < e->gaps.count; i++)
        size = kr_checked_add(ctx, size, 2 * kr_constant_size(e->gaps.items[i].constant));
    cursor to = {kr_output_open(ctx, path), 0, kr_arena_reserve(e->arena, BATCH, 2)};
    kr_output_reserve(to.output, size);

    size_t done = 0;
    for (int i = 0; i < e->gaps.count; i++) {
        kr_hlo_gap gap = e->gaps.items[i];
        write_text(&to, &e->head, done, gap.place);
        kr_constant_stream(ctx, gap.constant, write_digits, &to);
        to.position += 2 * kr_constant_size(gap.constant);
        done = gap.place;
    }
    write_text(&to, &e->head, done, e->head.length);
    write_text(&to, &e->body, 0, e->body.length);
    kr_output_commit(to.output);
    return size;
}
