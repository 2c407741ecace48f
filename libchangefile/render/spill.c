/* Text that waits in memory, and past a limit in a temporary file. */
#include "render/spill.h"

#include "base/file.h"

enum { MEMORY_BYTES = 8 * 1024 * 1024 };

static bool spill(void *context, const void *bytes, size_t size)
{
    spill_buffer *w = context;

    if (w->fd < 0 && (w->fd = file_temporary(&w->failure)) < 0)
        return false;
    w->spilled += size;
    return file_write(w->fd, bytes, size, TEMPORARY_FILE_NAME, &w->failure);
}

bool spill_init(spill_buffer *w, cf_error *error)
{
    *w = (spill_buffer){.fd = -1};
    buffer_reserve(&w->text, MEMORY_BYTES);
    w->text.drain = spill;
    w->text.drain_context = w;
    return buffer_check(&w->text, error);
}

bool spill_check(const spill_buffer *w, cf_error *error)
{
    if (!w->failure.code)
        return buffer_check(&w->text, error);
    *error = w->failure;
    return false;
}

static bool release_file(spill_buffer *w, buffer *out, cf_error *error)
{
    buffer_flush(&w->text);
    if (!spill_check(w, error))
        return false;
    for (uint64_t at = 0; at < w->spilled && !out->failed;) {
        ssize_t got = file_read_at(w->fd, w->text.data, MEMORY_BYTES, at, TEMPORARY_FILE_NAME, error);

        if (got <= 0)
            return got == 0 && fail(error, CF_ERROR_TEMPORARY, TEMPORARY_FILE_NAME " was cut short");
        buffer_append(out, w->text.data, (size_t)got);
        at += (uint64_t)got;
    }
    file_close(&w->fd);
    w->spilled = 0;
    return true;
}

bool spill_release(spill_buffer *w, buffer *out, cf_error *error)
{
    if (!spill_check(w, error) || (w->fd >= 0 && !release_file(w, out, error)))
        return false;
    buffer_append(out, w->text.data, w->text.size);
    w->text.size = 0;
    return true;
}

void spill_free(spill_buffer *w)
{
    if (w->text.drain)
        file_close(&w->fd);
    buffer_free(&w->text);
}
