/* Writes a consumer's output, makes sure of it, and then confirms its position. */
#include "dump_consumer.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOVE_MICROSECONDS = 1000000, PATIENCE_MILLISECONDS = 3000 };

bool dump_consumer_open(dump_consumer *d, inputs *in, cf_printer *printer)
{
    const char *name = option_value(in->args, OPT_CONSUMER);

    if (!name)
        return true;

    cf_observer observer = terminal_observer();

    *d = (dump_consumer){.printer = printer, .moved_at = cf_time_now()};
    return (d->consumer = cf_consumer_open(in->reader, name, &observer, &in->error)) != NULL;
}

bool write_patiently(void *context, const void *bytes, size_t size)
{
    (void)context;
    for (size_t done = 0; done < size;) {
        bool stopping = stop_was_asked();

        if (stopping && poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, PATIENCE_MILLISECONDS) == 0) {
            errno = EINTR;
            return false;
        }

        ssize_t written = write(STDOUT_FILENO, (const char *)bytes + done,
                                stopping && size - done > PIPE_BUF ? PIPE_BUF : size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

static bool pipe_was_left_unread(void)
{
    struct pollfd output = {STDOUT_FILENO, 0, 0};
    int unread = 0;

    return poll(&output, 1, 0) > 0 && ioctl(STDOUT_FILENO, FIONREAD, &unread) == 0 && unread > 0;
}

static bool make_sure_of_output(cf_error *error)
{
    struct stat status;
    int cause = fstat(STDOUT_FILENO, &status) != 0                     ? errno
                : S_ISREG(status.st_mode) && fsync(STDOUT_FILENO) != 0 ? errno
                : S_ISFIFO(status.st_mode) && pipe_was_left_unread()   ? EPIPE
                                                                       : 0;

    if (cause) {
        *error = (cf_error){.code = CF_ERROR_TEMPORARY};
        snprintf(error->message, sizeof error->message, "could not write the output: %s", strerror(cause));
    }
    return !cause;
}

/* A failed fsync may succeed the next time, without the data. So no move is tried twice. */
static bool move(dump_consumer *d, cf_error *error)
{
    d->has_printed = false;
    d->moved_at = cf_time_now();
    return cf_printer_flush(d->printer, error) && make_sure_of_output(error) &&
           cf_consumer_confirm(d->consumer, &d->printed, error);
}

bool dump_consumer_note(dump_consumer *d, cf_error *error)
{
    if (!d->consumer)
        return true;
    d->printed = cf_consumer_reached(d->consumer);
    d->has_printed = true;
    return llabs(cf_time_now() - d->moved_at) < MOVE_MICROSECONDS || move(d, error);
}

bool dump_consumer_close(dump_consumer *d, cf_error *error)
{
    bool done = !d->has_printed || move(d, error);

    cf_consumer_close(d->consumer);
    return done;
}
