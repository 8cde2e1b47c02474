#include "python.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ADVICE "pip install 'kerf-onnx[verify]', or set KERF_PYTHON to a Python that has it"

/* Its first argument is this program's folder, where a build tree keeps the package. The current
 * folder leaves the path, so that a script there called onnx.py is not taken for the library. */
static char script[] =
    "import json, os, sys\n"
    "package = os.path.join(sys.argv.pop(1), 'python')\n"
    "sys.path[:] = [package] * os.path.isdir(package + '/kerf') + [p for p in sys.path if p]\n"
    "try:\n"
    "    from kerf.verification.command import main\n"
    "except (ImportError, OSError) as error:\n"
    "    text = f\"{sys.executable} cannot verify: {error}\\n  try: " ADVICE "\"\n"
    "    if '--json' in sys.argv:\n"
    "        print(json.dumps({'verdict': 'not compared', 'error': text}))\n"
    "    print('kerf: error:', text, file=sys.stderr)\n"
    "    sys.exit(3)\n"
    "sys.exit(main(sys.argv[1:]))\n";

static void find_own_folder(char folder[PATH_MAX])
{
    char *slash = realpath("/proc/self/exe", folder) ? strrchr(folder, '/') : NULL;
    if (slash)
        *slash = '\0';
    else
        snprintf(folder, PATH_MAX, "/");
}

static bool has_python(const char *folder, const char *environment, char path[PATH_MAX])
{
    return folder && *folder &&
           snprintf(path, PATH_MAX, "%s%s/bin/python", folder, environment) < PATH_MAX &&
           access(path, X_OK) == 0;
}

/* The chosen one, the active environment's, the checkout's, or the one on the path. */
static char *find_python(const char *own_folder, char path[PATH_MAX])
{
    char *chosen = getenv("KERF_PYTHON");
    if (chosen && *chosen)
        return chosen;
    if (!has_python(getenv("VIRTUAL_ENV"), "", path) && !has_python(own_folder, "/../.venv", path))
        snprintf(path, PATH_MAX, "python3");
    return path;
}

int hand_over_to_verify(int count, char *const *arguments)
{
    char folder[PATH_MAX], path[PATH_MAX];
    find_own_folder(folder);
    char *start[] = {find_python(folder, path), (char[]){"-c"}, script, folder};
    size_t start_count = sizeof start / sizeof *start;
    char **words = (char **)calloc(start_count + (size_t)count + 1, sizeof *words);
    if (words) {
        memcpy((void *)words, (void *)start, sizeof start);
        for (int i = 0; i < count; i++)
            words[start_count + (size_t)i] = arguments[i];
        fflush(stdout);
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user chooses the Python */
        execvp(words[0], words);
    }
    fprintf(stderr, "kerf: error: verify needs Python, and cannot start %s: %s\n  try: %s\n",
            start[0], strerror(errno), ADVICE);
    free((void *)words);
    for (int i = 0; i < count; i++) {
        if (strcmp(arguments[i], "--json") == 0) {
            puts("{\"verdict\": \"not compared\", \"error\": \"verify needs Python\"}");
            break;
        }
    }
    return NOT_COMPARED;
}

int run_verify(char *const *arguments)
{
    int count = 0, status;
    while (arguments[count])
        count++;
    pid_t child = fork();
    if (child == 0)
        _exit(hand_over_to_verify(count, arguments));
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("kerf: error: cannot run verify");
        return NOT_COMPARED;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : NOT_COMPARED;
}
