/* Folds a spool's oldest files into one base file. Once that is there, readers ignore the files that it stands for. */
#include "history/compact.h"

#include "spool/access.h"
#include "spool/reading.h"
#include "stream/epochs.h"

typedef struct pruning {
    const cf_prune_options *options;
    cf_prune_result *result;
    cf_selector *selector; /* its end is the bound */
    file_access access;
    control control;
    listing files;
    sealed_ends ends;
    batch place; /* of the new base */
    bool began_with_snapshot;
} pruning;

static bool is_superseded(uint64_t number, batch_form form, uint64_t base)
{
    return number < base || (number == base && (form == BATCH_SEALED || form == BATCH_MARKER));
}

static bool is_discarded(uint64_t number, batch_form form, uint64_t marker)
{
    return number < marker || (number == marker && (form == BATCH_SEALED || form == BATCH_BASE));
}

/* A bare LSN is in the newest epoch that began at or before it. */
static bool settle_bound(pruning *p, cf_error *error)
{
    bound *end = &p->selector->end;
    uint64_t size;

    for (uint64_t number = p->files.last;
         !end->is_time && !end->has_epoch && number > 0 && number >= p->files.first && number != p->files.marked.number;
         number--) {
        if (!batch_read_ends(p->options->directory, &p->files, number, &p->ends, &size, error))
            return false;
        end->epoch = p->ends.source.epoch;
        end->has_epoch = end->epoch == 0 || file_beginning(&p->ends) <= end->lsn;
    }
    return true;
}

static bool chooses_tables(const pruning *p)
{
    return p->options->tables && selector_chooses_tables(p->options->tables);
}

static bool choose_files(pruning *p, cf_error *error)
{
    const cf_prune_options *options = p->options;
    cf_prune_result *result = p->result;

    if (!settle_bound(p, error))
        return false;
    for (uint64_t number = p->files.base ? p->files.base : 1; number <= p->files.last; number++) {
        uint64_t size;

        if (!batch_read_ends(options->directory, &p->files, number, &p->ends, &size, error))
            return false;

        const Chg__Footer *footer = p->ends.footer;
        const batch *place = &p->ends.place;
        if (bound_is_passed(&p->selector->end, (epoch_lsn){p->ends.source.epoch, footer->last_end_lsn},
                            footer->latest_time))
            break;
        if (p->control.has_command && number > p->control.handed_number && number != p->files.marked.number) {
            result->held_files++;
            continue;
        }
        if (result->files++ == 0 || footer->reseeds > 0) {
            p->place = (batch){.spool_id = place->spool_id,
                               .start_lsn = place->start_lsn,
                               .is_base = true,
                               .discarded = place->discarded,
                               .discarded_time = place->discarded_time};
            p->began_with_snapshot = footer->snapshot;
        }
        p->place.number = result->last_batch = number;
        p->place.base_checksum = place->is_base ? place->base_checksum : p->ends.checksum;
        result->bytes += size;
        result->epoch = p->ends.source.epoch;
        result->end_lsn = footer->transactions ? footer->last_end_lsn : place->start_lsn;
        cf_time latest = footer->transactions ? footer->latest_time : place->discarded_time;

        result->time = latest > result->time ? latest : result->time;
    }

    /* One file that is a base or a snapshot already would only be written again. */
    bool is_folded = result->files == 1 && (p->files.base > 0 || p->began_with_snapshot) && !chooses_tables(p);
    if (is_folded && (!options->discard || p->place.discarded))
        *result = (cf_prune_result){.held_files = result->held_files, .finished_discard = result->finished_discard};
    else if (result->files > 0 && base_is_owed(&p->files))
        result->files--; /* the marker */
    if (options->discard) {
        p->place.discarded = true;
        p->place.start_lsn = result->end_lsn;
        p->place.discarded_time = result->time;
    }
    return true;
}

static bool fold_files(pruning *p, rewrite *w, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    bool done =
        reader &&
        reader_add_batches(reader, p->options->directory, p->place.spool_id, &p->files, p->place.number, error) &&
        compact_into(w, reader, p->options->tables, error);

    cf_reader_close(reader);
    return done;
}

/* With a source, the base is empty. Without, it folds the files. */
static bool write_base(pruning *p, const batch *place, const cf_source *source, cf_error *error)
{
    const cf_prune_options *options = p->options;
    spool_path path = batch_file(options->directory, place->number, BATCH_BASE);
    cf_rewrite_options rewriting = {{.path = path.text, .overwrite = true}, options->memory_bytes, options->observer};
    rewrite w;
    bool done = rewrite_open(&w, &rewriting, NULL, error);

    w.place = place;
    w.access = p->access;
    done = done && (source ? rewrite_from(&w, source, NULL, error) : fold_files(p, &w, error));
    if (!rewrite_close(&w, done, error))
        return false;
    p->result->base_bytes = w.size;
    p->files.base = place->number;
    p->files.marked = (batch){0};
    return true;
}

static bool fold(pruning *p, cf_error *error)
{
    if (write_base(p, &p->place, NULL, error))
        return true;
    return (error->code == CF_ERROR_REFUSED || error_is(error, SQLSTATE_DISK_FULL)) &&
           with_reason(error, CF_REASON_CANNOT_FOLD);
}

/* The source as of the marker, which the file after it names too. */
static const cf_source *find_source(pruning *p, cf_error *error)
{
    const char *directory = p->options->directory;
    bool missing;

    uint64_t number = p->files.last > p->files.marked.number ? p->files.marked.number + 1 : p->files.last;

    if (p->control.exists && number == p->files.marked.number)
        return &p->control.source;

    input *in = batch_input(directory, 0, number, BATCH_SEALED, &missing, error);
    if (missing)
        in = batch_input(directory, 0, number, BATCH_BASE, &missing, error);

    bool found = in && sealed_read_start(&p->ends, in, error);
    input_free(in);

    /* What went before a reseed was of the epoch before. */
    if (found && number > p->files.marked.number && p->ends.place.start_lsn == 0 && p->ends.source.epoch > 0)
        p->ends.source.epoch--;
    if (missing) {
        fail(error, CF_ERROR_REFUSED, "cannot finish discarding in \"%s\": no file is left that names the source",
             directory);
        with_hint(error, "Prune again when the next batch file has been copied there.");
    }
    return found ? &p->ends.source : NULL;
}

static bool sweep_superseded(const pruning *p, cf_error *error)
{
    const char *directory = p->options->directory;

    return spool_sweep(directory, is_superseded, p->files.base, error) &&
           file_sync_parent(spool_file(directory, CONTROL_FILE).text, error);
}

/* The marker for `place` is durable, so the files may go before their base is there. */
static bool delete_then_write_base(pruning *p, batch place, const cf_source *source, cf_error *error)
{
    if (spool_sweep(p->options->directory, is_discarded, place.number, error) && write_base(p, &place, source, error))
        return sweep_superseded(p, error);
    return with_detail(error,
                       "The batches up to %llu are discarded, but the spool cannot be read until a prune has finished.",
                       (unsigned long long)place.number);
}

static bool discard(pruning *p, cf_error *error)
{
    const char *directory = p->options->directory;
    const cf_source *source = &p->ends.source;
    uint64_t size;

    if (!batch_read_ends(directory, &p->files, p->place.number, &p->ends, &size, error))
        return false;
    if (write_base(p, &p->place, source, error))
        return true;
    if (!error_is(error, SQLSTATE_DISK_FULL))
        return false;
    if (spool_sweep_gain(directory, is_discarded, p->place.number) == 0)
        return with_detail(
            error, "Nothing was pruned: the files have other hard links, so deleting them would free no space.");
    return spool_mark_discarded(directory, &p->place, error) && delete_then_write_base(p, p->place, source, error);
}

static bool finish_discard(pruning *p, cf_error *error)
{
    const cf_source *source = find_source(p, error);

    p->result->finished_discard = source && delete_then_write_base(p, p->files.marked, source, error);
    return p->result->finished_discard;
}

static bool prune(pruning *p, cf_error *error)
{
    const cf_prune_options *options = p->options;
    const char *directory = options->directory;

    if (!spool_list(directory, &p->files, error) || !control_read(directory, &p->control, error))
        return false;
    if (p->control.exists && !p->control.ready)
        return true;
    if (options->dry_run)
        return choose_files(p, error);

    /* If the disk is still too full to finish an earlier discard, a later one may make the room. */
    if (base_is_owed(&p->files) && !finish_discard(p, error) &&
        !(options->discard && error_is(error, SQLSTATE_DISK_FULL)))
        return false;
    if (!choose_files(p, error) || (p->result->files > 0 && !(options->discard ? discard : fold)(p, error)) ||
        (base_is_owed(&p->files) && !finish_discard(p, error)))
        return false;
    return sweep_superseded(p, error);
}

bool cf_prune(const cf_prune_options *options, cf_prune_result *result, cf_error *error)
{
    const char *directory = options->directory;
    pruning p = {.options = options, .result = result, .selector = cf_selector_create(error)};
    int lock = -1;

    *result = (cf_prune_result){0};

    bool done = p.selector && cf_selector_add(p.selector, CF_END, options->before, error) &&
                access_find(directory, &p.access, error) &&
                (p.access.has_owner || fail_not_a_spool(directory, error)) &&
                (options->dry_run ||
                 (access_check(directory, &p.access, error) &&
                  (lock = spool_lock(directory, ROLE_PRUNER, &p.access, &options->observer, error)) >= 0)) &&
                prune(&p, error);
    file_close(&lock);
    cf_selector_free(p.selector);
    control_free(&p.control);
    sealed_ends_free(&p.ends);
    return done;
}
