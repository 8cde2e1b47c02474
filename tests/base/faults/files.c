/* Linked around the command: with KERF_FAIL_AT=N, the Nth call that changes a file finds the disk
 * full. With KERF_KILL_AT=N, the process is killed there instead, and with KERF_STOP_AT=N
 * it waits there for SIGCONT. */
/* NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's names */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wrap.h"

static bool names(const char *variable, long number)
{
    const char *value = getenv(variable);
    return value && strtol(value, NULL, 10) == number;
}

static bool fails(const char *call)
{
    static atomic_long made;
    long number = ++made;
    if (names("KERF_STOP_AT", number))
        raise(SIGSTOP);
    if (!names("KERF_KILL_AT", number) && !names("KERF_FAIL_AT", number))
        return false;
    fprintf(stderr, "fault in %s\n", call);
    if (getenv("KERF_KILL_AT"))
        raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

#define CHANGER(type, name, parameters, arguments, failure)                                        \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return fails(#name) ? (failure) : __real_##name arguments;                                 \
    }

CHANGER(int, posix_fallocate, (int file, off_t at, off_t size), (file, at, size), ENOSPC)
CHANGER(ssize_t, pwrite, (int file, const void *bytes, size_t size, off_t at),
        (file, bytes, size, at), -1)
CHANGER(int, linkat, (int here, const char *from, int there, const char *to, int flags),
        (here, from, there, to, flags), -1)
CHANGER(int, rename, (const char *from, const char *to), (from, to), -1)
CHANGER(int, mkdir, (const char *path, mode_t mode), (path, mode), -1)
/* NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage) */
