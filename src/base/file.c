#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void kr_fail_on_file(kr_context *ctx, const char *action, const char *path, int code)
{
    char reason[128] = "unknown error";
    strerror_r(code, reason, sizeof reason);
    kr_fail(ctx, code == ENOMEM ? KR_OUT_OF_MEMORY : KR_FILE_ERROR, "cannot %s %s: %s", action,
            kr_printable(&ctx->arena, path), reason);
}

const char *kr_file_name(const char *path)
{
    const char *name = path;
    for (const char *c = path; *c; c++)
        if (c[0] == '/' && c[1] && c[1] != '/')
            name = c + 1;
    return name;
}

void kr_require_regular(kr_context *ctx, const char *action, const char *path, unsigned mode)
{
    if (!S_ISREG(mode))
        kr_fail(ctx, KR_FILE_ERROR, "cannot %s %s: it is %s", action,
                kr_printable(&ctx->arena, path), S_ISDIR(mode) ? "a folder" : "not a regular file");
}

static void unmap(void *resource)
{
    kr_mapping *file = resource;
    if (file->size)
        munmap((void *)file->bytes, file->size);
}

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* A file that was written within this tick of its system's clock may be written again unseen. */
static uint64_t stamp_of(const struct stat *status)
{
    enum { FINE_TICK = 20000000, COARSE_TICK = 2000000000 };
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    uint64_t changed = nanoseconds(status->st_ctim);
    return nanoseconds(now) > changed + (status->st_ctim.tv_nsec ? FINE_TICK : COARSE_TICK)
               ? changed
               : 0;
}

const kr_mapping *kr_map_file(kr_context *ctx, const char *path)
{
    size_t path_size = strlen(path) + 1;
    kr_mapping *file = kr_heap_resource(ctx, sizeof *file + path_size, unmap);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang us */
    if (descriptor < 0)
        kr_fail_on_file(ctx, "read", path, errno);

    struct stat status;
    const void *bytes = "";
    if (fstat(descriptor, &status) != 0)
        bytes = MAP_FAILED;
    else if (S_ISREG(status.st_mode) && status.st_size > 0)
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    int code = errno;
    close(descriptor);
    if (bytes == MAP_FAILED)
        kr_fail_on_file(ctx, "read", path, code);
    kr_require_regular(ctx, "read", path, status.st_mode);
    *file = (kr_mapping){bytes, (size_t)status.st_size, {status.st_dev, status.st_ino}};
    ctx->input_size += status.st_size;
    file->modified = nanoseconds(status.st_mtim);
    file->stamp = stamp_of(&status);
    file->path = memcpy(file + 1, path, path_size);
    return file;
}

bool kr_mapping_is_current(const kr_mapping *file)
{
    struct stat status;
    return file->is_memory ||
           (file->stamp && stat(file->path, &status) == 0 && stamp_of(&status) == file->stamp &&
            kr_is_same(file->identity, (kr_identity){status.st_dev, status.st_ino}));
}

void kr_unmap_file(kr_context *ctx, const kr_mapping *file)
{
    ctx->input_size -= (int64_t)file->size;
    kr_heap_free(ctx, (void *)file);
}

void kr_mapping_release(const kr_mapping *file, const void *first, size_t size)
{
    /* The system may have mapped all of the huge page that holds either end. */
    const size_t grain = KR_HUGE_PAGE_SIZE;
    size_t offset = (size_t)((const unsigned char *)first - file->bytes);
    size_t start = offset / grain * grain, end = (offset + size + grain - 1) / grain * grain;
    if (size && !file->is_memory)
        madvise((void *)(file->bytes + start), (end < file->size ? end : file->size) - start,
                MADV_DONTNEED);
}

kr_entry kr_entry_at(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (kr_entry){.error = errno};
    return (kr_entry){{status.st_dev, status.st_ino}, S_ISDIR(status.st_mode)};
}

bool kr_is_at(kr_identity identity, const char *path)
{
    kr_entry entry = kr_entry_at(path);
    return !entry.error && kr_is_same(entry.identity, identity);
}

bool kr_mapping_is_at(const kr_mapping *file, const char *path)
{
    return !file->is_memory && kr_is_at(file->identity, path);
}

const char *kr_folder_of(kr_context *ctx, const char *path)
{
    size_t length = (size_t)(kr_file_name(path) - path);
    return length ? kr_string_from(&ctx->arena, path, length) : "./";
}

static bool have_one_inode(const char *first, const char *second)
{
    kr_entry entry = kr_entry_at(first);
    return !entry.error && kr_is_at(entry.identity, second);
}

bool kr_is_same_file(kr_context *ctx, const char *first, const char *second)
{
    return have_one_inode(first, second) ||
           (strcmp(kr_file_name(first), kr_file_name(second)) == 0 &&
            have_one_inode(kr_folder_of(ctx, first), kr_folder_of(ctx, second)));
}

const char *kr_real_path(kr_arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? kr_format(arena, "%s", resolved) : NULL;
}

static void close_folder(void *resource)
{
    DIR **folder = (DIR **)resource;
    if (*folder)
        closedir(*folder);
}

kr_names kr_list_folder(kr_context *ctx, const char *path)
{
    DIR **folder = (DIR **)kr_heap_resource(ctx, sizeof(DIR *), close_folder);
    *folder = opendir(path);
    if (!*folder)
        kr_fail_on_file(ctx, "read", path, errno);
    kr_names names = {0};
    for (const struct dirent *entry; (entry = readdir(*folder));)
        KR_PUSH(&ctx->arena, names, kr_format(&ctx->arena, "%s", entry->d_name));
    kr_heap_free(ctx, (void *)folder);
    return names;
}
