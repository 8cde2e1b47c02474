/* Exported programs. An input is a whole archive, or else three entries with a null after each but
 * the last: the graph, the list of weights, and the bytes that all the weights share. Their JSON is
 * mutated a value at a time, since changed bytes seldom leave it valid. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "import/json.h"
#include "import/pytorch.h"

static const char *const names[] = {"models/model.json", "data/weights/model_weights_config.json",
                                    "data/weights/all", "archive_format"};

static uint8_t *put(uint8_t *to, size_t number, int size)
{
    for (int i = 0; i < size; i++)
        *to++ = (uint8_t)(i < 8 ? number >> 8 * i : 0);
    return to;
}

static uint8_t *put_bytes(uint8_t *to, const void *bytes, size_t size)
{
    return (uint8_t *)memcpy(to, bytes, size) + size;
}

/* The part that a local header and the directory share, for a stored entry. */
static uint8_t *put_sizes(uint8_t *to, const char *name, size_t size)
{
    return put(put(put(put(to, 0, 14), size, 4), size, 4), strlen(name), 4);
}

static size_t pack(uint8_t *archive, const uint8_t *data, size_t size)
{
    enum { COUNT = KR_COUNT_OF(names) };
    size_t starts[COUNT], sizes[COUNT];
    uint8_t *to = archive;
    for (int i = 0; i < COUNT; i++) {
        const uint8_t *null = i < 2 ? memchr(data, 0, size) : NULL;
        starts[i] = (size_t)(to - archive);
        sizes[i] = null ? (size_t)(null - data) : size;
        to = put_sizes(put_bytes(to, "PK\3\4", 4), names[i], sizes[i]);
        to = put_bytes(put_bytes(to, names[i], strlen(names[i])), data, sizes[i]);
        data += sizes[i] + (null != NULL);
        size -= sizes[i] + (null != NULL);
    }
    size_t directory = (size_t)(to - archive);
    for (int i = 0; i < COUNT; i++) {
        to = put_sizes(put(put_bytes(to, "PK\1\2", 4), 0, 2), names[i], sizes[i]);
        to = put_bytes(put(put(to, 0, 10), starts[i], 4), names[i], strlen(names[i]));
    }
    return (size_t)(put(put(put_bytes(to, "PK\5\6", 4), 0, 12), directory, 6) - archive);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { ROOM_FOR_HEADERS = 1024 };
    if (!size || *data == 'P') {
        convert_somehow(data, size);
        return 0;
    }
    uint8_t *archive = malloc(size + ROOM_FOR_HEADERS);
    if (!archive)
        abort();
    convert_somehow(archive, pack(archive, data, size));
    free(archive);
    return 0;
}

typedef struct mutation {
    kr_context ctx;
    char *data;
    size_t size, room;
    unsigned seed;
} mutation;

static int choose(mutation *m, size_t count)
{
    return (int)((size_t)rand_r(&m->seed) % count);
}

static const char *some_operator(mutation *m)
{
    const char *list = kr_list_pytorch_operators(&m->ctx.arena);
    const char *line = list + choose(m, strlen(list));
    while (line > list && line[-1] != '\n')
        line--;
    const char *name = kr_string_from(&m->ctx.arena, line, strcspn(line, "\t"));
    return kr_format(&m->ctx.arena,
                     strchr(name, '.') ? "\"torch.ops.%s\"" : "\"torch.ops.aten.%s.default\"",
                     name);
}

static const char *replacement(mutation *m, const kr_json *root, const kr_json *value)
{
    static const char *const numbers[] = {
        "0",  "1",  "2",  "3",    "4",     "5",          "7",           "12",
        "-1", "-2", "-5", "1e30", "65537", "2147483647", "-2147483649", "9223372036854775807"};
    kr_arena *arena = &m->ctx.arena;
    if (kr_json_has_key(value, "target") && choose(m, 2))
        return some_operator(m);
    if (strchr("-0123456789", *value->text) && choose(m, 4))
        return numbers[choose(m, KR_COUNT_OF(numbers))];
    const kr_json *item = kr_json_first(value);
    if (item && !choose(m, 3)) /* without its first item, or with that twice */
        return choose(m, 2) && item + item->span < value + value->span
                   ? kr_format(arena, "%c%.*s", *value->text,
                               (int)(value->length - item->length - 2),
                               item->text + item->length + 1)
                   : kr_format(arena, "%.*s,%.*s", (int)(item->text + item->length - value->text),
                               value->text, (int)value->length - 1, value->text + 1);
    const kr_json *other = value;
    for (int tries = 0; tries < 200; tries++) {
        other = root + choose(m, root->span);
        if (other != value && (value->key ? kr_json_has_key(other, kr_json_key(arena, value))
                                          : *other->text == *value->text))
            break;
    }
    return kr_string_from(arena, other->text, other->length);
}

static void mutate(void *argument)
{
    mutation *m = argument;
    size_t start = 0, length = strnlen(m->data, m->size);
    if (length < m->size && !choose(m, 10)) {
        start = length + 1;
        length = strnlen(m->data + start, m->size - start);
    }
    const kr_json *root = kr_parse_json(&m->ctx.arena, m->data + start, length, "it");
    const kr_json *nodes =
        kr_json_member(kr_json_member(kr_json_member(root, "graph_module"), "graph"), "nodes");
    const kr_json *scope = nodes && choose(m, 2) ? nodes : root,
                  *value = scope + choose(m, scope->span);
    const char *text = replacement(m, root, value);
    size_t at = (size_t)(value->text - m->data), end = at + value->length, added = strlen(text);
    if (m->size - value->length + added > m->room)
        return;
    memmove(m->data + at + added, m->data + end, m->size - end);
    put_bytes((uint8_t *)m->data + at, text, added);
    m->size = m->size - value->length + added;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    mutation m = {.data = (char *)data, size, room, seed};
    kr_context_init(&m.ctx);
    bool is_done = choose(&m, 20) && kr_try(&m.ctx, mutate, &m);
    kr_context_destroy(&m.ctx);
    return is_done ? m.size : LLVMFuzzerMutate(data, size, room);
}
