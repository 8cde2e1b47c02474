#include "progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum { CELLS = 30, USUAL_COLUMNS = 80, DRAWS_PER_SECOND = 20 };

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col
                                                                       : USUAL_COLUMNS;
}

static void draw_bar(void *argument, const char *step, int done, int total)
{
    progress_bar *bar = argument;
    double now = seconds_now();
    if (bar->drawn && done > 1 && done < total && now - bar->drawn_at < 1.0 / DRAWS_PER_SECOND)
        return;
    char cells[CELLS + 1] = "", line[160];
    for (long long i = 0; i < CELLS; i++)
        cells[i] = (i + 1) * total <= (long long)done * CELLS ? '#' : '-';
    snprintf(line, sizeof line, "%s [%s] %d/%d", step, cells, done, total);

    /* It covers the last line, and must not wrap: a carriage return would then not go back. */
    int width = (int)strlen(line), room = terminal_columns() - 1;
    width = width > bar->drawn ? width : bar->drawn;
    width = width < room ? width : room;
    fprintf(stderr, "\r%-*.*s", width, width, line);
    *bar = (progress_bar){width, now};
}

void attach_bar(progress_bar *bar, kr_job *job)
{
    if (isatty(STDERR_FILENO))
        kr_set_progress(job, draw_bar, bar);
}

void clear_bar(progress_bar *bar)
{
    if (bar->drawn)
        fprintf(stderr, "\r%*s\r", bar->drawn, "");
    bar->drawn = 0;
}
