/* The file's metadata: text for any target, and what only a .tflite can hold. */
#include <string.h>

#include "formats/litert_fields.h"
#include "import/litert/model.h"

/* NULL unless the bytes are UTF-8 without a zero. */
static const char *text_of(kr_arena *arena, const kr_constant *bytes)
{
    size_t size = (size_t)kr_constant_size(bytes);
    if (memchr(bytes->bytes, 0, size))
        return NULL;
    const char *text = kr_string_from(arena, bytes->bytes, size);
    return strcmp(kr_valid_utf8(arena, text), text) == 0 ? text : NULL;
}

void kr_lite_read_metadata(kr_lite_model *model)
{
    kr_context *ctx = model->flow.ctx;
    kr_arena *arena = &ctx->arena;
    kr_flat_vector entries = kr_flat_tables(model->root, MODEL_METADATA);
    kr_names dropped = {0};
    kr_table seen = {0};
    for (int i = 0; i < entries.count; i++) {
        kr_flat_table entry = kr_flat_table_at(entries, i);
        const char *key = kr_flat_string(entry, NAMED_NAME);
        const kr_constant *bytes =
            kr_lite_buffer(model, kr_flat_int(entry, NAMED_INDEX, KR_U32, 0));
        if (!kr_constant_size(bytes) || kr_map_get(&seen, key))
            continue;
        kr_map_set(arena, &seen, key, model);
        const char *text = text_of(arena, bytes);
        if (strcmp(key, KR_TFL_DESCRIPTION_KEY) == 0)
            model->interface.attachments.description = bytes;
        else if (strcmp(key, KR_TFL_PRECISION_KEY) == 0)
            model->interface.precision = text;
        else if (kr_tfl_is_reserved_key(key)) /* it is about the old graph */
            continue;
        else if (text)
            KR_PUSH(arena, model->flow.base.metadata, (kr_property){key, text});
        else
            KR_PUSH(arena, dropped, key);
    }
    if (dropped.count)
        kr_notify(ctx, "metadata that is not text is dropped: %s", kr_names_text(arena, dropped));
    model->interface.attachments.files = kr_find_appended_zip(model->file.mapping);
}
