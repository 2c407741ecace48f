/* One reading finds the ends of many stretches, so that a target that is far behind does not start over for each. */
#include "apply/lookahead.h"

#include "stream/reader.h"

enum { MOST_STRETCHES = 4096, CHANGES_BETWEEN_STOPS = 4096 };

static void say_what_holds(const feed *f)
{
    const stale_table *stale = stale_oldest(&f->stale);

    observer_log(&f->options->observer,
                 "waiting for a snapshot of table %s, which is stale: %s. The target stays before %s until the spool's "
                 "writer copies the table, by itself or on request, or until apply leaves it out",
                 stale->table->label, stale->reason, reader_label(f->reader, f->since.epoch, f->since.lsn).text);
}

/* CF_MORE if it has stopped before the end of the input. */
static cf_step read_on(lookahead *l, feed *f, bool *is_open, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    for (uint64_t count = 1; (step = feed_next(f, &change, error)) == CF_MORE; count++) {
        if (count % CHANGES_BETWEEN_STOPS == 0 && observer_stops(&f->options->observer))
            break;
        if (change->op != CF_COMMIT)
            continue;
        if (*is_open && !feed_goes_on(f))
            BUFFER_PUSH(&l->beginnings, f->since);
        *is_open = feed_goes_on(f);
        if (BUFFER_COUNT(&l->beginnings, epoch_lsn) == MOST_STRETCHES && !f->options->dry_run)
            break;
    }
    return buffer_check(&l->beginnings, error) ? step : CF_FAILED;
}

cf_step lookahead_run(lookahead *l, feed *f, cf_error *error)
{
    bool is_survey = f->options->dry_run && !l->has_looked;
    bool is_open = feed_goes_on(f);
    uint32_t named = 0;

    buffer_reset(&l->beginnings);
    l->next = 0;
    l->has_looked = true;
    for (;;) {
        cf_step step = read_on(l, f, &is_open, error);

        if (observer_stops(&f->options->observer))
            return CF_DONE;
        /* What has gone wrong further on does so again in its turn. */
        if (l->beginnings.size > 0 || is_survey)
            return CF_MORE;
        if (step == CF_DONE && f->options->follow && input_can_heal(f->reader))
            step = cf_reader_wait(f->reader, error);
        if (step == CF_DONE)
            feed_fail(f, error);
        if (step != CF_MORE)
            return CF_FAILED;
        if (named != stale_oldest(&f->stale)->table->oid)
            say_what_holds(f);
        named = stale_oldest(&f->stale)->table->oid;
    }
}

bool lookahead_clears(lookahead *l, epoch_lsn beginning)
{
    const epoch_lsn *known = BUFFER_ITEMS(&l->beginnings, epoch_lsn);
    size_t count = BUFFER_COUNT(&l->beginnings, epoch_lsn);

    while (l->next < count && comes_before(known[l->next], beginning))
        l->next++;
    return l->next < count && !comes_before(beginning, known[l->next]);
}

void lookahead_free(lookahead *l)
{
    buffer_free(&l->beginnings);
}
