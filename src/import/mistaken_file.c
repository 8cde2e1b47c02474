/* Telling the user what a file is, when it is not what they took it for. */
#include <string.h>

#include "import/pytorch.h"

typedef struct file_kind {
    size_t offset;
    const char *magic;
    const char *name, *advice;
} file_kind;

#define EXPORT_IT "export the model to ONNX or LiteRT first"
#define FETCH_IT "download the file itself, not the page about it"

static const file_kind lfs_pointer = {0, "version https://git-lfs", "a Git LFS pointer",
                                      "fetch the real file with `git lfs pull`"};

static const file_kind kinds[] = {
    {4, "ORTM", "in ONNX Runtime's own .ort format", "give kerf the .onnx file that it came from"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", KR_SAVE_ADVICE},
    {0, "\x80\x03", "a Python pickle, such as a PyTorch checkpoint", KR_SAVE_ADVICE},
    {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint", KR_SAVE_ADVICE},
    {0, "\x80\x05", "a Python pickle, such as a PyTorch checkpoint", KR_SAVE_ADVICE},
    {0, "\x89HDF", "an HDF5 file, such as a Keras checkpoint", EXPORT_IT},
    {0, "GGUF", "a GGUF file", EXPORT_IT},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it first"},
    {0, "\x93NUMPY", "a NumPy array", "give kerf the .onnx file"},
    {0, "{", "JSON text", "give kerf the binary .onnx file"},
    {8, "{\"", "a safetensors file, which holds only weights", KR_SAVE_ADVICE},
};

static void refuse_if(kr_context *ctx, const kr_mapping *file, const char *path,
                      const file_kind *kind)
{
    size_t length = strlen(kind->magic);
    if (file->size >= kind->offset + length &&
        memcmp(file->bytes + kind->offset, kind->magic, length) == 0)
        kr_fail(ctx, KR_INVALID_MODEL, "cannot read %s: it is %s\n%s",
                kr_printable(&ctx->arena, path), kind->name, kind->advice);
}

void kr_refuse_lfs_pointer(kr_context *ctx, const kr_mapping *file, const char *path)
{
    refuse_if(ctx, file, path, &lfs_pointer);
}

/* The last three make a byte order mark. */
static bool is_blank(unsigned char byte)
{
    return byte && strchr(" \t\r\n\xef\xbb\xbf", byte);
}

void kr_refuse_mistaken_file(kr_context *ctx, const kr_mapping *file, const char *path)
{
    if (!file->size)
        kr_fail(ctx, KR_INVALID_MODEL, "cannot read %s: it is empty\ndownload or export it again",
                kr_printable(&ctx->arena, path));
    kr_refuse_lfs_pointer(ctx, file, path);
    for (int i = 0; i < KR_COUNT_OF(kinds); i++)
        refuse_if(ctx, file, path, &kinds[i]);
    file_kind web_page = {0, "<", "an HTML or XML page", FETCH_IT};
    while (web_page.offset < file->size && is_blank(file->bytes[web_page.offset]))
        web_page.offset++;
    refuse_if(ctx, file, path, &web_page);
}
