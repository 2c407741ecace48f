/* Starts, awaits and leaves behind the threads of tasks and errands. */
#include "client/task.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

bool task_try_start(task *t, void *(*work)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    t->running = pthread_create(&t->thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return t->running;
}

void task_start(task *t, void *(*work)(void *), void *argument)
{
    if (!task_try_start(t, work, argument))
        work(argument);
}

static struct timespec deadline_in(int milliseconds)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);

    long nanoseconds = now.tv_nsec + milliseconds * 1000000L;

    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

bool task_join(task *t, int milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);

    t->running = t->running && pthread_timedjoin_np(t->thread, NULL, &deadline) != 0;
    return !t->running;
}

bool task_lock(pthread_mutex_t *lock, int milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);

    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

void task_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);

    pthread_cond_timedwait(condition, lock, &deadline);
}

bool task_check_jobs(int jobs, cf_error *error)
{
    return (jobs >= 0 && jobs <= CF_MAX_JOBS) ||
           fail(error, CF_ERROR_USAGE, "cannot run %d jobs: the most is %d", jobs, CF_MAX_JOBS);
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
