/* The user's command for each sealed file. It runs beside capture, in order, and again until it succeeds. */
#include "capture/capture.h"

#include "base/clock.h"

#include <errno.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_PAUSE_SECONDS = 60 };

/* The names are passed as arguments, so the shell never reads them as code. */
static void append_script(buffer *script, const char *command)
{
    char quote = 0;

    for (const char *at = command; *at; at++) {
        if (at[0] == '%' && (at[1] == 'p' || at[1] == 'f')) {
            const char *around = quote == '\'' ? "'" : "";
            const char *own = quote == '"' ? "" : "\"";

            buffer_printf(script, "%s%s${%c}%s%s", around, own, *++at == 'p' ? '1' : '2', own, around);
            continue;
        }
        if (*at == quote || (!quote && (*at == '\'' || *at == '"')))
            quote = (char)(quote ? 0 : *at);
        if (*at == '\\' && quote != '\'' && at[1])
            buffer_char(script, *at++);
        else
            at += at[0] == '%' && at[1] == '%';
        buffer_char(script, *at);
    }
}

static bool start(capture *c, spool_path *path, cf_error *error)
{
    buffer script = {0};

    append_script(&script, c->options->seal_command);

    char *const arguments[] = {"sh", "-c", (char *)buffer_text(&script), "sh", path->text, strrchr(path->text, '/') + 1,
                               NULL};
    errno = script.failed ? ENOMEM : posix_spawn(&c->command.child, "/bin/sh", NULL, NULL, arguments, environ);

    bool started = errno == 0 || fail_errno(error, "could not run the command after sealing");
    buffer_free(&script);
    return started;
}

static bool note_end(capture *c, int status, const spool_path *path, bool last_chance, cf_error *error)
{
    seal_command *command = &c->command;

    command->child = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == 0) {
        command->failures = 0;
        c->spool->control.handed_number++;
        return spool_save_control(c->spool, error);
    }
    fail(error, CF_ERROR_TEMPORARY, "the command after sealing failed for \"%s\" with status %d", path->text,
         WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    if (last_chance)
        return with_hint(error, "The spool is whole, and the next start tries again.");

    int seconds = command->failures < 6 ? 1 << command->failures++ : LONGEST_PAUSE_SECONDS;
    command->retry_at = clock_milliseconds() + seconds * INT64_C(1000);
    observer_log(c->observer, "warning: %s; trying again in %d s", error->message, seconds);
    return true;
}

bool command_tend(capture *c, bool wait, cf_error *error)
{
    control *spool = &c->spool->control;

    while (c->options->seal_command && spool->ready && spool->handed_number < spool->sealed_number) {
        spool_path path = batch_file(c->spool->directory, spool->handed_number + 1, BATCH_SEALED);
        int status = 0;

        if (!c->command.child && !wait && clock_milliseconds() < c->command.retry_at)
            return true;
        if (!c->command.child && access(path.text, F_OK) != 0 && errno == ENOENT) {
            spool->handed_number++; /* it was pruned */
            continue;
        }
        if (!c->command.child && !start(c, &path, error))
            return false;

        pid_t ended = waitpid(c->command.child, &status, wait ? 0 : WNOHANG);
        if (ended == 0)
            return true;
        if (ended < 0 && errno != EINTR)
            return fail_errno(error, "could not wait for the command after sealing");
        if (ended > 0 && !note_end(c, status, &path, wait, error))
            return false;
    }
    return true;
}
