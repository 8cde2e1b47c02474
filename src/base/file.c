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
#include <unistd.h>

#include "base/spool.h"
#include "base/text.h"

struct kr_output {
    kr_context *ctx;
    const char *path;        /* as the user gave it */
    const char *destination; /* with links followed */
    const char *temporary;   /* NULL unless it is ours to remove */
    int descriptor;
    kr_spool *spool;
};

void kr_fail_on_file(kr_context *ctx, const char *action, const char *path, int code)
{
    char reason[128] = "unknown error";
    strerror_r(code, reason, sizeof reason);
    kr_fail(ctx, KR_FILE_ERROR, "cannot %s %s: %s", action, kr_printable(&ctx->arena, path),
            reason);
}

const char *kr_file_name(const char *path)
{
    const char *name = path;
    for (const char *c = path; *c; c++)
        if (c[0] == '/' && c[1] && c[1] != '/')
            name = c + 1;
    return name;
}

static void require_regular(kr_context *ctx, const char *action, const char *path, mode_t mode)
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

const kr_mapping *kr_map_file(kr_context *ctx, const char *path)
{
    kr_mapping *file = kr_heap_resource(ctx, sizeof *file, unmap);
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
    require_regular(ctx, "read", path, status.st_mode);
    *file = (kr_mapping){bytes, (size_t)status.st_size, status.st_dev, status.st_ino};
    file->modified =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    return file;
}

void kr_unmap_file(kr_context *ctx, const kr_mapping *file)
{
    kr_heap_free(ctx, (void *)file);
}

void kr_mapping_release(const kr_mapping *file, const void *first, size_t size)
{
    /* The system may have mapped all of the huge page that holds either end. */
    const size_t grain = 2 << 20;
    size_t offset = (size_t)((const unsigned char *)first - file->bytes);
    size_t start = offset / grain * grain, end = (offset + size + grain - 1) / grain * grain;
    if (size && !file->is_memory)
        madvise((void *)(file->bytes + start), (end < file->size ? end : file->size) - start,
                MADV_DONTNEED);
}

bool kr_mapping_is_at(const kr_mapping *file, const char *path)
{
    struct stat status;
    return !file->is_memory && stat(path, &status) == 0 && status.st_dev == file->device &&
           status.st_ino == file->inode;
}

static bool have_one_inode(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

const char *kr_folder_of(kr_context *ctx, const char *path)
{
    size_t length = (size_t)(kr_file_name(path) - path);
    return length ? kr_string_from(&ctx->arena, path, length) : ".";
}

bool kr_is_same_file(kr_context *ctx, const char *first, const char *second)
{
    return have_one_inode(first, second) ||
           (strcmp(kr_file_name(first), kr_file_name(second)) == 0 &&
            have_one_inode(kr_folder_of(ctx, first), kr_folder_of(ctx, second)));
}

static void discard(void *resource)
{
    kr_output *output = resource;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->temporary)
        unlink(output->temporary);
}

kr_output *kr_output_open(kr_context *ctx, const char *path)
{
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces)
        require_regular(ctx, "write", path, old.st_mode);
    char *resolved = KR_NEW(&ctx->arena, char, PATH_MAX);
    const char *destination = replaces && realpath(path, resolved) ? resolved : path;
    const char *slash = strrchr(destination, '/');
    int folder_length = slash ? (int)(slash - destination) + 1 : 0;

    for (int attempt = 0;; attempt++) {
        const char *temporary = kr_format(&ctx->arena, "%.*s.kerf-%ld-%d.tmp", folder_length,
                                          destination, (long)getpid(), attempt);
        /* Allocated after its name, so that it is released while the name is still there. */
        kr_output *output = kr_heap_resource(ctx, sizeof *output, discard);
        *output = (kr_output){ctx, path, destination, NULL,
                              open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
        if (output->descriptor >= 0) {
            output->temporary = temporary;
            if (replaces)
                fchmod(output->descriptor, old.st_mode & 0777);
            output->spool = kr_spool_new(ctx, output->descriptor);
            return output;
        }
        if (errno != EEXIST)
            kr_fail_on_file(ctx, "write", path, errno);
    }
}

void kr_output_reserve(kr_output *output, int64_t size)
{
    int code = posix_fallocate(output->descriptor, 0, size);
    if (code == ENOSPC || code == EFBIG || code == EDQUOT)
        kr_fail_on_file(output->ctx, "write", output->path, code);
}

void kr_output_write(kr_output *output, int64_t position, const void *bytes, size_t size)
{
    int code = kr_spool_write(output->spool, position, bytes, size);
    if (code)
        kr_fail_on_file(output->ctx, "write", output->path, code);
}

void kr_output_finish(kr_output *output)
{
    int code = kr_spool_finish(output->spool);
    if (code)
        kr_fail_on_file(output->ctx, "write", output->path, code);
    int descriptor = output->descriptor;
    output->descriptor = -1;
    if (close(descriptor) != 0)
        kr_fail_on_file(output->ctx, "write", output->path, errno);
}

void kr_output_commit(kr_output *output)
{
    if (output->descriptor >= 0)
        kr_output_finish(output);
    if (rename(output->temporary, output->destination) != 0)
        kr_fail_on_file(output->ctx, "write", output->path, errno);
    output->temporary = NULL;
}

/* The temporary files in it are younger resources, and so have gone by now. */
static void remove_if_empty(void *folder)
{
    rmdir(folder);
}

void kr_make_folder(kr_context *ctx, const char *path)
{
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        const char *prefix = kr_string_from(&ctx->arena, path, end);
        char *created = kr_heap_resource(ctx, end + 1, remove_if_empty);
        if (mkdir(prefix, 0777) == 0)
            memcpy(created, prefix, end + 1);
        else if (errno != EEXIST)
            kr_fail_on_file(ctx, "create", prefix, errno);
    }
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        kr_fail_on_file(ctx, "create", path, length ? EEXIST : ENOENT);
}

static void remove_with_files(void *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    int descriptor = dirfd(listing);
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (descriptor >= 0)
            unlinkat(descriptor, entry->d_name, 0);
    closedir(listing);
    rmdir(folder);
}

const char *kr_make_scratch_folder(kr_context *ctx, const char *parent)
{
    if (!parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    const char *pattern = kr_format(&ctx->arena, "%s/.kerf-XXXXXX", parent);
    size_t size = strlen(pattern) + 1;
    char *name = kr_string_from(&ctx->arena, pattern, size - 1);
    char *created = kr_heap_resource(ctx, size, remove_with_files);
    if (!mkdtemp(name))
        kr_fail_on_file(ctx, "write in", parent, errno);
    memcpy(created, name, size);
    return kr_format(&ctx->arena, "%s/", name);
}

void kr_require_replaceable(kr_context *ctx, const char *path)
{
    struct stat old;
    if (stat(path, &old) == 0)
        require_regular(ctx, "write", path, old.st_mode);
}

void kr_move_file(kr_context *ctx, const char *from, const char *to)
{
    if (rename(from, to) != 0)
        kr_fail_on_file(ctx, "write", to, errno);
}

void kr_remove_file(kr_context *ctx, const char *path)
{
    if (unlink(path) != 0 && errno != ENOENT)
        kr_fail_on_file(ctx, "remove", path, errno);
}
