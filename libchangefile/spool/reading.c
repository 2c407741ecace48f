/* Gives a reader a spool's files, and the new ones while it follows. */
#include "spool/reading.h"

#include "base/clock.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { CONTROL_MILLISECONDS = 200, MOST_MISSING_BATCHES = 10000000 };

typedef struct watched_spool {
    spool_watcher base;
    control control;
    int64_t control_read_at;
    bool listed;
    uint64_t next;    /* the first batch that has not been added in its sealed form */
    ino_t open_inode; /* of that batch's open file, if that has been added */
    char directory[];
} watched_spool;

bool fail_missing_batch(const char *directory, uint64_t number, batch_form form, cf_error *error)
{
    fail_damaged(error, "batch file \"%s\" is missing", batch_file(directory, number, form).text);
    with_hint(error, "Restore it from a copy.");
    return with_reason(error, CF_REASON_DAMAGED);
}

bool fail_not_a_spool(const char *directory, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "directory \"%s\" is not a spool", directory);
    return with_reason(error, CF_REASON_NOT_A_SPOOL);
}

input *batch_input(const char *directory, uint64_t spool_id, uint64_t number, batch_form form, bool *missing,
                   cf_error *error)
{
    input *in = input_create(batch_file(directory, number, form).text, error);
    struct stat status = {0};

    *missing = false;
    if (!in)
        return NULL;
    in->by_path = in->seekable = true;
    in->spool_id = spool_id;
    in->number = number;
    in->live = form == BATCH_OPEN;

    /* The open file is held from now on, since sealing renames it. */
    if (in->live) {
        int fd = file_open_regular(in->name, O_RDONLY, missing, error);

        if (fd >= 0 && input_use_fd(in, fd, error))
            return in;
    } else if (file_stat_regular(in->name, &status, missing, error)) {
        in->size = (uint64_t)status.st_size;
        return in;
    }
    input_free(in);
    return NULL;
}

static bool fail_base_owed(const char *directory, cf_error *error)
{
    fail(error, CF_ERROR_TEMPORARY,
         "spool \"%s\" cannot be read until the prune that discards its old files has finished", directory);
    return with_hint(error, "Wait for it, or run it again.");
}

/* The number of the base that stands for this batch by now, or 0. */
static uint64_t find_base_for(const char *directory, uint64_t number)
{
    listing files;
    cf_error ignored;

    return spool_list(directory, &files, &ignored) && files.base >= number ? files.base : 0;
}

bool reader_add_batches(cf_reader *r, const char *directory, uint64_t spool_id, const listing *files, uint64_t last,
                        cf_error *error)
{
    if (base_is_owed(files))
        return fail_base_owed(directory, error);

    uint64_t first = files->base ? files->base : reader_takes_damaged(r) ? files->first : 1;
    for (uint64_t number = first; number > 0 && number <= last; number++) {
        bool missing;
        input *in = batch_input(directory, spool_id, number, number == files->base ? BATCH_BASE : BATCH_SEALED,
                                &missing, error);

        /* A prune may have ended since the files were listed. */
        uint64_t base = missing && !reader_takes_damaged(r) ? find_base_for(directory, number) : 0;
        if (base > files->base && base <= last)
            in = batch_input(directory, spool_id, number = base, BATCH_BASE, &missing, error);
        if (missing && reader_takes_damaged(r) && last - number < MOST_MISSING_BATCHES)
            continue;
        if (missing)
            return fail_missing_batch(directory, number, BATCH_SEALED, error);
        if (!in || !reader_add_input(r, in, error))
            return false;
    }
    return true;
}

bool batch_read_ends(const char *directory, const listing *files, uint64_t number, sealed_ends *ends, uint64_t *size,
                     cf_error *error)
{
    static const Chg__Footer empty = CHG__FOOTER__INIT;

    if (number == files->base && base_is_owed(files)) {
        ends->place = files->marked;
        ends->footer = &empty;
        *size = 0;
        return true;
    }

    bool missing;
    input *in = batch_input(directory, 0, number, number == files->base ? BATCH_BASE : BATCH_SEALED, &missing, error);
    bool done =
        in && input_open(in, error) && sealed_read_start(ends, in, error) && sealed_read_footer(ends, in, error);

    *size = in ? in->size : 0;
    input_free(in);
    return done || (missing && fail_missing_batch(directory, number, BATCH_SEALED, error));
}

/* The next batch in one of its forms. It takes the place of its own open file, if that was added. */
static bool add_next(watched_spool *f, cf_reader *r, batch_form form, bool *added, cf_error *error)
{
    bool missing;
    input *in = batch_input(f->directory, f->control.spool_id, f->next, form, &missing, error);
    struct stat status = {0};

    *added = false;
    if (!in)
        return missing;
    if (in->live && fstat(in->fd, &status) == 0 && status.st_ino == f->open_inode) {
        input_free(in);
        return true;
    }
    *added = true;
    in->durable_size = in->live && f->control.sealed_number + 1 == f->next ? f->control.durable_size : 0;

    bool replaces = f->open_inode != 0;
    f->open_inode = status.st_ino;
    f->next += !in->live;
    if (!replaces)
        return reader_add_input(r, in, error);
    reader_replace_input(r, in);
    return true;
}

static bool add_new_files(watched_spool *f, cf_reader *r, cf_error *error)
{
    for (bool added = true; added;) {
        if (!add_next(f, r, BATCH_SEALED, &added, error))
            return false;
        if (added)
            continue;
        if (!add_next(f, r, BATCH_OPEN, &added, error))
            return false;
        if (added)
            return true;

        /* It may have been sealed between the two looks, and even pruned. */
        if (!add_next(f, r, BATCH_SEALED, &added, error) || (!added && !add_next(f, r, BATCH_BASE, &added, error)))
            return false;
    }
    return true;
}

/* A copy may have been sent a base for batches that it still has, and those say more. */
static bool has_all_batches(const char *directory, uint64_t last)
{
    while (last > 0 && access(batch_file(directory, last, BATCH_SEALED).text, F_OK) == 0)
        last--;
    return last == 0;
}

static bool list_files(watched_spool *f, cf_reader *r, cf_error *error)
{
    listing files;

    if (!spool_list(f->directory, &files, error))
        return false;
    if (!f->control.exists && files.last == 0 && files.last_open == 0)
        return reader_follows(r) || fail_not_a_spool(f->directory, error);
    if (!f->control.exists && !base_is_owed(&files) && has_all_batches(f->directory, files.base))
        files = (listing){.first = 1, .last = files.last};
    f->listed = true;
    f->next = files.last + 1;
    return reader_add_batches(r, f->directory, f->control.spool_id, &files, files.last, error);
}

/* A base that has taken the place of the next batches is read instead, and the reader judges what is lost by that. */
static bool add_later_base(watched_spool *f, cf_reader *r, cf_error *error)
{
    listing files;
    bool added;

    if (!spool_list(f->directory, &files, error))
        return false;
    if (files.base <= f->next)
        return true;
    f->next = files.base;
    return add_next(f, r, BATCH_BASE, &added, error) && add_new_files(f, r, error);
}

static bool refresh(spool_watcher *self, cf_reader *r, cf_error *error)
{
    watched_spool *f = (watched_spool *)self;

    /* The control file is read first, so that all that it promises is among the files that are found after. */
    if (!f->listed || clock_milliseconds() - f->control_read_at > CONTROL_MILLISECONDS) {
        f->control_read_at = clock_milliseconds();
        if (!control_read(f->directory, &f->control, error) &&
            (!reader_takes_damaged(r) || error->code == CF_ERROR_TEMPORARY))
            return false;
    }
    if (f->control.exists && !f->control.ready) {
        fail(error, CF_ERROR_TEMPORARY, "spool \"%s\" is not ready: its %s has not finished", f->directory,
             f->control.snapshot ? "snapshot" : "start");
        return reader_follows(r) || with_hint(error, "Wait for its writer, or run that again.");
    }
    if (!f->listed && !list_files(f, r, error))
        return false;
    if (f->listed &&
        (!add_new_files(f, r, error) || (f->next <= f->control.sealed_number && !add_later_base(f, r, error))))
        return false;

    bool newest_missing =
        f->listed && f->next <= f->control.sealed_number + (f->control.durable_size > 0 && !f->open_inode);
    reader_note_spool_end(
        r, (position){f->control.complete_lsn, .time = f->control.complete_time, .epoch = f->control.source.epoch},
        newest_missing);
    return !newest_missing || reader_takes_damaged(r) ||
           fail_missing_batch(f->directory, f->next, f->next <= f->control.sealed_number ? BATCH_SEALED : BATCH_OPEN,
                              error);
}

static input *find_stand_in(spool_watcher *self, const input *gone)
{
    watched_spool *f = (watched_spool *)self;
    uint64_t number = find_base_for(f->directory, gone->number);
    cf_error ignored;
    bool missing;
    input *base = number ? batch_input(f->directory, gone->spool_id, number, BATCH_BASE, &missing, &ignored) : NULL;

    if (base && strcmp(base->name, gone->name) == 0) {
        input_free(base);
        return NULL;
    }
    if (base && number >= f->next) {
        f->next = number + 1;
        f->open_inode = 0;
    }
    return base;
}

static void close_watcher(spool_watcher *self)
{
    control_free(&((watched_spool *)self)->control);
    free(self);
}

static bool add_spool(cf_reader *r, const char *directory, cf_error *error)
{
    watched_spool *f = allocate(sizeof *f + strlen(directory) + 1, error);

    if (!f)
        return false;
    f->base = (spool_watcher){refresh, close_watcher, find_stand_in};
    memcpy(f->directory, directory, strlen(directory) + 1);
    reader_set_watcher(r, &f->base);
    return refresh(&f->base, r, error);
}

static bool add_path(cf_reader *r, const char *path, cf_error *error)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return fail_errno(error, "could not open \"%s\"", path);
    if (S_ISDIR(status.st_mode))
        return add_spool(r, path, error);

    input *in = input_create(path, error);
    size_t length = strlen(path);
    if (!in)
        return false;
    in->by_path = true;
    in->seekable = S_ISREG(status.st_mode);
    in->size = in->seekable ? (uint64_t)status.st_size : 0;
    in->live = length > strlen(OPEN_ENDING) && strcmp(path + length - strlen(OPEN_ENDING), OPEN_ENDING) == 0;
    return reader_add_input(r, in, error);
}

bool cf_reader_add_path(cf_reader *r, const char *path, cf_error *error)
{
    return reader_note_path(r, path, error) && add_path(r, path, error);
}

bool reader_rewind(cf_reader *r, cf_error *error)
{
    return reader_restart(r, add_path, error);
}
