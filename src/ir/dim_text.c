/* Dimensions as people read them. */
#include <inttypes.h>

#include "ir/dim.h"

/* Shared operands can make the full text exponentially long. */
enum { MAX_PRINTED_DEPTH = 5 };

static void print(kr_text *text, const kr_dims *dims, kr_dim dim, int depth);

static void print_grouped(kr_text *text, const kr_dims *dims, kr_dim dim, int depth)
{
    kr_expr_kind kind = kr_is_static(dim) ? KR_EXPR_SYMBOL : kr_dim_expr(dims, dim)->kind;
    bool group = kind == KR_EXPR_SUM || kind == KR_EXPR_PRODUCT || kind == KR_EXPR_FLOOR_DIV;
    kr_text_append(text, "%s", group ? "(" : "");
    print(text, dims, dim, depth);
    kr_text_append(text, "%s", group ? ")" : "");
}

static void print_sum(kr_text *text, const kr_dims *dims, const kr_expr *sum, int depth)
{
    for (int i = 0; i < sum->count; i++) {
        int64_t coefficient = sum->coefficients[i];
        bool unit = coefficient == 1 || coefficient == -1;
        kr_text_append(text, "%s", coefficient == -1 ? "-" : i && coefficient > 0 ? "+" : "");
        if (!unit)
            kr_text_append(text, "%" PRId64 "*", coefficient);
        if (coefficient != 1 && kr_dim_expr(dims, sum->operands[i])->kind == KR_EXPR_FLOOR_DIV)
            print_grouped(text, dims, sum->operands[i], depth);
        else
            print(text, dims, sum->operands[i], depth);
    }
    if (sum->constant)
        kr_text_append(text, "%+" PRId64, sum->constant);
}

static void print(kr_text *text, const kr_dims *dims, kr_dim dim, int depth)
{
    static const char *const functions[] = {
        [KR_EXPR_MIN] = "min", [KR_EXPR_MAX] = "max", [KR_EXPR_BROADCAST] = "broadcast"};
    if (kr_is_static(dim)) {
        kr_text_append(text, "%" PRId64, dim);
        return;
    }
    const kr_expr *expr = kr_dim_expr(dims, dim);
    if (expr->kind == KR_EXPR_SYMBOL) {
        kr_text_append(text, "%s", kr_printable(text->arena, expr->name));
    } else if (depth++ == MAX_PRINTED_DEPTH) {
        kr_text_append(text, "...");
    } else if (expr->kind == KR_EXPR_SUM) {
        print_sum(text, dims, expr, depth);
    } else if (expr->kind == KR_EXPR_PRODUCT || expr->kind == KR_EXPR_FLOOR_DIV) {
        for (int i = 0; i < expr->count; i++) {
            kr_text_append(text, "%s", i == 0 ? "" : expr->kind == KR_EXPR_PRODUCT ? "*" : "/");
            print_grouped(text, dims, expr->operands[i], depth);
        }
    } else {
        kr_text_append(text, "%s(", functions[expr->kind]);
        print(text, dims, expr->operands[0], depth);
        kr_text_append(text, ",");
        print(text, dims, expr->operands[1], depth);
        kr_text_append(text, ")");
    }
}

const char *kr_dim_text(const kr_dims *dims, kr_dim dim)
{
    kr_text text = {&dims->ctx->arena};
    print(&text, dims, dim, 0);
    return kr_text_string(&text);
}

const char *kr_dim_list_text(const kr_dims *dims, const kr_dim *list, int64_t count)
{
    kr_text text = {&dims->ctx->arena};
    for (int64_t i = 0; i < count; i++) {
        kr_text_append(&text, "%s", i ? "," : "");
        print(&text, dims, list[i], 0);
    }
    return kr_format(text.arena, "[%s]", kr_text_string(&text));
}

int64_t kr_require_static(const kr_dims *dims, kr_dim dim, const char *what)
{
    if (kr_is_static(dim))
        return dim;
    const kr_expr *expr = kr_dim_expr(dims, dim);
    kr_text flags = {&dims->ctx->arena};
    for (int i = 0; i < expr->symbol_count; i++) {
        if (!kr_dim_expr(dims, expr->symbols[i])->declared)
            kr_fail(dims->ctx, KR_UNSUPPORTED,
                    "%s must be known at conversion, but it depends on run-time values\n"
                    "export the model with this size as a constant",
                    what);
        kr_text_append(&flags, " --dim %s=SIZE", kr_dim_text(dims, expr->symbols[i]));
    }
    kr_fail(dims->ctx, KR_UNSUPPORTED,
            "%s must be known at conversion, but it is %s\nfix it with%s", what,
            kr_dim_text(dims, dim), kr_text_string(&flags));
}
