/* `kerf verify` runs in Python, because the runtimes are found there. */
#ifndef KR_CLI_PYTHON_H
#define KR_CLI_PYTHON_H

enum { MATCH = 0, MISMATCH = 1, NOT_COMPARED = 3 }; /* its exit statuses */

/* Runs the script kerf-verify, which lies beside this program, and returns its exit status. The
 * arguments end with NULL. */
int run_verify(char *const *arguments);

#endif
