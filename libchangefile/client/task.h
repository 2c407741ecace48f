/* A function that runs on a thread of its own, so that its caller stays free to hear a stop. */
#ifndef CLIENT_TASK_H
#define CLIENT_TASK_H

#include "base/error.h"

#include <pthread.h>

typedef struct task {
    pthread_t thread;
    bool running;
} task;

/* Signals stay with the caller's thread. If there is no thread to be had, the work is done before this returns. */
void task_start(task *t, void *(*work)(void *), void *argument);
/* False, with nothing run, in that case. */
bool task_try_start(task *t, void *(*work)(void *), void *argument);

/* These wait that long at most. */
bool task_join(task *t, int milliseconds);               /* true if the work is done */
bool task_lock(pthread_mutex_t *lock, int milliseconds); /* true if it is taken */
void task_wait(pthread_cond_t *condition, pthread_mutex_t *lock, int milliseconds);

/* Refuses a number of jobs that a caller may not ask for. */
bool task_check_jobs(int jobs, cf_error *error);

/*
 * For work that cannot be interrupted, and that the caller may leave behind. `release` gets the argument once the work
 * is done and the caller has let go, on whichever thread is the last. NULL if out of memory, with nothing run.
 */
typedef struct errand errand;

errand *errand_start(void (*work)(void *), void (*release)(void *), void *argument);
bool errand_await(errand *e, int milliseconds);
void errand_let_go(errand *e);

#endif
