/* NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's switch for O_TMPFILE */
#define _GNU_SOURCE
#include "base/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/spool.h"
#include "base/text.h"

struct kr_output {
    kr_context *ctx;
    const char *path;        /* as the user gave it */
    const char *destination; /* with links followed */
    int descriptor;
    kr_spool *spool;

    /* Each is empty while there is no such file. */
    char temporary[PATH_MAX];
    char retired[PATH_MAX + sizeof ".old"]; /* the old one, during a commit of several */
};

static void discard(void *resource)
{
    kr_output *output = resource;
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (*output->temporary)
        unlink(output->temporary);
}

/* Creates a hidden file beside the destination, or gives such a name to the one that is open. */
static void claim_name(kr_output *output)
{
    kr_arena *arena = &output->ctx->arena;
    const char *folder = kr_folder_of(output->ctx, output->destination);
    const char *open_file = kr_format(arena, "/proc/self/fd/%d", output->descriptor);
    for (int attempt = 0;; attempt++) {
        const char *name = kr_format(arena, "%s.%.100s.kerf-%ld-%d", folder,
                                     kr_file_name(output->destination), (long)getpid(), attempt);
        int result;
        if (output->descriptor >= 0)
            result = linkat(AT_FDCWD, open_file, AT_FDCWD, name, AT_SYMLINK_FOLLOW);
        else
            result = output->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (result >= 0) {
            snprintf(output->temporary, sizeof output->temporary, "%s", name);
            return;
        }
        if (errno != EEXIST)
            kr_fail_on_file(output->ctx, "write", output->path, errno);
    }
}

kr_output *kr_output_open(kr_context *ctx, const char *path)
{
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces)
        kr_require_regular(ctx, "write", path, old.st_mode);
    const char *resolved = replaces ? kr_real_path(&ctx->arena, path) : NULL;
    kr_output *output = kr_heap_resource(ctx, sizeof *output, discard);
    *output = (kr_output){ctx, path, resolved ? resolved : path, .descriptor = -1};

    /* A file without a name leaves no litter when the process is killed. NFS has none. */
    const char *folder = kr_folder_of(ctx, output->destination);
    if (kr_entry_at("/proc/self/fd").is_folder)
        output->descriptor = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    if (output->descriptor < 0)
        claim_name(output);
    if (replaces)
        fchmod(output->descriptor, old.st_mode & 0777);
    output->spool = kr_spool_new(ctx, output->descriptor);
    return output;
}

void kr_output_reserve(kr_output *output, int64_t size)
{
    kr_require_allowance(output->ctx, size, kr_printable(&output->ctx->arena, output->path));
    int code = posix_fallocate(output->descriptor, 0, size);
    if (code == ENOSPC || code == EFBIG || code == EDQUOT)
        kr_fail_on_file(output->ctx, "write", output->path, code);
}

void kr_output_write(kr_output *output, int64_t position, const void *bytes, size_t size)
{
    kr_poll_cancellation(output->ctx);
    int code = kr_spool_write(output->spool, position, bytes, size);
    if (code)
        kr_fail_on_file(output->ctx, "write", output->path, code);
}

static void flush(kr_output *output)
{
    int code = output->spool ? kr_spool_finish(output->spool) : 0;
    output->spool = NULL;
    if (code)
        kr_fail_on_file(output->ctx, "write", output->path, code);
}

void kr_output_finish(kr_output *output)
{
    if (output->descriptor < 0)
        return;
    flush(output);
    if (!*output->temporary)
        claim_name(output);
    int descriptor = output->descriptor;
    output->descriptor = -1;
    if (close(descriptor) != 0)
        kr_fail_on_file(output->ctx, "write", output->path, errno);
}

/* A hidden file, which exists only while it is wanted. */
typedef struct lock {
    int descriptor;
    bool is_held;
    char path[];
} lock;

static void release_lock(void *resource)
{
    const lock *l = resource;
    if (l->is_held)
        unlink(l->path);
    if (l->descriptor >= 0)
        close(l->descriptor);
}

/* A file system that has no locks lets everyone through. */
static bool try_lock(kr_context *ctx, lock *l, const char *guarded)
{
    int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    l->descriptor = open(l->path, flags | O_RDWR | O_CREAT, 0666);
    if (l->descriptor < 0 && errno == EACCES) /* it is another user's */
        l->descriptor = open(l->path, flags | O_RDONLY);
    if (l->descriptor < 0)
        kr_fail_on_file(ctx, "write", guarded, errno);
    bool is_locked = flock(l->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;

    /* Its last holder may have removed it since it was opened. */
    struct stat opened, named;
    l->is_held = is_locked && fstat(l->descriptor, &opened) == 0 && stat(l->path, &named) == 0 &&
                 opened.st_ino == named.st_ino;
    if (!l->is_held) {
        close(l->descriptor);
        l->descriptor = -1;
    }
    return l->is_held;
}

/* The system lets go of it when the process dies. */
static lock *take_lock(kr_context *ctx, const char *guarded, const char *purpose)
{
    const char *path = kr_format(&ctx->arena, "%s.%.100s.kerf-%s", kr_folder_of(ctx, guarded),
                                 kr_file_name(guarded), purpose);
    size_t size = strlen(path) + 1;
    lock *l = kr_heap_resource(ctx, sizeof *l + size, release_lock);
    memcpy(l->path, path, size);
    while (!try_lock(ctx, l, guarded)) {
        kr_poll_cancellation(ctx);
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return l;
}

void kr_hold_path(kr_context *ctx, const char *path)
{
    take_lock(ctx, path, "held");
}

static bool retire_old(kr_output *output)
{
    snprintf(output->retired, sizeof output->retired, "%s.old", output->temporary);
    if (rename(output->destination, output->retired) == 0)
        return true;
    *output->retired = '\0';
    return errno == ENOENT;
}

static bool install_new(kr_output *output)
{
    if (rename(output->temporary, output->destination) != 0)
        return false;
    *output->temporary = '\0';
    return true;
}

/* The last comes back only if all the others have. */
static void restore_old(kr_output *const *outputs, int count)
{
    for (int i = 0; i < count; i++) {
        if (*outputs[i]->retired && rename(outputs[i]->retired, outputs[i]->destination) != 0)
            return;
        if (!*outputs[i]->retired && !*outputs[i]->temporary)
            unlink(outputs[i]->destination);
    }
}

void kr_output_commit_all(kr_output *const *outputs, int count)
{
    if (count == 0)
        return;
    for (int i = 0; i < count; i++)
        flush(outputs[i]);
    for (int i = 0; i < count; i++)
        kr_output_finish(outputs[i]);
    kr_context *ctx = outputs[0]->ctx;
    lock *turn = count > 1 ? take_lock(ctx, outputs[count - 1]->destination, "lock") : NULL;
    kr_end_cancellation(ctx);

    /* Renames are one at a time, so the file that readers start from goes first and comes last. */
    const kr_output *failed = NULL;
    for (int i = count - 1; count > 1 && i >= 0 && !failed; i--)
        failed = retire_old(outputs[i]) ? NULL : outputs[i];
    for (int i = 0; i < count && !failed; i++)
        failed = install_new(outputs[i]) ? NULL : outputs[i];
    if (failed) {
        int code = errno;
        restore_old(outputs, count);
        kr_fail_on_file(ctx, "write", failed->path, code);
    }
    for (int i = 0; i < count; i++)
        if (*outputs[i]->retired)
            unlink(outputs[i]->retired);
    kr_heap_free(ctx, turn);
}

void kr_output_commit(kr_output *output)
{
    kr_output_commit_all(&output, 1);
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
    if (!kr_entry_at(path).is_folder)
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
        kr_require_regular(ctx, "write", path, old.st_mode);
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
