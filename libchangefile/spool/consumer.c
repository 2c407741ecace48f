/* Registering, resuming, moving and forgetting a consumer. */
#include "spool/consumer.h"

#include "spool/access.h"
#include "spool/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

enum { PAUSE_MILLISECONDS = 50, PAUSES_BEFORE_NOTICE = 20 };

struct cf_consumer {
    cf_reader *reader;
    consumer_name name;
    file_access access;
    int lock;
    consumer_record stored;
    char directory[];
};

static const cf_observer no_observer;

static bool fail_stopped(const cf_consumer *c, cf_error *error)
{
    return fail(error, CF_ERROR_TEMPORARY, "stopped before consumer \"%s\" was registered", c->name.text);
}

/* A follower may be started before the spool's writer. */
static bool await_spool(cf_consumer *c, const cf_observer *observer, cf_error *error)
{
    while (access_find(c->directory, &c->access, error)) {
        if (c->access.has_owner)
            return access_check(c->directory, &c->access, error);
        if (!reader_follows(c->reader))
            return fail_not_a_spool(c->directory, error);
        if (!observer_sleep(observer, PAUSE_MILLISECONDS))
            return fail_stopped(c, error);
    }
    return false;
}

/* A prune holds its lock from before it lists the consumers until its files are gone. */
static bool register_name(cf_consumer *c, const cf_observer *observer, cf_error *error)
{
    for (int pauses = 0; spool_is_locked(c->directory, ROLE_PRUNER); pauses++) {
        if (pauses == PAUSES_BEFORE_NOTICE)
            observer_log(observer, "waiting for the prune of \"%s\" to end", c->directory);
        if (!observer_sleep(observer, PAUSE_MILLISECONDS))
            return fail_stopped(c, error);
    }

    int lock = spool_lock(c->directory, ROLE_PRUNER, &c->access, observer, error);
    bool done = lock >= 0 && consumer_file_write(c->directory, c->name.text, &c->stored, &c->access, error);

    file_close(&lock);
    return done;
}

static bool load(cf_consumer *c, bool is_mirror, const cf_observer *observer, cf_error *error)
{
    bool missing;

    if (consumer_file_read(c->directory, c->name.text, &c->stored, &missing, error))
        return !missing || register_name(c, observer, error);
    return is_mirror && error->code == CF_ERROR_DAMAGED && register_name(c, observer, error);
}

static cf_consumer *open_consumer(cf_reader *reader, const char *name, bool is_mirror, const cf_observer *observer,
                                  cf_error *error)
{
    const char *directory = reader_sole_spool(reader);

    if (!consumer_check_name(name, error) ||
        !(directory || fail(error, CF_ERROR_USAGE, "a consumer's only input must be a spool's directory")))
        return NULL;

    cf_consumer *c = allocate(sizeof *c + strlen(directory) + 1, error);
    if (!c)
        return NULL;
    c->reader = reader;
    c->lock = -1;
    memcpy(c->name.text, name, strlen(name));
    memcpy(c->directory, directory, strlen(directory));

    /* The files are listed again, since only now are they safe from a prune. */
    if (await_spool(c, observer, error) &&
        (c->lock = spool_lock_consumer(directory, name, &c->access, observer, error)) >= 0 &&
        load(c, is_mirror, observer, error) && reader_rewind(reader, error))
        return c;
    cf_consumer_close(c);
    return NULL;
}

cf_consumer *consumer_open_mirror(cf_reader *reader, const char *name, const cf_observer *observer, cf_error *error)
{
    return open_consumer(reader, name, true, observer, error);
}

bool consumer_place_reader(cf_reader *reader, const char *name, const consumer_record *record, cf_error *error)
{
    const cf_position *at = &record->position;
    const char *directory = reader_sole_spool(reader);
    cf_source source;
    batch place;

    if (!reader_resume_consumer(reader, (sample_mark){at->batch, at->samples}, record->start, error))
        return false;
    if (record->spool_id == 0)
        return true;

    cf_step step = reader_peek_start(reader, &source, &place, error);
    if (step == CF_FAILED)
        return false;
    if (step == CF_DONE || place.spool_id != record->spool_id) {
        fail(error, CF_ERROR_REFUSED, "the position of consumer \"%s\" is in another spool than the one in \"%s\"",
             name, directory);
        return with_facts(error, CF_REASON_POSITION_LOST, name, directory);
    }

    position last = {
        .end_lsn = at->lsn, .xid = at->xid, .time = at->time, .timeline = at->timeline, .epoch = at->epoch};

    return at->lsn == 0 || reader_resume(reader, &source, last, error);
}

static void note_if_past_start(const cf_consumer *c, const cf_observer *observer)
{
    const cf_position *at = &c->stored.position;
    bound start = reader_start(c->reader);

    if (start.given && at->lsn > 0 && bound_is_passed(&start, (epoch_lsn){at->epoch, at->lsn}, at->time))
        observer_log(observer, "consumer \"%s\" is past the start, and goes on from its position, %s", c->name.text,
                     cf_position_label(at->epoch, at->lsn).text);
}

cf_consumer *cf_consumer_open(cf_reader *reader, const char *name, const cf_observer *observer, cf_error *error)
{
    observer = observer ? observer : &no_observer;

    cf_consumer *c = open_consumer(reader, name, false, observer, error);
    if (!c || !consumer_place_reader(reader, name, &c->stored, error)) {
        cf_consumer_close(c);
        return NULL;
    }
    note_if_past_start(c, observer);
    return c;
}

static cf_position public_position(const position *last)
{
    return (cf_position){
        .epoch = last->epoch, .lsn = last->end_lsn, .xid = last->xid, .time = last->time, .timeline = last->timeline};
}

cf_position cf_consumer_reached(const cf_consumer *c)
{
    position last = reader_position(c->reader);
    sample_mark mark = reader_sample_mark(c->reader);
    bound start = reader_start(c->reader);
    cf_position reached = public_position(&last);

    reached.batch = mark.batch;
    reached.samples = mark.count;
    reached.is_before_start = !reader_is_past_start(c->reader) &&
                              !bound_is_passed(&start, (epoch_lsn){last.epoch, last.end_lsn + 1}, last.time);
    return reached;
}

/* A reader sees transactions that the writer has not synced yet. Only the newest batch can have such. */
static bool sync_what_was_read(const cf_consumer *c, cf_error *error)
{
    spool_path path = batch_file(c->directory, reader_place(c->reader)->number, BATCH_OPEN);
    bool missing;
    int fd = file_open_regular(path.text, O_RDONLY, &missing, error);
    bool done = (fd >= 0 ? file_sync(fd, path.text, error) : missing) && file_sync_parent(path.text, error);

    file_close(&fd);
    return done;
}

bool cf_consumer_confirm(cf_consumer *c, const cf_position *at, cf_error *error)
{
    uint64_t spool_id = reader_place(c->reader)->spool_id;
    consumer_record record = {.position = *at};

    if (at->lsn > 0 || at->batch > 0)
        record.spool_id = spool_id ? spool_id : c->stored.spool_id;
    if (at->is_before_start)
        record.start = reader_start(c->reader);
    if (consumer_records_equal(&record, &c->stored))
        return true;
    if (!sync_what_was_read(c, error) || !consumer_file_write(c->directory, c->name.text, &record, &c->access, error))
        return false;
    c->stored = record;
    return true;
}

bool consumer_mirror(cf_consumer *c, const position *truth, cf_error *error)
{
    cf_position at = truth ? public_position(truth) : (cf_position){0};

    return cf_consumer_confirm(c, &at, error);
}

void cf_consumer_close(cf_consumer *c)
{
    if (!c)
        return;
    file_close(&c->lock);
    free(c);
}

bool cf_consumer_forget(const char *directory, const char *name, cf_error *error)
{
    file_access access;
    struct stat status;

    if (!consumer_check_name(name, error) || !access_find(directory, &access, error) ||
        !(access.has_owner || fail_not_a_spool(directory, error)))
        return false;

    spool_path path = consumer_file(directory, name);
    if (lstat(path.text, &status) != 0 && errno == ENOENT) {
        fail(error, CF_ERROR_REFUSED, "spool \"%s\" has no consumer \"%s\"", directory, name);
        return with_facts(error, CF_REASON_NO_CONSUMER, directory, "");
    }

    int lock = spool_lock_consumer(directory, name, &access, &no_observer, error);
    bool done = lock >= 0 && file_remove(path.text, error) && file_sync_parent(path.text, error);

    file_close(&lock);
    return done;
}
