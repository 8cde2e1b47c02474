/* The entries of a zip archive, read in place. */
#ifndef KR_IMPORT_PYTORCH_ZIP_H
#define KR_IMPORT_PYTORCH_ZIP_H

#include "base/file.h"
#include "base/table.h"

typedef struct kr_zip {
    kr_context *ctx;
    const kr_mapping *file;
    const char *path;
    kr_names names;
    kr_table entries;
} kr_zip;

/* Fails if its directory is damaged or missing. */
kr_zip kr_open_zip(kr_context *ctx, const char *path, const kr_mapping *file);

/* The contents of an entry, or NULL if there is none. They are a part of the archive's mapping,
 * unless they were compressed: then they are `is_memory`. */
const kr_mapping *kr_zip_entry(kr_zip *zip, const char *name);

#endif
