/* Settles the source of a new file, writes it, and reports progress. */
#include "history/rewrite.h"

enum { DEFAULT_MEMORY = 96 * 1024 * 1024, CHANGES_BETWEEN_REPORTS = 4096 };

void rewrite_init(rewrite *w, const cf_rewrite_options *options)
{
    *w = (rewrite){.options = options, .access = PRIVATE_ACCESS};
    sort_space_init(&w->space, options->memory_bytes ? options->memory_bytes : DEFAULT_MEMORY);
}

bool rewrite_open(rewrite *w, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    rewrite_init(w, options);
    w->written = written;
    return output_check(&options->output, error);
}

/* A schema that is not whole is none. */
static bool leave_out_objects(rewrite *w, cf_error *error)
{
    if (w->writer && w->source.format >= 2) {
        fail(error, CF_ERROR_REFUSED, "cannot go on from input in format 2 with input in format 1");
        return with_hint(error, "Give each to a command of its own, or set an end and a start where they meet.");
    }
    w->source.format = 1;
    return true;
}

static bool fail_two_files(const rewrite *w, const cf_source *source, const cf_reader *reader, cf_error *error)
{
    position last = reader_position(reader);
    cf_lsn end = last.epoch == w->input.epoch ? last.end_lsn : w->last_lsn;

    end = end > w->last_lsn ? end : w->last_lsn;
    fail(error, CF_ERROR_REFUSED, "one file cannot hold what comes before and after a %s",
         source->epoch != w->input.epoch ? "reseed" : "change of the selection");

    /* A sample at that position belongs to the first file. */
    return with_facts(error, CF_REASON_TWO_FILES, reader_label(reader, w->input.epoch, end).text,
                      reader_label(reader, w->input.epoch, end + 1).text);
}

static bool settle_source(rewrite *w, const cf_source *source, cf_selector *selector, cf_error *error)
{
    const char *selection = selector ? selector_describe(selector, source->selection) : source->selection;
    w->has_source = true;
    w->source = w->input = *source;
    w->input.selection = arena_string(&w->strings, source->selection);
    w->source.selection = arena_string(&w->strings, selection ? selection : "");
    w->drops_statements = selector && selector_withholds_values(selector);
    w->source.patch |= selector && selector_makes_patch(selector);
    if (selector && !selector_takes_samples(selector) &&
        (selector->conditions.size > 0 || !selector_takes_op(selector, CF_OBJECT)))
        w->source.format = 1;
    return (selection && !w->strings.failed) || fail_memory(error);
}

bool rewrite_from(rewrite *w, const cf_source *source, const cf_reader *reader, cf_error *error)
{
    cf_selector *selector = reader ? reader_selector(reader) : NULL;
    bool same_epoch = w->input.epoch == source->epoch;
    bool same_version = same_epoch && w->input.selection_version == source->selection_version;
    int format = same_epoch && w->source.format < 2 ? 1 : source->format;

    if (!w->has_source)
        return settle_source(w, source, selector, error);
    if (!source_same_database(&w->input, source) || w->input.patch != source->patch ||
        (same_version && strcmp(w->input.selection, source->selection) != 0)) {
        fail(error, CF_ERROR_REFUSED,
             "cannot combine input from different databases or selections, or a patch with other input");
        return with_hint(error, "Give each to a command of its own.");
    }
    if (!same_version && !w->folds)
        return fail_two_files(w, source, reader, error);
    return (same_version || settle_source(w, source, selector, error)) && (format >= 2 || leave_out_objects(w, error));
}

/* A sample has the position of the transaction before it, and is the same under any selection. */
static bool take_source(rewrite *w, const cf_change *begin, const cf_reader *reader, cf_error *error)
{
    cf_source source = *begin->source;

    if ((begin->transaction->flags & CF_SAMPLE) && w->has_source && !w->folds &&
        source.selection_version != w->input.selection_version) {
        source.selection_version = w->input.selection_version;
        source.selection = w->input.selection;
    }
    return rewrite_from(w, &source, reader, error);
}

cf_step rewrite_read(rewrite *w, cf_reader *reader, const cf_change **change, cf_error *error)
{
    const cf_observer *observer = &w->options->observer;
    cf_step step = cf_reader_next(reader, change, error);

    if (step == CF_DONE && !w->has_source && reader_start_count(reader) > 0)
        return rewrite_from(w, reader_source(reader), reader, error) ? CF_DONE : CF_FAILED;
    if (step == CF_MORE && (*change)->op == CF_BEGIN && !take_source(w, *change, reader, error))
        return CF_FAILED;
    if (++w->progress.changes % CHANGES_BETWEEN_REPORTS != 0 || step != CF_MORE)
        return step;
    w->progress.done = cf_reader_count(reader).bytes;
    w->progress.total = cf_reader_count(reader).total_bytes;
    if (observer->progress)
        observer->progress(observer->context, &w->progress);
    if (!observer_stops(observer))
        return step;
    fail(error, CF_ERROR_TEMPORARY, "stopped before the end; nothing was written");
    return CF_FAILED;
}

static bool open_writer(rewrite *w, cf_error *error)
{
    if (!w->has_source)
        return fail(error, CF_ERROR_REFUSED, "the input holds no transaction");
    return w->writer || (w->writer = writer_create(&w->options->output, &w->source, w->place, &w->access, error));
}

bool rewrite_write(void *context, const cf_change *change, cf_error *error)
{
    rewrite *w = context;
    cf_change own = *change;
    cf_transaction transaction;
    cf_actor actor;

    own.source = &w->source;
    own.transaction = change->transaction ? change->transaction : w->transaction;
    if (own.op == CF_BEGIN && own.transaction->actor && w->drops_statements) {
        transaction = *own.transaction;
        actor = *transaction.actor;
        actor.statement_count = 0;
        transaction.actor = &actor;
        own.transaction = &transaction;
    }
    w->last_lsn = own.transaction->end_lsn;
    if (w->source.format < 2 && (own.op == CF_OBJECT || own.op == CF_SEQUENCE || (own.transaction->flags & CF_SAMPLE)))
        return true;
    return open_writer(w, error) && writer_write(w->writer, &own, error) &&
           (!w->written || cf_summary_add(w->written, &own, error));
}

bool rewrite_close(rewrite *w, bool went_well, cf_error *error)
{
    bool done = went_well && open_writer(w, error) && cf_writer_finish(w->writer, error);

    if (done) {
        w->checksum = writer_result(w->writer)->checksum;
        w->size = writer_result(w->writer)->encoder.frames.offset;
    }
    cf_writer_close(w->writer);
    sort_space_free(&w->space);
    arena_free(&w->strings);
    return done;
}

static bool filter_into(rewrite *w, cf_reader *reader, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    cf_reader_want_objects(reader);
    while ((step = rewrite_read(w, reader, &change, error)) == CF_MORE)
        if (!rewrite_write(w, change, error))
            return false;
    return step == CF_DONE;
}

bool cf_filter(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    rewrite w;

    return rewrite_close(&w, rewrite_open(&w, options, written, error) && filter_into(&w, reader, error), error);
}
