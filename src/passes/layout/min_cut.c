/* Dinic's maximum flow. Choices left on the source's side are yes. */
#include "passes/layout/min_cut.h"

#define UNLIMITED (INT64_MAX / 2)
enum { NONE = -1, SOURCE, SINK, FIRST_CHOICE };

typedef struct arc {
    int head, next; /* arcs come in pairs: i ^ 1 is the reverse of i */
    int64_t room;
} arc;

typedef struct vertex {
    int first_arc, current_arc, level;
} vertex;

struct kr_cut {
    kr_arena *arena;
    int choice_count;
    int64_t (*prices)[2]; /* of each choice's answers, whatever the others are */
    KR_LIST(vertex) vertices;
    KR_LIST(arc) arcs;
};

static int add_vertex(kr_cut *cut)
{
    KR_PUSH(cut->arena, cut->vertices, (vertex){NONE});
    return cut->vertices.count - 1;
}

static void add_half_arc(kr_cut *cut, int tail, int head, int64_t room)
{
    KR_PUSH(cut->arena, cut->arcs, (arc){head, cut->vertices.items[tail].first_arc, room});
    cut->vertices.items[tail].first_arc = cut->arcs.count - 1;
}

static void add_arc(kr_cut *cut, int tail, int head, int64_t room)
{
    add_half_arc(cut, tail, head, room);
    add_half_arc(cut, head, tail, 0);
}

kr_cut *kr_cut_new(kr_arena *arena, int choice_count)
{
    kr_cut *cut = KR_NEW(arena, kr_cut, 1);
    *cut = (kr_cut){arena, choice_count, kr_arena_alloc(arena, choice_count, sizeof *cut->prices)};
    while (cut->vertices.count < FIRST_CHOICE + choice_count)
        add_vertex(cut);
    return cut;
}

/* An arc that is cut if `member` gives the answer and `other` does not. */
static void tie(kr_cut *cut, int member, int other, bool answer, int64_t cost)
{
    add_arc(cut, answer ? member : other, answer ? other : member, cost);
}

void kr_cut_charge_any(kr_cut *cut, const int *choices, int count, bool answer, int64_t cost)
{
    if (count <= 2) { /* the first gives the answer, or else only the second does */
        cut->prices[choices[0]][answer] += cost;
        if (count == 2)
            tie(cut, FIRST_CHOICE + choices[1], FIRST_CHOICE + choices[0], answer, cost);
        return;
    }
    int any = add_vertex(cut); /* dragged to the side of each member that gives the answer */
    tie(cut, any, answer ? SINK : SOURCE, answer, cost);
    for (int i = 0; i < count; i++)
        tie(cut, FIRST_CHOICE + choices[i], any, answer, UNLIMITED);
}

/* Numbers the vertices by their distance from the source, and says whether the sink is reached. */
static bool find_levels(kr_cut *cut, int *queue)
{
    vertex *vertices = cut->vertices.items;
    for (int v = 0; v < cut->vertices.count; v++)
        vertices[v] =
            (vertex){vertices[v].first_arc, vertices[v].first_arc, v == SOURCE ? 0 : NONE};
    queue[0] = SOURCE;
    for (int next = 0, count = 1; next < count; next++) {
        const vertex *tail = &vertices[queue[next]];
        for (int a = tail->first_arc; a != NONE; a = cut->arcs.items[a].next) {
            const arc *out = &cut->arcs.items[a];
            if (out->room > 0 && vertices[out->head].level == NONE) {
                vertices[out->head].level = tail->level + 1;
                queue[count++] = out->head;
            }
        }
    }
    return vertices[SINK].level != NONE;
}

static int64_t fill_path(kr_cut *cut, const int *path, int length)
{
    int64_t flow = UNLIMITED;
    for (int i = 0; i < length; i++)
        flow = kr_min64(flow, cut->arcs.items[path[i]].room);
    for (int i = 0; i < length; i++) {
        cut->arcs.items[path[i]].room -= flow;
        cut->arcs.items[path[i] ^ 1].room += flow;
    }
    return flow;
}

/* Fills shortest paths until none is left, and returns the flow added. */
static int64_t fill_levels(kr_cut *cut, int *path)
{
    const arc *arcs = cut->arcs.items;
    int64_t flow = 0;
    for (int length = 0;;) {
        int at = length ? arcs[path[length - 1]].head : SOURCE;
        vertex *tail = &cut->vertices.items[at];
        if (at == SINK) {
            flow += fill_path(cut, path, length);
            length = 0;
        } else if (tail->current_arc == NONE) {
            if (length-- == 0)
                return flow;
            tail->level = NONE; /* a dead end */
        } else if (arcs[tail->current_arc].room > 0 &&
                   cut->vertices.items[arcs[tail->current_arc].head].level == tail->level + 1) {
            path[length++] = tail->current_arc;
        } else {
            tail->current_arc = arcs[tail->current_arc].next;
        }
    }
}

/* Returns what is paid for either answer. Only the rest needs an arc, and most choices have none.
 */
static int64_t add_prices(kr_cut *cut)
{
    int64_t certain = 0;
    for (int i = 0; i < cut->choice_count; i++) {
        int64_t no = cut->prices[i][false], yes = cut->prices[i][true];
        certain += kr_min64(no, yes);
        if (no > yes)
            add_arc(cut, SOURCE, FIRST_CHOICE + i, no - yes);
        else if (yes > no)
            add_arc(cut, FIRST_CHOICE + i, SINK, yes - no);
    }
    return certain;
}

int64_t kr_cut_solve(kr_cut *cut, bool *answers)
{
    int *scratch = KR_NEW(cut->arena, int, cut->vertices.count);
    int64_t flow = add_prices(cut);
    while (find_levels(cut, scratch))
        flow += fill_levels(cut, scratch);
    for (int i = 0; i < cut->choice_count; i++)
        answers[i] = cut->vertices.items[FIRST_CHOICE + i].level != NONE;
    return flow;
}
