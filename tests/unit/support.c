#include "support.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "eval/eval.h"
#include "ir/print.h"

void start_module(fixture *f)
{
    f->dims = KR_COPY(f->arena, kr_dims, &(kr_dims){f->ctx}, 1);
    f->module = kr_module_new(f->dims, kr_evaluate_node);
    f->b = KR_NEW(f->arena, kr_builder, 1);
    *f->b = kr_builder_for(f->module);
}

typedef struct test_run {
    fixture f;
    const unit_test *test;
} test_run;

static void run_body(void *argument)
{
    test_run *run = argument;
    start_module(&run->f);
    run->test->body(&run->f);
}

static int visit_temporary_files(const fixture *f, bool removes)
{
    DIR *folder = f->folder ? opendir(f->folder) : NULL;
    if (!folder)
        return 0;
    int count = 0;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        count++;
        if (removes)
            remove(kr_format(f->arena, "%s/%s", f->folder, entry->d_name));
    }
    closedir(folder);
    return count;
}

void run_unit_test(void **state)
{
    kr_context ctx;
    kr_context_init(&ctx);
    test_run run = {{&ctx, &ctx.arena, .random = 1}, *state};
    bool passed = kr_try(&ctx, run_body, &run);
    kr_error error = ctx.error;
    visit_temporary_files(&run.f, true);
    if (run.f.folder)
        rmdir(run.f.folder);
    kr_context_destroy(&ctx);
    if (!passed)
        fail_msg("%s", error.cause);
}

void assert_error(const fixture *f, kr_status status, const char *words)
{
    if (f->ctx->error.status != status || !strstr(f->ctx->error.cause, words))
        fail_msg("expected status %d and \"%s\", not %d and \"%s\"", status, words,
                 f->ctx->error.status, f->ctx->error.cause);
}

const char *temporary_path(fixture *f, const char *name)
{
    if (!f->folder) {
        const char *parent = getenv("TMPDIR");
        f->folder =
            mkdtemp((char *)kr_format(f->arena, "%s/kerf-XXXXXX", parent ? parent : "/tmp"));
        assert_non_null(f->folder);
    }
    return kr_format(f->arena, "%s/%s", f->folder, name);
}

int count_temporary_files(const fixture *f)
{
    return visit_temporary_files(f, false);
}

const char *write_temporary(fixture *f, const char *name, const void *bytes, size_t size)
{
    const char *path = temporary_path(f, name);
    kr_output *output = kr_output_open(f->ctx, path);
    kr_output_write(output, 0, bytes, size);
    kr_output_commit(output);
    return path;
}

int64_t random_between(fixture *f, int64_t low, int64_t high)
{
    f->random = f->random * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)((f->random >> 24) % (uint64_t)(high - low + 1));
}

kr_shape random_shape(fixture *f, int rank, int64_t least, int64_t most)
{
    kr_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = random_between(f, least, most);
    return shape;
}

kr_perm random_perm(fixture *f, int rank)
{
    kr_perm perm = {rank};
    for (int i = 0; i < rank; i++) {
        int64_t other = random_between(f, 0, i);
        perm.axes[i] = perm.axes[other];
        perm.axes[other] = i;
    }
    return perm;
}

const kr_constant *constant_from(fixture *f, kr_dtype dtype, kr_shape shape, const double *reals)
{
    int64_t count = kr_static_count(shape);
    char *bytes = KR_NEW(f->arena, char, count *kr_dtype_size(dtype) + 1) + 1;
    kr_store_reals(bytes, dtype, reals, count);
    return kr_constant_view(f->arena, dtype, shape, bytes, NULL);
}

const kr_constant *random_constant(fixture *f, kr_dtype dtype, kr_shape shape)
{
    int64_t count = kr_static_count(shape);
    double *reals = KR_NEW(f->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        reals[i] = (double)random_between(f, -4, 4);
    return constant_from(f, dtype, shape, reals);
}

kr_shape index_at(kr_shape shape, int64_t position)
{
    kr_shape index = shape;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        index.dims[axis] = position % shape.dims[axis];
        position /= shape.dims[axis];
    }
    return index;
}

int64_t position_of(kr_shape shape, kr_shape index)
{
    int64_t position = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        position = position * shape.dims[axis] + (shape.dims[axis] == 1 ? 0 : index.dims[axis]);
    return position;
}

void assert_near(fixture *f, const kr_constant *c, kr_shape shape, const double *expected,
                 double tolerance)
{
    assert_string_equal(kr_shape_text(f->dims, c->shape), kr_shape_text(f->dims, shape));
    const double *found = kr_constant_reals(f->arena, c);
    for (int64_t i = 0, count = kr_static_count(shape); i < count; i++)
        if (!(found[i] == expected[i] || fabs(found[i] - expected[i]) <= tolerance ||
              (isnan(found[i]) && isnan(expected[i]))))
            fail_msg("element %lld of %s is %.17g, not %.17g", (long long)i,
                     kr_type_text(f->dims, c->dtype, shape), found[i], expected[i]);
}

void assert_elements(fixture *f, const kr_constant *c, kr_shape shape, const double *expected)
{
    assert_near(f, c, shape, expected, 0);
}

kr_value *value_from(fixture *f, kr_dtype dtype, kr_shape shape, const double *reals)
{
    return kr_constant_value(f->b, constant_from(f, dtype, shape, reals));
}

const kr_constant *folded(const kr_value *value)
{
    assert_string_equal(kr_ops[value->node->op].name, "constant");
    return kr_constant_of(value);
}

void assert_module_text(fixture *f, const char *expected)
{
    kr_text text = {f->arena};
    kr_print_module(&text, f->module);
    assert_string_equal(kr_text_string(&text), expected);
}
