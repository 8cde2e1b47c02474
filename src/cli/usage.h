/* The text of --help. */
#ifndef KR_CLI_USAGE_H
#define KR_CLI_USAGE_H

extern const char usage[];

#endif
