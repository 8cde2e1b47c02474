/* The options that give the model another interface. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "api/options/option.h"

static const char blanks[] = " \t\r\n";
static const char freeze_example[] = "training=false, size=[224,224] or mask=mask.npy";
static const char tensor_example[] = "/backbone/Relu_output_0";

static void set_input(const kr_setting *s)
{
    KR_PUSH(&s->ctx->arena, s->options->import.inputs,
            kr_read_nonempty(s, "the name", tensor_example));
}

static void set_output(const kr_setting *s)
{
    KR_PUSH(&s->ctx->arena, s->options->import.outputs,
            kr_read_nonempty(s, "the name", tensor_example));
}

/* A value being read, as Python or NumPy prints one. */
typedef struct literal {
    const kr_setting *s;
    const char *next, *example;
    KR_LIST(double) reals;
    KR_LIST(int64_t) integers; /* the same elements, as far as they are whole */
    bool has_reals, has_numbers;
} literal;

_Noreturn static void reject_literal(const literal *l)
{
    kr_reject_setting(l->s, "the value must be a number, true, false, a list or a .npy file",
                      l->example);
}

static void read_element(literal *l)
{
    size_t length = strcspn(l->next, ",]) \t\r\n");
    const char *word = kr_string_from(&l->s->ctx->arena, l->next, length);
    l->next += length;
    int64_t integer = strcasecmp(word, "true") == 0;
    double real = (double)integer;
    if (!integer && strcasecmp(word, "false") != 0) {
        char *real_end, *integer_end;
        errno = 0;
        real = strtod(word, &real_end);
        bool overflows = errno == ERANGE && isinf(real);
        errno = 0;
        integer = strtoll(word, &integer_end, 10);
        if (!length || *real_end)
            reject_literal(l);
        if (overflows || (!*integer_end && errno == ERANGE))
            kr_reject_setting(l->s, "a number is too large", l->example);
        l->has_numbers = true;
        l->has_reals |= *integer_end != '\0';
    }
    KR_PUSH(&l->s->ctx->arena, l->reals, real);
    KR_PUSH(&l->s->ctx->arena, l->integers, integer);
}

static kr_shape read_item(literal *l, int depth);

/* Reads up to a closing bracket or the end, and returns the shape of the list. */
static kr_shape read_list(literal *l, int depth)
{
    kr_shape each = KR_SCALAR;
    int64_t count = 0;
    for (l->next += strspn(l->next, blanks); !strchr("])", *l->next); count++) {
        kr_shape shape = read_item(l, depth);
        if (count && !kr_shape_equal(shape, each))
            kr_reject_setting(l->s, "the rows of a list must have one length", l->example);
        each = shape;
        l->next += strspn(l->next, blanks);
        l->next += *l->next == ',';
        l->next += strspn(l->next, blanks);
    }
    return kr_shape_insert(l->s->ctx, each, 0, count);
}

static kr_shape read_item(literal *l, int depth)
{
    if (*l->next != '[' && *l->next != '(') {
        read_element(l);
        return KR_SCALAR;
    }
    if (depth + 1 == KR_MAX_RANK)
        kr_reject_setting(l->s, "there are too many axes", l->example);
    char closing = *l->next++ == '[' ? ']' : ')';
    kr_shape shape = read_list(l, depth + 1);
    if (*l->next++ != closing)
        reject_literal(l);
    return shape;
}

/* The outermost brackets may be left out. */
const kr_constant *kr_read_array(const kr_setting *s, const char *text, const char *example)
{
    kr_arena *arena = &s->ctx->arena;
    literal l = {s, text, example};
    kr_shape shape = read_list(&l, 0);
    if (*l.next || shape.dims[0] == 0)
        reject_literal(&l);
    if (shape.dims[0] == 1)
        shape = kr_shape_without(shape, KR_AXIS(0));
    if (l.has_reals || l.reals.count == 0)
        return kr_constant_view(arena, KR_F64, shape, l.has_reals ? (void *)l.reals.items : "",
                                NULL);
    const kr_constant *integers = kr_constant_view(arena, KR_I64, shape, l.integers.items, NULL);
    return l.has_numbers ? integers : kr_constant_cast(arena, integers, KR_BOOL);
}

static void set_freeze(const kr_setting *s)
{
    const char *extension = strrchr(s->value, '.');
    bool is_file = extension && strcasecmp(extension, ".npy") == 0;
    kr_freeze_option option = {0};
    const char *text = kr_split_setting(s, is_file ? strchr(s->value, '=') : strrchr(s->value, '='),
                                        &option.tensor, freeze_example);
    if (is_file)
        option.path = text;
    else
        option.value = kr_read_array(s, text, freeze_example);
    KR_PUSH(&s->ctx->arena, s->options->import.frozen, option);
}

static bool is_symbol(const char *word)
{
    for (const char *c = word; *c; c++)
        if (*c != '_' && !isalpha((unsigned char)*c) && (c == word || !isdigit((unsigned char)*c)))
            return false;
    return *word;
}

static void set_batch(const kr_setting *s)
{
    const char *word = s->value;
    if (strcmp(word, "?") == 0 || strcmp(word, "-1") == 0)
        word = "batch";
    kr_batch_option batch = {word, {0, KR_MAX_SIZE}};
    if (!is_symbol(word)) {
        char *end;
        int64_t size = strtoll(word, &end, 10);
        if (*end || size < 1 || size > KR_MAX_SIZE)
            kr_reject_setting(s,
                              "it must be a size from 1 to 2147483647, or a name for a dynamic one",
                              "8 or --batch N");
        batch.sizes = (kr_range){size, size};
    }
    s->options->import.batch = batch;
}

static void set_state(const kr_setting *s)
{
    static const char example[] = "h=next_h";
    kr_state_option state;
    state.output = kr_split_setting(s, strchr(s->value, '='), &state.input, example);
    if (!*state.output)
        kr_reject_setting(s, "the output's name is missing", example);
    KR_PUSH(&s->ctx->arena, s->options->import.states, state);
}

/* clang-format off */
const kr_option_row kr_cut_rows[] = {
    {"input", "NAME", KR_IMPORTING ", verify", set_input,
     .help = "start the model at this tensor; may be repeated"},
    {"output", "NAME", KR_IMPORTING ", verify", set_output,
     .help = "end it at this tensor; may be repeated"},
    {"freeze", "NAME=VALUE", KR_IMPORTING ", verify", set_freeze,
     .help = "make a tensor a constant: 0.5, true, [1,2,3] or FILE.npy"},
    {"batch", "N", KR_IMPORTING ", verify", set_batch, .trims = true,
     .help = "set axis 0 of the inputs to a size, or to a dynamic one by name"},
    {"state", "IN=OUT", KR_COMPILING ", verify", set_state,
     .help = "let the runtime feed this output back to this input, starting\n"
             "from zeros; may be repeated"},
    {0},
};
/* clang-format on */
