/* Library calls on threads of their own, whose logs and progress reach the observer on the caller's thread. */
#ifndef MOVE_CREW_H
#define MOVE_CREW_H

#include "base/buffer.h"
#include "client/task.h"

#include <stdatomic.h>

typedef struct crew {
    pthread_mutex_t lock;
    buffer lines; /* each terminated */
} crew;

#define CREW_INIT                                                                                                      \
    {                                                                                                                  \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                                              \
    }

/* Zeros are one that has not been started. It can be started again once it has ended. */
typedef struct member {
    crew *crew;
    bool (*work)(void *context, const cf_observer *observer, cf_error *error);
    void *context;
    cf_observer observer;
    task task;
    atomic_bool is_told_to_stop;
    atomic_bool is_quiet;   /* only its warnings are passed on */
    _Atomic uint64_t total; /* of its last progress */
    bool has_failed;
    cf_error error;
} member;

bool member_start(member *m, crew *c, bool (*work)(void *, const cf_observer *, cf_error *), void *context,
                  cf_error *error);
bool member_is_running(member *m);

/* Tells it to stop, and waits. False with its error if it has failed. */
bool member_stop(member *m, cf_error *error);

/* Passes on what has been logged. */
void crew_relay(crew *c, const cf_observer *observer);
void crew_free(crew *c);

/* How many jobs a caller gets who asks for none. */
int jobs_or_cores(int jobs);

#endif
