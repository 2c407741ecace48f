/* Each member has an observer that only takes notes. */
#include "move/crew.h"

#include <sched.h>

static void note_line(void *context, const char *line)
{
    member *m = context;

    if (m->is_quiet && strncmp(line, "warning", strlen("warning")) != 0 && !strstr(line, "again"))
        return;
    pthread_mutex_lock(&m->crew->lock);
    buffer_append(&m->crew->lines, line, strlen(line) + 1);
    pthread_mutex_unlock(&m->crew->lock);
}

static void note_progress(void *context, const cf_progress *progress)
{
    ((member *)context)->total = progress->total;
}

static bool is_told_to_stop(void *context)
{
    return ((member *)context)->is_told_to_stop;
}

static void *run(void *argument)
{
    member *m = argument;

    m->has_failed = !m->work(m->context, &m->observer, &m->error);
    return NULL;
}

bool member_start(member *m, crew *c, bool (*work)(void *, const cf_observer *, cf_error *), void *context,
                  cf_error *error)
{
    m->crew = c;
    m->work = work;
    m->context = context;
    m->observer = (cf_observer){m, note_line, note_progress, is_told_to_stop};
    m->is_told_to_stop = m->has_failed = false;
    return task_try_start(&m->task, run, m) || fail(error, CF_ERROR_TEMPORARY, "could not start a thread");
}

bool member_is_running(member *m)
{
    return !task_join(&m->task, 0);
}

bool member_stop(member *m, cf_error *error)
{
    m->is_told_to_stop = true;
    while (!task_join(&m->task, 1000))
        continue;
    if (m->has_failed)
        *error = m->error;
    return !m->has_failed;
}

void crew_relay(crew *c, const cf_observer *observer)
{
    pthread_mutex_lock(&c->lock);

    buffer lines = c->lines;

    c->lines = (buffer){0};
    pthread_mutex_unlock(&c->lock);
    for (size_t at = 0; at < lines.size; at += strlen(lines.data + at) + 1)
        observer_log(observer, "%s", lines.data + at);
    buffer_free(&lines);
}

void crew_free(crew *c)
{
    buffer_free(&c->lines);
    pthread_mutex_destroy(&c->lock);
}

int jobs_or_cores(int jobs)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CF_MAX_JOBS;

    return jobs ? jobs : cores < CF_MAX_JOBS ? cores : CF_MAX_JOBS;
}
