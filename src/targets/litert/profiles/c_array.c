/* A model as C source, for firmware that has no file system. */
#include <string.h>
#include <strings.h>

#include "ir/print.h"
#include "targets/litert/profiles/micro.h"

enum { BYTES_PER_LINE = 16, PIECE = 1 << 14 };

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool kr_names_c_array(const char *path)
{
    return has_extension(path, ".h") || has_extension(path, ".c") || has_extension(path, ".cc") ||
           has_extension(path, ".cpp");
}

static bool is_alphanumeric(char c)
{
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* The words of the file's name, joined by single underscores. Every identifier adds a suffix to
 * this, so none can be a keyword. */
static const char *prefix_for(kr_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    kr_text prefix = {arena};
    for (const char *c = name, *end = strrchr(name, '.'); c < end; c++) {
        if (!is_alphanumeric(*c))
            continue;
        if (!prefix.length && *c <= '9')
            kr_text_append(&prefix, "model_");
        else if (prefix.length && !is_alphanumeric(c[-1]))
            kr_text_append(&prefix, "_");
        kr_text_append(&prefix, "%c", *c);
    }
    return prefix.length ? prefix.chars : "model";
}

static const char *in_capitals(kr_arena *arena, const char *word)
{
    char *capitals = kr_string_from(arena, word, strlen(word));
    for (char *c = capitals; *c; c++)
        if (*c >= 'a' && *c <= 'z')
            *c -= 'a' - 'A';
    return capitals;
}

/* Nothing is left that could end a comment, open one, join lines or form a trigraph. */
static void print_name(kr_text *text, const char *name)
{
    for (const char *c = name; *c; c++)
        if (is_alphanumeric(*c) || strchr(" _-+.,:;/()[]<>#@=", *c))
            kr_text_append(text, "%c", *c);
        else
            kr_text_append(text, "\\x%02x", (unsigned char)*c);
}

static void print_ports(kr_text *text, const kr_out_model *model, const char *side,
                        kr_out_tensors ports)
{
    for (int i = 0; i < ports.count; i++) {
        const kr_out_tensor *tensor = ports.items[i];
        const kr_tfl_quantization *q = kr_tfl_quantization_of(tensor);
        kr_text_append(text, " * %s(%d): \"", side, i);
        print_name(text, tensor->name);
        kr_text_append(text, "\", %s",
                       kr_type_text(model->module->dims, tensor->dtype, tensor->shape));
        if (q)
            kr_text_append(text, ", scale %.9g, zero point %lld", q->scales[0],
                           (long long)q->zeros[0]);
        kr_text_append(text, "\n");
    }
}

static void print_op_list(kr_text *text, const kr_out_model *model, const char *capitals)
{
    bool is_used[KR_TFL_BUILTIN_COUNT] = {0};
    for (int s = 0; s < model->graphs.count; s++)
        for (int i = 0; i < model->graphs.items[s]->ops.count; i++)
            is_used[model->graphs.items[s]->ops.items[i]->code] = true;
    kr_text calls = {text->arena};
    int count = 0;
    for (int i = 0; i < KR_TFL_BUILTIN_COUNT; i++) {
        if (is_used[i])
            kr_text_append(&calls, "        (resolver).Add%s(); \\\n", kr_micro_kernels[i].method);
        count += is_used[i];
    }
    kr_text_append(text,
                   "#define %s_OP_COUNT %d\n#define %s_ADD_OPS(resolver) \\\n"
                   "    do { \\\n%s    } while (0)\n\n",
                   capitals, count, capitals, kr_text_string(&calls));
}

static void print_preface(kr_text *text, const kr_out_model *model, const char *prefix)
{
    const char *capitals = in_capitals(text->arena, prefix);
    kr_text_append(text,
                   "/* A model for TensorFlow Lite Micro, converted by kerf.\n *\n"
                   " *     static tflite::MicroMutableOpResolver<%s_OP_COUNT> resolver;\n"
                   " *     %s_ADD_OPS(resolver);\n"
                   " *     const tflite::Model *model = tflite::GetModel(%s_tflite);\n *\n",
                   capitals, capitals, prefix);
    print_ports(text, model, "input", model->main->inputs);
    print_ports(text, model, "output", model->main->outputs);
    kr_text_append(text, " */\n#ifndef %s_TFLITE_INCLUDED\n#define %s_TFLITE_INCLUDED\n\n",
                   capitals, capitals);
    print_op_list(text, model, capitals);
}

/* A header keeps the array to the file that includes it; a source file exports it to C and C++. */
static void print_definitions(kr_text *text, const char *prefix, int64_t size, bool is_header)
{
    const char *storage = is_header ? "static " : "";
    if (!is_header)
        kr_text_append(text,
                       "#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
                       "extern const unsigned int %s_tflite_len;\n"
                       "extern const unsigned char %s_tflite[];\n"
                       "#ifdef __cplusplus\n}\n#endif\n\n",
                       prefix, prefix);
    kr_text_append(text,
                   "%sconst unsigned int %s_tflite_len = %lld;\n\n"
                   "#if defined(__GNUC__)\n__attribute__((aligned(16)))\n"
                   "#elif defined(__cplusplus)\nalignas(16)\n#else\n_Alignas(16)\n#endif\n"
                   "%sconst unsigned char %s_tflite[%lld] = {\n",
                   storage, prefix, (long long)size, storage, prefix, (long long)size);
}

/* Returns the position after them. */
static int64_t write_elements(kr_output *output, int64_t position, const unsigned char *bytes,
                              int64_t size)
{
    static const char digits[] = "0123456789abcdef";
    char piece[PIECE];
    size_t length = 0;
    for (int64_t i = 0; i < size; i++) {
        bool is_last = i + 1 == size, ends_line = is_last || (i + 1) % BYTES_PER_LINE == 0;
        const char element[] = {
            '0', 'x', digits[bytes[i] >> 4], digits[bytes[i] & 0xF], ',', ends_line ? '\n' : ' '};
        memcpy(piece + length, element, sizeof element);
        length += sizeof element;
        if (is_last || length + sizeof element > sizeof piece) {
            kr_output_write(output, position, piece, length);
            position += (int64_t)length;
            length = 0;
        }
    }
    return position;
}

int64_t kr_write_c_array(kr_out_model *model, const char *path)
{
    static const char ending[] = "};\n\n#endif\n";
    kr_arena scratch = {model->module->ctx};
    unsigned char *bytes;
    int64_t size = kr_tfl_write_bytes(model, &scratch, &bytes);
    const char *prefix = prefix_for(&scratch, path);
    kr_text head = {&scratch};
    print_preface(&head, model, prefix);
    print_definitions(&head, prefix, size, has_extension(path, ".h"));

    kr_output *output = kr_output_open(scratch.ctx, path);
    kr_output_write(output, 0, head.chars, head.length);
    int64_t end = write_elements(output, (int64_t)head.length, bytes, size);
    kr_output_write(output, end, ending, strlen(ending));
    kr_output_commit(output);
    kr_arena_clear(&scratch);
    return size;
}
