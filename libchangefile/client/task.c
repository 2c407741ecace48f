/* Starts, awaits and leaves behind the threads of tasks and errands. */
#include "client/task.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

void task_start(task *t, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    t->running = pthread_create(&t->thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!t->running)
        work(argument);
}

bool task_join(task *t, int milliseconds)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);

    long nanoseconds = deadline.tv_nsec + milliseconds * 1000000L;

    deadline = (struct timespec){deadline.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    t->running = t->running && pthread_timedjoin_np(t->thread, NULL, &deadline) != 0;
    return !t->running;
}

struct errand {
    task task;
    void (*work)(void *);
    void (*release)(void *);
    void *argument;
    atomic_int holders;
};

static void drop_hold(errand *e)
{
    if (atomic_fetch_sub(&e->holders, 1) > 1)
        return;
    e->release(e->argument);
    free(e);
}

static void *run_errand(void *argument)
{
    errand *e = argument;

    e->work(e->argument);
    drop_hold(e);
    return NULL;
}

errand *errand_start(void (*work)(void *), void (*release)(void *), void *argument)
{
    errand *e = malloc(sizeof *e);

    if (!e)
        return NULL;
    *e = (errand){.work = work, .release = release, .argument = argument, .holders = 2};
    task_start(&e->task, run_errand, e);
    return e; // NOLINT(clang-analyzer-unix.Malloc): the caller's hold keeps it
}

bool errand_await(errand *e, int milliseconds)
{
    return task_join(&e->task, milliseconds);
}

void errand_let_go(errand *e)
{
    if (e->task.running)
        pthread_detach(e->task.thread);
    drop_hold(e);
}
