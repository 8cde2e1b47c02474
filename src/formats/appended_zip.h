/* A zip archive at the end of another file, where a .tflite keeps its labels and vocabularies. */
#ifndef KR_FORMATS_APPENDED_ZIP_H
#define KR_FORMATS_APPENDED_ZIP_H

#include "base/file.h"

typedef struct kr_appended_zip {
    const unsigned char *bytes; /* from its first entry to the end of the file; NULL if none */
    size_t size;
    size_t directory, end_record; /* where those are among the bytes */
    uint32_t origin;              /* the offset by which the archive knows its first byte */
} kr_appended_zip;

/* One that is damaged, empty or in the 64-bit format is not found. */
kr_appended_zip kr_find_appended_zip(const kr_mapping *file);

/* A copy for this position in another file. Offsets count from the start of that. */
const unsigned char *kr_move_appended_zip(kr_arena *arena, kr_appended_zip zip, int64_t position);

#endif
