/* Pieces of the commands' reports. */
#ifndef KR_API_REPORT_H
#define KR_API_REPORT_H

#include "import/import.h"

/* A line for each input and, unless the import had problems, each output. */
void kr_report_interface(kr_text *report, const kr_import *import);

#endif
