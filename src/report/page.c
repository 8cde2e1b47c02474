/* The facts as one page that needs no other file. */
#include <string.h>

#include "report/assets.h"
#include "report/html.h"

/* Without its folder, which would mean nothing to whoever is sent the page. */
static const char *name_of(kr_text *page, const char *path)
{
    return path ? kr_html_text(page->arena, kr_file_name(path)) : "traced function";
}

static void put_head(kr_text *page, const kr_facts *facts)
{
    kr_text_append(page,
                   "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                   "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                   "style-src 'sha256-%s'; script-src 'sha256-%s'; base-uri 'none'; "
                   "form-action 'none'\">\n"
                   "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                   "<title>%s: kerf report</title>\n<style>%s</style>\n",
                   kr_page_css.digest, kr_page_js.digest, name_of(page, facts->model),
                   kr_page_css.text);
}

static void put_lines(kr_text *page, const char *id, const char *lines)
{
    if (!*lines)
        return;
    kr_text_append(page, "<pre id=\"%s\">", id);
    while (*lines) {
        size_t length = strcspn(lines, "\n");
        kr_text_append(page, "%s\n",
                       kr_html_text(page->arena, kr_string_from(page->arena, lines, length)));
        lines += length + (lines[length] != '\0');
    }
    kr_text_append(page, "</pre>\n");
}

static void put_figure(kr_text *page, const char *label, const char *figure, const char *aside)
{
    kr_text_append(page, "<div><dt>%s</dt><dd>%s</dd><dd class=\"faint\">%s</dd></div>\n", label,
                   figure, aside);
}

static void put_sizes(kr_text *page, const kr_facts *facts)
{
    kr_arena *arena = page->arena;
    int64_t weights = 0;
    for (int i = 0; i < facts->written.constants.count; i++)
        weights += kr_stored_size(facts->written.constants.items[i]);
    const char *before = kr_amount_text(arena, (double)facts->import.parameter_bytes, "B");
    put_figure(page, "Size", kr_amount_text(arena, (double)facts->written.size, "B"),
               kr_format(arena, "%lld bytes", (long long)facts->written.size));
    put_figure(page, "Weights", kr_amount_text(arena, (double)weights, "B"),
               facts->import.parameter_bytes ? kr_format(arena, "from %s", before) : "");
}

static void put_figures(kr_text *page, const kr_facts *facts)
{
    kr_arena *arena = page->arena;
    kr_text_append(page, "<dl id=\"figures\">\n");
    if (facts->output)
        put_sizes(page, facts);
    put_figure(page, "Ops", kr_format(arena, "%d", facts->written.ops.count),
               kr_format(arena, "from %s; %s",
                         kr_count_text(arena, facts->import.module->origins.count, "node"),
                         kr_count_text(arena, kr_transpose_count(&facts->written), "transpose")));
    const kr_difference *worst = kr_worst_of(facts->comparison.outputs);
    if (worst)
        put_figure(page, facts->outputs.count > 1 ? "Worst output" : "Output",
                   kr_ratio_text(arena, worst), "against the source");
    kr_text_append(page, "</dl>\n");
}

static void put_subtitle(kr_text *page, const kr_facts *facts)
{
    const char *scheme = kr_scheme_name(facts->compiled.options.quantize.scheme);
    const char *producer = facts->import.producer;
    kr_text_append(page, "<p id=\"subtitle\">For %s",
                   kr_html_text(page->arena, facts->target->title));
    if (facts->entry)
        kr_text_append(page, " &middot; the entry <bdi>%s</bdi>",
                       kr_html_text(page->arena, facts->entry));
    if (scheme)
        kr_text_append(page, " &middot; quantized: %s", scheme);
    if (facts->import.opset)
        kr_text_append(page, " &middot; from opset %d", facts->import.opset);
    if (producer && *producer)
        kr_text_append(page, " &middot; exported by <bdi>%s</bdi>",
                       kr_html_text(page->arena, producer));
    kr_text_append(page, "</p>\n");
}

static void put_header(kr_text *page, const kr_facts *facts)
{
    kr_text_append(page,
                   "<h1><bdi>%s</bdi> <span class=\"faint\">&rarr;</span> <bdi>%s</bdi></h1>\n",
                   name_of(page, facts->model),
                   facts->output ? name_of(page, facts->output) : "nothing written");
    put_subtitle(page, facts);
    if (facts->status != KR_OK)
        put_lines(page, "error", facts->error);
    put_figures(page, facts);
    kr_text notices = {page->arena};
    for (const kr_notice *notice = page->arena->ctx->notices; notice; notice = notice->next)
        kr_text_append(&notices, "%s\n", notice->text);
    put_lines(page, "notices", kr_text_string(&notices));
}

/* ---- The sections ---- */

static void put_paragraph(kr_text *page, const char *markup)
{
    kr_text_append(page, "<p>%s</p>\n", markup);
}

static void put_errors(kr_text *page, const kr_facts *facts)
{
    const kr_comparison *comparison = &facts->comparison;
    if (facts->why_not_compared) {
        put_lines(page, "not-compared", facts->why_not_compared);
        return;
    }
    put_paragraph(page,
                  kr_format(page->arena,
                            "Signal to noise of the final graph against the imported one, on %s. "
                            "Higher is better.<br>This shows what kerf's passes did; "
                            "<code>kerf verify</code> tests the file on its runtime.",
                            kr_html_text(page->arena, comparison->inputs)));
    if (comparison->tensors.count)
        kr_plot_ratios(page, comparison->tensors);
    kr_tabulate_differences(page, "outputs", "Output", comparison->outputs);
    if (comparison->tensors.count) {
        kr_text_append(page, "<details><summary>Every tensor of the plot</summary>\n");
        kr_tabulate_differences(page, "tensors", "Tensor", comparison->tensors);
        kr_text_append(page, "</details>\n");
    }
}

static void put_nodes(kr_text *page, const kr_facts *facts)
{
    put_paragraph(page, facts->output
                            ? "The ops that each source node became."
                            : "What each source node became. With no file, these are kerf's ops.");
    kr_tabulate_nodes(page, facts);
}

static void put_weights(kr_text *page, const kr_facts *facts)
{
    if (!facts->written.constants.count) {
        put_paragraph(page, "None were written.");
        return;
    }
    put_paragraph(page, "The file's constants by node, largest first. A shared one counts once.");
    kr_tabulate_weights(page, facts);
}

static void put_passes(kr_text *page, const kr_facts *facts)
{
    kr_arena *arena = page->arena;
    const kr_findings *findings = &facts->compiled.findings;
    put_paragraph(
        page, kr_format(arena,
                        "The import made %s of the source's %s. Each row has the net change in "
                        "these, which are kerf's own, not the target's.",
                        kr_count_text(arena, kr_op_total(findings->passes.items[0].before), "op"),
                        kr_count_text(arena, facts->import.module->origins.count, "node")));
    if (findings->why_float)
        put_paragraph(
            page, "Most quantize and dequantize ops only mark a tensor's codes; the writer joins "
                  "them with their neighbours.");
    kr_tabulate_passes(page, findings);
    put_lines(page, "remarks", kr_text_string(facts->compiled.report));
}

static const struct {
    const char *link, *title;
    void (*put)(kr_text *page, const kr_facts *facts);
} sections[] = {
    {"Interface", "Interface", kr_tabulate_interface},
    {"Error", "Error along the network", put_errors},
    {"Nodes", "Nodes", put_nodes},
    {"Weights", "Weights", put_weights},
    {"Passes", "Passes", put_passes},
};

kr_text kr_facts_as_page(kr_context *ctx, const kr_facts *facts)
{
    kr_text page = {&ctx->arena};
    put_head(&page, facts);
    kr_text_append(&page, "<nav><span><b>kerf</b> %s</span>", facts->version);
    for (int i = 0; i < KR_COUNT_OF(sections); i++)
        kr_text_append(&page, " <a href=\"#section%d\">%s</a>", i + 1, sections[i].link);
    kr_text_append(&page, "</nav>\n");
    put_header(&page, facts);
    for (int i = 0; i < KR_COUNT_OF(sections); i++) {
        kr_text_append(&page, "<section id=\"section%d\"><h2>%s</h2>\n", i + 1, sections[i].title);
        sections[i].put(&page, facts);
        kr_text_append(&page, "</section>\n");
    }
    kr_text_append(&page, "<script>%s</script>\n</html>\n", kr_page_js.text);
    return page;
}
