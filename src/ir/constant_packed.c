/* Constants whose integers share bytes. */
#include "ir/constant.h"

const kr_constant *kr_constant_unpack(kr_arena *arena, const kr_constant *bytes, kr_shape shape,
                                      kr_packing packing)
{
    bytes = kr_constant_dense(arena, bytes);
    bool is_signed = packing.sign != KR_UNSIGNED_FIELDS;
    int64_t count = 1 << packing.bits, low = is_signed ? -count / 2 : 0;
    kr_constant c = *kr_constant_view(arena, is_signed ? KR_I8 : KR_U8, shape, "", NULL);
    if (!kr_shape_is_empty(shape)) {
        c.kind = KR_CONSTANT_PACKED;
        c.bytes = bytes->bytes;
        c.file = bytes->file;
        c.packing = packing;
        c.codes = (kr_range){low, low + count - 1};
    }
    return KR_COPY(arena, kr_constant, &c, 1);
}

static void read_nibble_pairs(uint8_t *restrict to, const uint8_t *restrict from, int64_t count,
                              unsigned flip, unsigned low)
{
    for (int64_t i = 0; i < count; i++) {
        to[2 * i] = (uint8_t)(((from[i] & 15U) ^ flip) + low);
        to[2 * i + 1] = (uint8_t)((from[i] >> 4 ^ flip) + low);
    }
}

void kr_read_packed(const kr_constant *c, uint8_t *to)
{
    int bits = c->packing.bits;
    unsigned mask = (1U << bits) - 1, low = (unsigned)c->codes.low;
    unsigned flip = c->packing.sign == KR_TWOS_COMPLEMENT ? 1U << (bits - 1) : 0;
    kr_walk rows = kr_walk_rows(c->shape.rank, c->shape.dims, 1, (const int64_t *[]){c->strides});
    for (; rows.length; to += rows.length, kr_walk_next(&rows)) {
        int64_t first = c->first_bit + rows.offset[0] * bits, step = rows.step[0] * bits;
        int64_t pairs = bits == 4 && step == 4 && first % 8 == 0 ? rows.length / 2 : 0;
        read_nibble_pairs(to, c->bytes + first / 8, pairs, flip, low);
        for (int64_t i = 2 * pairs, at = first + i * step; i < rows.length; i++, at += step)
            to[i] = (uint8_t)(((c->bytes[at >> 3] >> (at & 7) & mask) ^ flip) + low);
    }
}
