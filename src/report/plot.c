/* The signal-to-noise ratio of each tensor, as SVG. */
#include "report/html.h"

enum { WIDTH = 1000, LEFT = 54, RIGHT = 996, TOP = 14, FOOT = 42 };
enum { SCALE_HEIGHT = 200, EXACT_BAND = 30 }; /* the band, above the scale, is for no noise */
enum { MAX_TICKS = 9, LABEL_ROOM = 20 };

typedef struct plot {
    kr_text *page;
    kr_differences tensors;
    double low, high, step; /* in decibels */
    bool has_exact, has_scale;
    int bottom;
} plot;

/* The least of 1, 2, 5, 10, 20... that divides a span into few enough parts. */
static double tick_step(double span)
{
    double step = 1;
    for (int i = 0; span > step * (MAX_TICKS - 1); i++)
        step *= i % 3 == 1 ? 2.5 : 2;
    return step;
}

/* The scale includes 0 dB, so that the rounding of floats does not look like a cliff. */
static void choose_scale(plot *p)
{
    for (int i = 0; i < p->tensors.count; i++) {
        double ratio = kr_ratio_of(&p->tensors.items[i]);
        p->has_exact |= ratio == INFINITY;
        if (!isfinite(ratio))
            continue;
        p->has_scale = true;
        p->low = fmin(p->low, ratio);
        p->high = fmax(p->high, ratio);
    }
    p->bottom = TOP + (p->has_scale ? SCALE_HEIGHT : 0) + (p->has_exact ? EXACT_BAND : 0);
    p->step = tick_step(p->high - p->low);
    p->low = p->step * floor(p->low / p->step);
    p->high = p->step * (floor(p->high / p->step) + 1);
}

static double x_of(const plot *p, int index)
{
    return LEFT + (RIGHT - LEFT) * (index + 0.5) / p->tensors.count;
}

static double y_of(const plot *p, double ratio)
{
    if (!isfinite(ratio))
        return ratio > 0 ? TOP : p->bottom;
    return p->bottom - SCALE_HEIGHT * (ratio - p->low) / (p->high - p->low);
}

static void draw_level(const plot *p, double ratio, const char *label)
{
    double y = y_of(p, ratio);
    kr_text_append(p->page,
                   "<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                   "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
                   LEFT, y, RIGHT, LEFT - 8, y + 4, label);
}

static void draw_label_below(const plot *p, double x, int drop, const char *label)
{
    kr_text_append(p->page, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x,
                   p->bottom + drop, label);
}

static void draw_axes(const plot *p)
{
    kr_arena *arena = p->page->arena;
    for (int i = 0; p->has_scale && p->low + i * p->step <= p->high; i++) {
        double ratio = p->low + i * p->step;
        draw_level(p, ratio, kr_format(arena, "%g dB", ratio));
    }
    if (p->has_exact)
        draw_level(p, INFINITY, "exact");
    int step = (int)tick_step(p->tensors.count);
    for (int place = step; x_of(p, place - 1) <= RIGHT - LABEL_ROOM; place += step)
        draw_label_below(p, x_of(p, place - 1), 17, kr_format(arena, "%d", place));
    draw_label_below(p, (LEFT + RIGHT) / 2.0, 35, "the source's tensors, in order");
}

/* Through the points that are on the scale. */
static void draw_line(const plot *p)
{
    kr_text points = {p->page->arena};
    double first = 0, last = 0;
    for (int i = 0; i < p->tensors.count; i++) {
        double ratio = kr_ratio_of(&p->tensors.items[i]);
        if (!isfinite(ratio))
            continue;
        last = x_of(p, i);
        first = points.length ? first : last;
        kr_text_append(&points, " %.1f,%.1f", last, y_of(p, ratio));
    }
    if (points.length)
        kr_text_append(p->page,
                       "<polygon class=\"area\" points=\"%.1f,%.1f%s %.1f,%.1f\"/>\n"
                       "<polyline class=\"trend\" points=\"%s\"/>\n",
                       first, y_of(p, 0), points.chars, last, y_of(p, 0), points.chars);
}

static const char *description_of(kr_arena *arena, const kr_difference *d)
{
    kr_text text = {arena};
    kr_text_append(&text, "%s at %s", kr_ratio_text(arena, d), kr_html_text(arena, d->name));
    if (d->origin)
        kr_text_append(&text, " (%s)", kr_html_text(arena, d->origin->op));
    if (d->largest_error > 0)
        kr_text_append(&text, ", off by up to %.3g", d->largest_error);
    return text.chars;
}

static void draw_point(const plot *p, int index, bool is_chosen)
{
    const kr_difference *d = &p->tensors.items[index];
    double ratio = kr_ratio_of(d), room = (double)(RIGHT - LEFT) / p->tensors.count;
    bool is_broken = ratio == -INFINITY;
    const char *kind = is_broken      ? "broken"
                       : isnan(ratio) ? "unknown"
                       : isinf(ratio) ? "exact"
                                      : "";
    kr_text_append(p->page, "<circle class=\"%s%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"%.1f\"", kind,
                   is_chosen ? " chosen" : "", x_of(p, index), y_of(p, ratio),
                   is_broken ? 3.5 : fmin(fmax(room / 5, 1.5), 3.5));
    if (d->origin)
        kr_text_append(p->page, " data-row=\"node%d\"", d->origin->index + 1);
    kr_text_append(p->page, "><title>%s</title></circle>\n", description_of(p->page->arena, d));
}

void kr_plot_ratios(kr_text *page, kr_differences tensors)
{
    plot p = {page, tensors};
    choose_scale(&p);
    const kr_difference *worst = kr_worst_of(tensors);
    bool is_flawed = worst && kr_ratio_of(worst) < INFINITY;
    kr_text_append(page,
                   "<figure><figcaption>%s%s</figcaption>\n"
                   "<svg id=\"plot\" viewBox=\"0 0 %d %d\" role=\"img\" "
                   "aria-label=\"Signal-to-noise ratio of each tensor\">\n",
                   is_flawed ? "Lowest: " : "No tensor differs.",
                   is_flawed ? description_of(page->arena, worst) : "", WIDTH, p.bottom + FOOT);
    draw_axes(&p);
    draw_line(&p);
    for (int i = 0; i < tensors.count; i++)
        draw_point(&p, i, is_flawed && &tensors.items[i] == worst);
    kr_text_append(page, "</svg></figure>\n");
}
