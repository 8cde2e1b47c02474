#include "targets/common/nibbles.h"

typedef struct packer {
    kr_output *output;
    int64_t position;
    unsigned char odd; /* the last element of a piece that ended within a byte */
} packer;

static unsigned char pair(unsigned char first, unsigned char second)
{
    return (unsigned char)((first & 0xF) | second << 4);
}

static void pack_piece(void *argument, int64_t offset, const void *bytes, size_t size)
{
    packer *p = argument;
    const unsigned char *from = bytes, *end = from + size;
    unsigned char packed[4096];
    if (offset % 2) {
        packed[0] = pair(p->odd, *from++);
        kr_output_write(p->output, p->position++, packed, 1);
    }
    while (end - from >= 2) {
        int64_t count = kr_min64((end - from) / 2, sizeof packed);
        for (int64_t i = 0; i < count; i++)
            packed[i] = pair(from[2 * i], from[2 * i + 1]);
        kr_output_write(p->output, p->position, packed, (size_t)count);
        p->position += count;
        from += 2 * count;
    }
    p->odd = end[-1];
}

void kr_write_nibbles(kr_context *ctx, const kr_constant *codes, kr_output *output,
                      int64_t position)
{
    packer p = {output, position};
    kr_constant_stream(ctx, codes, pack_piece, &p);
    if (kr_constant_size(codes) % 2)
        kr_output_write(output, p.position, &(unsigned char){pair(p.odd, 0)}, 1);
}
