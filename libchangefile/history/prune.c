/* Folds a spool's oldest files into one base file. Once that is there, readers ignore the files that it stands for. */
#include "history/rewrite.h"

#include "base/file.h"
#include "spool/reading.h"

#include <sys/stat.h>

typedef struct pruning {
    const cf_prune_options *options;
    cf_prune_result *result;
    cf_selector *selector; /* its end is the bound */
    control control;
    listing files;
    sealed_ends ends;
    batch place; /* of the new base */
    bool began_with_snapshot;
} pruning;

static bool is_superseded(uint64_t number, batch_form form, uint64_t base)
{
    return number < base || (number == base && form == BATCH_SEALED);
}

static bool choose_files(pruning *p, cf_error *error)
{
    const cf_prune_options *options = p->options;
    cf_prune_result *result = p->result;

    for (uint64_t number = p->files.base ? p->files.base : 1; number <= p->files.last; number++) {
        uint64_t size;

        if (!batch_read_ends(options->directory, &p->files, number, &p->ends, &size, error))
            return false;

        const Chg__Footer *footer = p->ends.footer;
        const batch *place = &p->ends.place;
        if (bound_is_passed(&p->selector->end, footer->last_end_lsn, footer->latest_time))
            break;
        if (result->files++ == 0) {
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
        result->end_lsn = footer->transactions ? footer->last_end_lsn : place->start_lsn;
        cf_time latest = footer->transactions ? footer->latest_time : place->discarded_time;

        result->time = latest > result->time ? latest : result->time;
    }

    /* One file that is a base or a snapshot already would only be written again. */
    bool is_folded = result->files == 1 && (p->files.base > 0 || p->began_with_snapshot);
    if (is_folded && (!options->discard || p->place.discarded))
        *result = (cf_prune_result){0};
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
        compact_into(w, reader, error);

    cf_reader_close(reader);
    if (!done && error->code == CF_ERROR_REFUSED)
        with_hint(error, "Nothing was pruned. --discard deletes the old files without folding them.");
    return done;
}

static bool write_base(pruning *p, cf_error *error)
{
    const cf_prune_options *options = p->options;
    spool_path path = batch_file(options->directory, p->place.number, BATCH_BASE);
    cf_rewrite_options rewriting = {{.path = path.text, .overwrite = true}, options->memory_bytes, options->observer};
    struct stat status;
    rewrite w;
    bool done = rewrite_open(&w, &rewriting, NULL, error);

    w.place = &p->place;
    if (stat(spool_file(options->directory, CONTROL_FILE).text, &status) == 0)
        w.mode |= status.st_mode & S_IRGRP;
    done = done && (options->discard ? rewrite_from(&w, &p->ends.source, NULL, error) : fold_files(p, &w, error));
    done = rewrite_close(&w, done, error);
    p->result->base_bytes = w.size;
    p->files.base = p->place.number;
    return done;
}

static bool prune(pruning *p, cf_error *error)
{
    const cf_prune_options *options = p->options;
    const char *directory = options->directory;

    if (!spool_list(directory, &p->files, error) || !control_read(directory, &p->control, error))
        return false;
    if (p->control.exists && !p->control.ready)
        return true;
    if (!choose_files(p, error))
        return false;
    return options->dry_run || ((p->result->files == 0 || write_base(p, error)) &&
                                spool_sweep(directory, is_superseded, p->files.base, error) &&
                                file_sync_parent(spool_file(directory, CONTROL_FILE).text, error));
}

bool cf_prune(const cf_prune_options *options, cf_prune_result *result, cf_error *error)
{
    pruning p = {.options = options, .result = result, .selector = cf_selector_create(error)};
    int lock = -1;

    *result = (cf_prune_result){0};

    bool done =
        p.selector && cf_selector_add(p.selector, CF_END, options->before, error) &&
        spool_list(options->directory, &p.files, error) && control_read(options->directory, &p.control, error) &&
        (p.control.exists || p.files.last > 0 || fail_not_a_spool(options->directory, error)) &&
        (options->dry_run ||
         (lock = spool_lock(options->directory, ROLE_PRUNER, S_IRUSR | S_IWUSR, &options->observer, error)) >= 0) &&
        prune(&p, error);
    file_close(&lock);
    cf_selector_free(p.selector);
    control_free(&p.control);
    sealed_ends_free(&p.ends);
    return done;
}
