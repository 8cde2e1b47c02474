/* What the fuzzers share. Each runs in a folder of its own, which has the files of seeds.py. */
#ifndef KR_FUZZ_HARNESS_H
#define KR_FUZZ_HARNESS_H

#include <stddef.h>
#include <stdint.h>

#include "kerf/kerf.h"

/* libFuzzer's names. NOLINTBEGIN(readability-identifier-naming) */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed);
/* NOLINTEND(readability-identifier-naming) */

void save_input(const char *path, const uint8_t *data, size_t size);

/* Aborts, which is a finding, if the last call hit a bug in kerf, failed without a message, or
 * has anything to say that a terminal would not show as text. */
void require_sound(const kr_job *job, kr_status status);

/* Options are a line each, as NAME or NAME=VALUE. Returns NULL if one is refused. */
kr_job *job_with(const char *options);

/* Converts a model in one of many ways, which its size chooses. */
void convert_somehow(const uint8_t *model, size_t size);

#endif
