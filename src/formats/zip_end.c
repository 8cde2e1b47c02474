#include "formats/zip_end.h"

#include <string.h>

enum { RECORD_SIZE = 22, COMMENT_SIZE_AT = 20 };

/* A comment may follow it. */
const unsigned char *kr_find_zip_end(const kr_mapping *file)
{
    for (size_t after = 0; after <= UINT16_MAX && after + RECORD_SIZE <= file->size; after++) {
        const unsigned char *record = file->bytes + file->size - after - RECORD_SIZE;
        size_t comment = record[COMMENT_SIZE_AT] | (size_t)record[COMMENT_SIZE_AT + 1] << 8;
        if (memcmp(record, "PK\5\6", 4) == 0 && comment <= after)
            return record;
    }
    return NULL;
}
