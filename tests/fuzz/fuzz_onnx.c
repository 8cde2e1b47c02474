/* Any bytes, as a model. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    convert_somehow(data, size);
    return 0;
}
