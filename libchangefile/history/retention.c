/* A prune's bound, and the consumers that hold it back. */
#include "history/retention.h"

#include "spool/consumer_file.h"
#include "spool/directory.h"

typedef struct holder {
    consumer_name name;
    consumer_record record; /* zeros if it cannot be read, so that all is kept */
    uint64_t files;
} holder;

bool retention_set_bound(cf_selector *selector, const cf_prune_options *options, cf_error *error)
{
    const char *keep = options->keep;
    int64_t microseconds;

    if (!keep == !options->before)
        return fail(error, CF_ERROR_USAGE, "a prune needs either a bound or a time to keep");
    if (!keep)
        return cf_selector_add(selector, CF_END, options->before, error);

    /* Whoever writes 30 hardly means seconds. */
    if (!cf_duration_parse(keep, &microseconds) || microseconds < 0 ||
        (microseconds > 0 && !keep[strspn(keep, "0123456789.+ ")]))
        return fail(error, CF_ERROR_USAGE,
                    "invalid time to keep \"%s\": it needs a number and a unit, as in 30d or 2 weeks", keep);
    selector->end = (bound){.given = true, .is_time = true, .time = cf_time_now() - microseconds};
    return true;
}

bool holders_find(holders *h, const char *directory, cf_error *error)
{
    buffer names = {0};
    bool done = spool_list_consumers(directory, &names, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&names, consumer_name); i++) {
        holder found = {.name = BUFFER_ITEMS(&names, consumer_name)[i]};
        bool missing;

        done = consumer_file_read(directory, found.name.text, &found.record, &missing, error) ||
               error->code == CF_ERROR_DAMAGED;
        if (!missing)
            BUFFER_PUSH(&h->list, found);
    }
    buffer_free(&names);
    return done && buffer_check(&h->list, error);
}

static bool needs(const consumer_record *record, const sealed_ends *file)
{
    const cf_position *at = &record->position;

    return file->footer->transactions > 0 &&
           (record->spool_id != file->place.spool_id ||
            comes_before((epoch_lsn){at->epoch, at->lsn}, (epoch_lsn){file->source.epoch, file->footer->last_end_lsn}));
}

bool holders_need(holders *h, const sealed_ends *file)
{
    bool needed = false;

    for (size_t i = 0; i < BUFFER_COUNT(&h->list, holder); i++) {
        holder *each = &BUFFER_ITEMS(&h->list, holder)[i];

        each->files += each->files > 0 || needs(&each->record, file);
        needed |= each->files > 0;
    }
    return needed;
}

void holders_report(const holders *h, const cf_prune_options *options)
{
    for (size_t i = 0; options->report_consumer && i < BUFFER_COUNT(&h->list, holder); i++) {
        const holder *each = &BUFFER_ITEMS(&h->list, holder)[i];

        if (each->files > 0)
            options->report_consumer(options->observer.context, each->name.text, each->files);
    }
}

void holders_free(holders *h)
{
    buffer_free(&h->list);
}
