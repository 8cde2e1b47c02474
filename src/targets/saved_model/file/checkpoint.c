/* A checkpoint that holds one string: an object graph with a bare root. Its index is a LevelDB
 * table, so small that every length and offset is a varint of one byte. */
#include <string.h>

#include "targets/saved_model/file/file.h"

enum { FOOTER_HANDLES_SIZE = 40 };

typedef struct buffer {
    uint8_t bytes[192];
    uint8_t size;
} buffer;

#define BYTES(...) ((buffer){{__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})})

static void append(buffer *to, buffer more)
{
    memcpy(to->bytes + to->size, more.bytes, more.size);
    to->size += more.size;
}

static buffer word(uint32_t value)
{
    return BYTES(value & 0xff, value >> 8 & 0xff, value >> 16 & 0xff, value >> 24);
}

/* CRC-32C, rotated and offset as LevelDB stores it. */
static buffer checksum(buffer data)
{
    uint32_t crc = ~0U;
    for (int i = 0; i < data.size; i++) {
        crc ^= data.bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    return word((~crc >> 15 | ~crc << 17) + 0xa282ead8U);
}

static void append_entry(buffer *block, const char *key, buffer value)
{
    uint8_t length = (uint8_t)strlen(key);
    append(block, BYTES(0, length, value.size)); /* it shares no prefix with the last key */
    for (int i = 0; i < length; i++)
        append(block, BYTES((uint8_t)key[i]));
    append(block, value);
}

/* Returns the block's handle: where it is, and how long. */
static buffer append_block(buffer *table, buffer block)
{
    append(&block, word(0)); /* the one place from which to search */
    append(&block, word(1));
    buffer handle = BYTES(table->size, block.size);
    append(&block, BYTES(0)); /* not compressed */
    append(table, block);
    append(table, checksum(block));
    return handle;
}

static buffer table_of(const char *key, buffer value)
{
    buffer table = {0}, entries = {0}, index = {0};
    append_entry(&entries, "", BYTES(0x08, 1, 0x1a, 2, 0x08, 1)); /* one shard, version 1 */
    append_entry(&entries, key, value);
    append_entry(&index, key, append_block(&table, entries));
    buffer footer = append_block(&table, (buffer){0}); /* it has no filters */
    append(&footer, append_block(&table, index));
    footer.size = FOOTER_HANDLES_SIZE;
    append(&footer, BYTES(0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb));
    append(&table, footer);
    return table;
}

void kr_tf_write_empty_checkpoint(kr_output *index, kr_output *data)
{
    /* The length is stored as a varint, but summed as a word. */
    buffer graph = BYTES(0x0a, 0), stored = BYTES(graph.size), summed = word(graph.size);
    buffer rest = checksum(summed);
    append(&rest, graph);
    append(&stored, rest);
    append(&summed, rest);
    kr_output_write(data, 0, stored.bytes, stored.size);

    /* A string, a scalar, its size, and the tag of its checksum. */
    buffer entry = BYTES(0x08, 7, 0x12, 0, 0x28, stored.size, 0x35);
    append(&entry, checksum(summed));
    buffer table = table_of("_CHECKPOINTABLE_OBJECT_GRAPH", entry);
    kr_output_write(index, 0, table.bytes, table.size);
}
