/* The record that ends a zip archive, and says where its directory is. */
#ifndef KR_FORMATS_ZIP_END_H
#define KR_FORMATS_ZIP_END_H

#include "base/file.h"

/* The places of its fields, each of 4 bytes. */
enum { KR_ZIP_DIRECTORY_SIZE = 12, KR_ZIP_DIRECTORY_OFFSET = 16 };

/* NULL if there is none. */
const unsigned char *kr_find_zip_end(const kr_mapping *file);

#endif
