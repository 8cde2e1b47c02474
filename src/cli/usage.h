/* The text of --help. */
#ifndef KR_CLI_USAGE_H
#define KR_CLI_USAGE_H

#include <stdio.h>

void print_usage(FILE *to);

#endif
