/* Linked around the command: with KERF_FAIL_EVERY=N, it runs again and again in one process, and
 * every Nth of its allocations fails in turn. After each run it prints the exit status, and a hash
 * of the files under the current folder. */
/* NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's names */
#define _GNU_SOURCE
#include <errno.h>
#include <ftw.h>
#include <getopt.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "wrap.h"

static atomic_long made;
static long doomed;
static bool stays_out; /* of memory, once the doomed allocation has failed */

static bool fails(void)
{
    long number = ++made;
    return number == doomed || (stays_out && number > doomed);
}

#define ALLOCATOR(type, name, parameters, arguments, failure)                                      \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        return fails() ? (errno = ENOMEM, failure) : __real_##name arguments;                      \
    }

ALLOCATOR(void *, malloc, (size_t size), (size), NULL)
ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size), NULL)
ALLOCATOR(void *, realloc, (void *old, size_t size), (old, size), NULL)
ALLOCATOR(char *, strdup, (const char *text), (text), NULL)
ALLOCATOR(int, posix_memalign, (void **to, size_t align, size_t size), (to, align, size), ENOMEM)
ALLOCATOR(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
          (at, size, access, flags, file, offset), MAP_FAILED)
ALLOCATOR(int, pthread_create,
          (pthread_t * thread, const pthread_attr_t *attributes, void *(*body)(void *),
           void *argument),
          (thread, attributes, body, argument), EAGAIN)

/* Jansson overruns a buffer if one allocation fails and the next succeeds: see docs/limits.md. */
WRAP(void *, json_loadb, (const char *text, size_t size, size_t flags, void *error))
{
    stays_out = made < doomed;
    void *tree = __real_json_loadb(text, size, flags, error);
    stays_out = false;
    return tree;
}

static uint64_t files_hash;

static int hash_file(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    uint64_t hash = (uint64_t)place->level + strlen(path);
    FILE *file = kind == FTW_F ? fopen(path, "rb") : NULL;
    if (file) {
        for (int c; (c = getc_unlocked(file)) != EOF;)
            hash = hash * 1000003 + (uint64_t)c;
        fclose(file);
    }
    files_hash += hash;
    return 0;
}

int __real_main(int argc, char **argv);

static void run(int argc, char **argv)
{
    made = optind = 0;
    int status = __real_main(argc, argv);
    files_hash = 0;
    nftw(".", hash_file, 8, FTW_PHYS);
    fprintf(stderr, "\nended %ld %d %llx\n", doomed, status, (unsigned long long)files_hash);
}

WRAP(int, main, (int argc, char **argv))
{
    const char *every = getenv("KERF_FAIL_EVERY");
    if (!every)
        return __real_main(argc, argv);

    run(argc, argv);
    for (long count = made; (doomed += doomed < 8 ? 1 : strtol(every, NULL, 10)) <= count;)
        run(argc, argv);
    doomed = 0;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage) */
