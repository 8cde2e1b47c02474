/* Any bytes, as a .tflite model. */
#include <string.h>

#include "harness.h"

enum { WORD = 4, HEADER = 2 * WORD };

static uint32_t next(uint32_t *state)
{
    *state = *state * 1664525U + 1013904223U;
    return *state >> 8;
}

/* Adding or removing bytes breaks every offset that spans them. So most changes give one word a
 * telling value, and the file grows only at its end, which chooses another way to convert it. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    static const int32_t edges[] = {INT32_MIN, INT32_MAX, INT16_MAX, UINT16_MAX, 1 << 24, -2};
    uint32_t state = seed, kind = next(&state) % 8;
    if (size < HEADER || kind == 0) {
        size = LLVMFuzzerMutate(data, size, room);
    } else if (kind == 1 && size < room) {
        data[size++] = 0;
    } else {
        uint8_t *place = data + next(&state) % (size / WORD) * WORD;
        uint32_t word, small = next(&state) % 12;
        memcpy(&word, place, WORD);
        switch (kind) {
        case 2: word = (uint32_t)edges[small / 2]; break;
        case 3: word += small - 6; break;
        case 4: word ^= 1U << next(&state) % 32; break;
        case 5: word = next(&state) % 210; break; /* an operator's code */
        default: word = small - 1; break;
        }
        memcpy(place, &word, WORD);
    }
    static const uint8_t identifier[WORD] = {'T', 'F', 'L', '3'};
    if (size >= HEADER)
        memcpy(data + WORD, identifier, WORD);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_somehow(data, size);
    return 0;
}
