/* The facts as one JSON object. Values join the tree as they are made, so failing leaks none. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "ir/composite.h"
#include "report/outcomes.h"

typedef struct document {
    kr_context *ctx;
    const kr_facts *facts;
    json_t *root; /* or the object of the entry that the facts are about */
    char *dump;
} document;

static void release(void *resource)
{
    document *d = resource;
    json_decref(d->root);
    free(d->dump);
}

static void require_memory(const document *d, bool had_enough)
{
    if (!had_enough)
        kr_fail(d->ctx, KR_OUT_OF_MEMORY, "there is no memory for the report");
}

/* Adds to an object, or without a key to an array. */
static json_t *put(const document *d, json_t *parent, const char *key, json_t *value)
{
    require_memory(d, 0 == (key ? json_object_set_new(parent, key, value)
                                : json_array_append_new(parent, value)));
    return value;
}

static void put_text(const document *d, json_t *parent, const char *key, const char *text)
{
    put(d, parent, key, text ? json_string(kr_valid_utf8(&d->ctx->arena, text)) : json_null());
}

static void put_real(const document *d, json_t *parent, const char *key, double real)
{
    put(d, parent, key, isfinite(real) ? json_real(real) : json_null());
}

static void put_dim(const document *d, json_t *parent, const char *key, kr_dim dim)
{
    if (kr_is_static(dim))
        put(d, parent, key, json_integer(dim));
    else
        put_text(d, parent, key, kr_dim_text(d->facts->import.module->dims, dim));
}

static void put_type(const document *d, json_t *object, const char *dtype, kr_shape shape)
{
    put_text(d, object, "dtype", dtype);
    json_t *sizes = put(d, object, "shape", json_array());
    for (int axis = 0; axis < shape.rank; axis++)
        put_dim(d, sizes, NULL, shape.dims[axis]);
}

static json_t *put_origin(const document *d, json_t *array, const kr_origin *origin)
{
    json_t *object = put(d, array, NULL, json_object());
    put_text(d, object, "node", origin ? origin->name : NULL);
    put_text(d, object, "op", origin ? origin->op : NULL);
    return object;
}

static void put_source(const document *d)
{
    const kr_import *import = &d->facts->import;
    json_t *source = put(d, d->root, "source", json_object());
    put_text(d, source, "format", import->format ? import->format : import->opset ? "ONNX" : NULL);
    put(d, source, "opset", json_integer(import->opset));
    put_text(d, source, "producer", import->producer);
    json_t *ops = put(d, source, "ops", json_object());
    for (int i = 0; i < import->op_counts.count; i++) {
        const char *op = kr_valid_utf8(&d->ctx->arena, import->op_counts.items[i].op);
        put(d, ops, op, json_integer(import->op_counts.items[i].count));
    }
    put(d, source, "parameters", json_integer(import->parameter_count));
    put(d, source, "parameter_bytes", json_integer(import->parameter_bytes));
    if (d->facts->macs)
        put_dim(d, source, "macs", *d->facts->macs);
}

static void put_ports(const document *d, const char *key, kr_ports ports)
{
    json_t *array = put(d, d->root, key, json_array());
    for (const kr_port *port = ports.items; ports.count--; port++) {
        json_t *object = put(d, array, NULL, json_object());
        put_text(d, object, "name", port->name);
        if (port->is_typed)
            put_type(d, object, kr_dtype_name(port->dtype), port->shape);
        if (port->encoding.scale > 0) {
            put_real(d, object, "scale", port->encoding.scale);
            put(d, object, "zero_point", json_integer(port->encoding.zero));
        }
    }
}

static void put_problems(const document *d, kr_problems problems)
{
    json_t *array = put(d, d->root, "problems", json_array());
    for (int i = 0; i < problems.count; i++) {
        json_t *object = put_origin(d, array, problems.items[i].origin);
        put_text(d, object, "cause", problems.items[i].cause);
        put_text(d, object, "advice", problems.items[i].advice);
    }
}

static void put_quantization(const document *d, const kr_compilation *c)
{
    const kr_module *module = c->module;
    const kr_findings *findings = &c->findings;
    json_t *quantization = put(d, d->root, "quantization", json_object());
    put_text(d, quantization, "scheme", kr_scheme_name(c->options.quantize.scheme));
    json_t *outputs = put(d, quantization, "outputs", json_array());
    for (int i = 0; i < findings->accuracy.count; i++) {
        kr_accuracy accuracy = findings->accuracy.items[i];
        json_t *object = put(d, outputs, NULL, json_object());
        put_text(d, object, "name", module->output_names.items[i]);
        put_real(d, object, accuracy.is_real ? "snr_db" : "share_equal", accuracy.figure);
    }
    if (findings->divergence.tokens)
        put_real(d, quantization, "kl_divergence", findings->divergence.nats);
    json_t *floats = put(d, quantization, "float_nodes", json_array());
    for (int i = 0; i < module->origins.count; i++)
        if (findings->why_float[i])
            put_text(d, put_origin(d, floats, module->origins.items[i]), "reason",
                     findings->why_float[i]);
}

static void put_compilation(const document *d, const kr_compilation *c)
{
    put_problems(d, c->problems);
    if (c->findings.why_float)
        put_quantization(d, c);
    json_t *times = c->options.timed ? put(d, d->root, "passes", json_array()) : NULL;
    for (int i = 0; times && i < c->findings.passes.count; i++) {
        json_t *object = put(d, times, NULL, json_object());
        put_text(d, object, "name", c->findings.passes.items[i].pass->name);
        put_real(d, object, "milliseconds", c->findings.passes.items[i].milliseconds);
    }
    json_t *remarks = put(d, d->root, "remarks", json_array());
    for (const char *line = kr_text_string(c->report); *line;) {
        size_t length = strcspn(line, "\n");
        put_text(d, remarks, NULL, kr_string_from(&d->ctx->arena, line, length));
        line += length + (line[length] != '\0');
    }
}

static void put_differences(const document *d, json_t *parent, const char *key, kr_differences all)
{
    json_t *array = put(d, parent, key, json_array());
    for (const kr_difference *each = all.items; all.count--; each++) {
        json_t *object = put(d, array, NULL, json_object());
        put_text(d, object, "name", each->name);
        put_text(d, object, "node", each->origin ? each->origin->name : NULL);
        put(d, object, "changes_shape", json_boolean(each->changes_shape));
        put_real(d, object, "largest_error", each->count ? each->largest_error : NAN);
        put_real(d, object, "cosine", each->count ? kr_cosine(each) : NAN);
        put_real(d, object, "snr_db", each->count ? kr_decibels(each) : NAN);
    }
}

static void put_comparison(const document *d, const kr_comparison *comparison)
{
    json_t *object = put(d, d->root, "comparison", json_object());
    put_text(d, object, "inputs", comparison->inputs);
    put_differences(d, object, "outputs", comparison->outputs);
    put_differences(d, object, "tensors", comparison->tensors);
}

static void put_core_node(const document *d, json_t *object, const kr_written_op *op)
{
    const kr_node *node = op->node;
    bool is_composite = node->op == KR_OP_COMPOSITE;
    put_text(d, object, "op",
             is_composite ? kr_composites[node->attrs.composite.kind].name : kr_ops[node->op].name);
    put(d, object, "node", json_integer(node->id));
    put_text(d, object, "prepares", op->purpose);
}

static void put_outcome(const document *d, json_t *array, const kr_outcome *outcome)
{
    json_t *node = put_origin(d, array, outcome->origin);
    json_t *ops = put(d, node, "became", json_array());
    for (int i = 0; i < outcome->written.ops.count; i++) {
        const kr_written_op *op = &outcome->written.ops.items[i];
        json_t *object = put(d, ops, NULL, json_object());
        put_text(d, object, "op", op->name);
        put_type(d, object, kr_dtype_name(op->dtype), op->shape);
        if (op->node)
            put_core_node(d, put(d, object, "core", json_object()), op);
    }
    put_text(d, node, "merged_into", outcome->merged_into ? outcome->merged_into->name : NULL);
    put(d, node, "weight_bytes", json_integer(outcome->written.size));
}

static void put_written(const document *d, const kr_facts *facts)
{
    json_t *written = put(d, d->root, "written", json_object());
    put_text(d, written, "path", facts->output);
    put(d, written, "bytes", json_integer(facts->written.size));
    put(d, written, "ops", json_integer(facts->written.ops.count));
    put(d, written, "transposes", json_integer(kr_transpose_count(&facts->written)));
    put_real(d, written, "milliseconds", facts->milliseconds);
}

static void put_nodes(const document *d, const kr_facts *facts)
{
    kr_outcomes outcomes = kr_outcomes_of(facts);
    json_t *nodes = put(d, d->root, "nodes", json_array());
    for (int i = 0; i < outcomes.count; i++)
        put_outcome(d, nodes, &outcomes.items[i]);
}

static void put_ending(const document *d, const kr_facts *facts)
{
    static const char *const statuses[] = {
        [KR_OK] = "ok",
        [KR_BAD_USAGE] = "bad-usage",
        [KR_FILE_ERROR] = "file-error",
        [KR_INVALID_MODEL] = "invalid-model",
        [KR_UNSUPPORTED] = "unsupported",
        [KR_OUT_OF_MEMORY] = "out-of-memory",
        [KR_INTERNAL_ERROR] = "internal-error",
        [KR_CHECK_FAILED] = "check-failed",
        [KR_CANCELLED] = "cancelled",
    };
    put_text(d, d->root, "status", statuses[facts->status]);
    put_text(d, d->root, "error", facts->status == KR_OK ? NULL : facts->error);
    json_t *notices = put(d, d->root, "notices", json_array());
    for (const kr_notice *notice = d->ctx->notices; notice; notice = notice->next)
        put_text(d, notices, NULL, notice->text);
}

static void put_entry(const document *d)
{
    const kr_facts *facts = d->facts;
    if (facts->entry)
        put_text(d, d->root, "entry", facts->entry);
    if (facts->target)
        put_text(d, d->root, "model", facts->model);
    if (facts->import.module)
        put_source(d);
    if (facts->inputs.count || facts->outputs.count) {
        put_ports(d, "inputs", facts->inputs);
        put_ports(d, "outputs", facts->outputs);
    }
    if (facts->states.count)
        put_ports(d, "states", facts->states);
    if (facts->compiled.module)
        put_compilation(d, &facts->compiled);
    if (facts->graph)
        put_text(d, d->root, "graph", facts->graph);
    if (facts->comparison.inputs)
        put_comparison(d, &facts->comparison);
    if (facts->output && facts->is_verbose)
        put_nodes(d, facts);
}

const char *kr_facts_as_json(kr_context *ctx, const kr_facts *facts)
{
    document *d = kr_heap_resource(ctx, sizeof *d, release);
    *d = (document){ctx, facts, json_object()};
    put_ending(d, facts);
    put_text(d, d->root, "version", facts->version);
    if (facts->target)
        put_text(d, d->root, "target", facts->target->name);
    json_t *entries = facts->entries.count ? put(d, d->root, "entries", json_array()) : NULL;
    for (int i = 0; i < facts->entries.count; i++)
        put_entry(&(document){ctx, &facts->entries.items[i], put(d, entries, NULL, json_object())});
    if (!entries)
        put_entry(d);
    if (facts->output)
        put_written(d, facts);

    /* Nine digits hold a float32. In ASCII, no name can steer a terminal. */
    d->dump = json_dumps(d->root, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    require_memory(d, d->dump);
    return kr_format(&ctx->arena, "%s\n", d->dump);
}
