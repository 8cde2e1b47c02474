/* The commands that need Python, because the runtimes are found there. */
#ifndef KR_CLI_PYTHON_H
#define KR_CLI_PYTHON_H

/* Becomes `kerf verify` with these arguments. If there is no Python it says what to install, and
 * returns the exit status. */
int hand_over_to_verify(int count, char *const *arguments);

#endif
