/* threads MODEL FOLDER [OPTION VALUE]...
 * Converts the model on several threads, which start together so as to race for whatever the
 * libraries set up on first use. Thread N writes FOLDER/N.tflite. */
#include <pthread.h>
#include <stdio.h>

#include <kerf/kerf.h>

enum { THREADS = 6 };

typedef struct worker {
    pthread_t thread;
    pthread_barrier_t *start;
    char **argv;
    char output[4096];
    kr_status status;
} worker;

static void *convert(void *argument)
{
    worker *w = argument;
    pthread_barrier_wait(w->start);
    kr_job *job = kr_job_new();
    w->status = job ? KR_OK : KR_OUT_OF_MEMORY;
    for (char **option = w->argv + 3; *option && w->status == KR_OK; option += 2)
        w->status = kr_set_option(job, option[0], option[1]);
    if (w->status == KR_OK)
        w->status = kr_convert(job, w->argv[1], w->output);
    if (job)
        fputs(kr_job_error(job), stderr);
    kr_job_free(job);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0)
        return 2;
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, THREADS);
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        worker *w = &workers[i];
        *w = (worker){.start = &start, .argv = argv};
        snprintf(w->output, sizeof w->output, "%s/%d.tflite", argv[2], i);
        if (pthread_create(&w->thread, NULL, convert, w) != 0)
            return 2;
    }
    int failures = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(workers[i].thread, NULL);
        failures += workers[i].status != KR_OK;
    }
    return failures > 0;
}
