/* The commands that need Python, because the runtimes are found there. */
#ifndef KR_CLI_PYTHON_H
#define KR_CLI_PYTHON_H

enum { MATCH = 0, MISMATCH = 1, NOT_COMPARED = 3 }; /* the exit statuses of `kerf verify` */

/* Becomes `kerf verify` with these arguments. If there is no Python it says what to install, and
 * returns the exit status. */
int hand_over_to_verify(int count, char *const *arguments);

/* Runs it beside this process, and returns its exit status. The arguments end with NULL. */
int run_verify(char *const *arguments);

#endif
