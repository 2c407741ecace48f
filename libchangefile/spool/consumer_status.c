/* How far each consumer is behind its spool, or why it cannot go on. */
#include "spool/consumer.h"
#include "spool/reading.h"

typedef struct survey {
    const char *directory;
    control control;
    listing files;
} survey;

/* LSNs cannot be compared across epochs, so the files' own stretches are added up. */
static uint64_t bytes_across_epochs(const survey *s, const cf_position *from)
{
    sealed_ends ends = {0};
    cf_position at = *from;
    uint64_t bytes = 0;

    for (uint64_t number = s->files.first; number > 0 && number <= s->files.last; number++) {
        cf_error ignored;
        uint64_t size;

        if (!batch_read_ends(s->directory, &s->files, number, &ends, &size, &ignored) || !ends.footer->transactions ||
            ends.source.epoch < at.epoch)
            continue;
        if (ends.source.epoch > at.epoch)
            at = (cf_position){.epoch = ends.source.epoch, .lsn = ends.footer->first_commit_lsn};
        if (ends.footer->last_end_lsn > at.lsn) {
            bytes += ends.footer->last_end_lsn - at.lsn;
            at.lsn = ends.footer->last_end_lsn;
        }
    }
    sealed_ends_free(&ends);
    return bytes + (s->control.complete_lsn > at.lsn ? s->control.complete_lsn - at.lsn : 0);
}

static void note_lag(const survey *s, const cf_change *next, cf_consumer_status *status)
{
    const cf_transaction *t = next->transaction;
    cf_position from = status->position;
    cf_lsn end = t->end_lsn > s->control.complete_lsn ? t->end_lsn : s->control.complete_lsn;
    cf_time now = cf_time_now();

    if (from.lsn == 0)
        from = (cf_position){.epoch = next->source->epoch, .lsn = t->commit_lsn};
    status->lag_bytes = from.epoch == s->control.source.epoch ? end - from.lsn : bytes_across_epochs(s, &from);
    status->lag_seconds = t->time > 0 && t->time < now ? (double)(now - t->time) / 1e6 : 0;
}

/* It reads as the consumer would, so it meets what that would meet. */
static bool measure(const survey *s, const consumer_record *record, cf_consumer_status *status, cf_error *problem)
{
    cf_reader *reader = cf_reader_create(NULL, problem);
    const cf_change *next;
    cf_step step = reader && cf_reader_add_path(reader, s->directory, problem) &&
                           consumer_place_reader(reader, status->name, record, problem)
                       ? cf_reader_next(reader, &next, problem)
                       : CF_FAILED;

    if (step == CF_MORE)
        note_lag(s, next, status);
    cf_reader_close(reader);
    return step != CF_FAILED;
}

static void word_as_overtaken(const cf_consumer_status *status, cf_error *problem)
{
    cf_error cause = *problem;

    fail(problem, CF_ERROR_REFUSED, "consumer \"%s\" is at %s, in history that was pruned: the spool goes on from %s",
         status->name, cf_position_label(status->position.epoch, status->position.lsn).text, cause.facts[0]);
    with_facts(problem, CF_REASON_GAP, cause.facts[0], "");
}

/* False if it has been forgotten meanwhile. */
static bool inspect(const survey *s, cf_consumer_status *status)
{
    consumer_record record;
    cf_error problem;
    bool missing;
    bool sound = consumer_file_read(s->directory, status->name, &record, &missing, &problem);

    if (missing)
        return false;
    status->running = spool_consumer_is_locked(s->directory, status->name);
    status->position = record.position;
    if (sound && ((s->control.exists && !s->control.ready) || measure(s, &record, status, &problem)))
        return true;
    if (problem.reason == CF_REASON_GAP)
        word_as_overtaken(status, &problem);
    status->problem = problem;
    return true;
}

bool cf_spool_list_consumers(const char *directory, void (*visit)(void *context, const cf_consumer_status *consumer),
                             void *context, cf_error *error)
{
    survey s = {.directory = directory};
    buffer names = {0};
    bool done = spool_list_consumers(directory, &names, error) && control_read(directory, &s.control, error) &&
                spool_list(directory, &s.files, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&names, consumer_name); i++) {
        cf_consumer_status status = {0};

        memcpy(status.name, BUFFER_ITEMS(&names, consumer_name)[i].text, sizeof status.name);
        if (inspect(&s, &status))
            visit(context, &status);
    }
    buffer_free(&names);
    control_free(&s.control);
    return done;
}
