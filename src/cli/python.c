#include "python.h"

#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

static int cannot_start(const char *what, int error, char *const *arguments)
{
    fprintf(stderr,
            "kerf: error: verify cannot start %s: %s\n"
            "  try: pip install 'kerf-onnx[verify]', or set KERF_PYTHON to a Python that has it\n",
            what, strerror(error));
    while (*arguments && strcmp(*arguments, "--json") != 0)
        arguments++;
    if (*arguments)
        puts("{\"verdict\": \"not compared\", \"error\": \"verify cannot start\"}");
    return NOT_COMPARED;
}

static bool find_script(char path[PATH_MAX])
{
    static const char name[] = "kerf-verify";
    if (readlink("/proc/self/exe", path, PATH_MAX - sizeof name) < 0)
        return false;
    memcpy(strrchr(path, '/') + 1, name, sizeof name);
    return access(path, R_OK) == 0;
}

int run_verify(char *const *arguments)
{
    char script[PATH_MAX] = "", usual[] = "python3", *chosen = getenv("KERF_PYTHON");
    char *python = chosen && *chosen ? chosen : usual;
    size_t count = 0;
    while (arguments[count])
        count++;
    char **words = find_script(script) ? (char **)calloc(count + 3, sizeof *words) : NULL;
    if (!words)
        return cannot_start(script, errno, arguments);
    words[0] = python;
    words[1] = script;
    memcpy((void *)(words + 2), (const void *)arguments, count * sizeof *words);

    pid_t child;
    int status, error = posix_spawnp(&child, python, NULL, NULL, words, environ);
    free((void *)words);
    if (error)
        return cannot_start(python, error, arguments);
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                    : NOT_COMPARED;
}
