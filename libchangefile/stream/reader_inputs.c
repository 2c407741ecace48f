/* Adding to a reader's inputs. */
#include "stream/reader_inputs.h"

#include "stream/reader_state.h"

#include <changefile/history.h>

#include <stdlib.h>

void reader_set_watcher(cf_reader *r, spool_watcher *next)
{
    if (r->watcher)
        r->watcher->close(r->watcher);
    r->watcher = next;
    r->has_spool |= next != NULL;
}

bool reader_add_input(cf_reader *r, input *in, cf_error *error)
{
    if (in->number == 0)
        reader_set_watcher(r, NULL);
    r->has_spool |= in->number > 0;
    r->has_other_inputs |= !in->by_path || !in->seekable;
    buffer_append(&r->inputs, &in, sizeof(input *));
    if (!buffer_check(&r->inputs, error)) {
        input_free(in);
        return false;
    }
    r->counts.files++;
    r->counts.total_bytes += in->size;
    return true;
}

void reader_replace_input(cf_reader *r, input *in)
{
    input **last = &BUFFER_ITEMS(&r->inputs, input *)[r->main.at.index];

    r->counts.total_bytes += in->size - (*last)->size;
    input_free(*last);
    *last = in;
    r->scouting = r->cleared = false;
    scanner_seek(&r->main, 0);
}

bool cf_reader_add_fd(cf_reader *r, int fd, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (in && !input_use_fd(in, fd, error)) {
        input_free(in);
        return false;
    }
    return in && reader_add_input(r, in, error);
}

bool cf_reader_add_memory(cf_reader *r, const void *bytes, size_t size, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (!in)
        return false;
    in->memory = (span){bytes ? bytes : "", size};
    in->seekable = true;
    in->size = size;
    return reader_add_input(r, in, error);
}

bool reader_add_copy(cf_reader *r, span bytes, const char *name, cf_error *error)
{
    void *copy = allocate(bytes.size, error);

    if (!copy || !cf_reader_add_memory(r, memcpy(copy, bytes.data, bytes.size), bytes.size, name, error)) {
        free(copy);
        return false;
    }
    BUFFER_ITEMS(&r->inputs, input *)[BUFFER_COUNT(&r->inputs, input *) - 1]->owned = copy;
    return true;
}

bool cf_reader_add_callback(cf_reader *r, cf_read_fn read, void *context, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (!in)
        return false;
    in->read = read;
    in->context = context;
    return reader_add_input(r, in, error);
}

void cf_reader_follow(cf_reader *r)
{
    r->follows = true;
}

bool reader_follows(const cf_reader *r)
{
    return r->follows;
}

void cf_reader_take_damaged(cf_reader *r)
{
    r->takes_damaged = true;
}

bool reader_takes_damaged(const cf_reader *r)
{
    return r->takes_damaged;
}

void reader_note_spool_end(cf_reader *r, position complete, bool newest_missing)
{
    r->complete = complete;
    r->newest_missing = newest_missing;
}

bool reader_note_path(cf_reader *r, const char *path, cf_error *error)
{
    buffer_append(&r->paths, path, strlen(path) + 1);
    return buffer_check(&r->paths, error);
}
