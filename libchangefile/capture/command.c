/* Running the command after sealing, and keeping track of the files that it has had. */
#include "capture/command.h"

#include "base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_PAUSE_SECONDS = 60,
    STOP_MILLISECONDS = 3000,  /* how long shipping may go on after a stop */
    SIGNAL_MILLISECONDS = 500, /* how long a command has to obey a signal */
    POLL_MILLISECONDS = 2,
};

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

/* These three return 0 or an errno, as posix_spawn does. The command keeps only our standard output and error. */
static int choose_descriptors(posix_spawn_file_actions_t *actions)
{
    DIR *open_ones = opendir("/proc/self/fd");
    int cause = open_ones ? 0 : errno;

    for (const struct dirent *entry; open_ones && !cause && (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        cause = fd > STDERR_FILENO ? posix_spawn_file_actions_addclose(actions, fd) : 0;
    }
    if (open_ones)
        closedir(open_ones);
    return cause ? cause : posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
}

/* It leads a process group, so that it can be ended with all that it has started. */
static int choose_attributes(posix_spawnattr_t *attributes)
{
    sigset_t signals;

    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    return posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
}

static int spawn_shell(pid_t *child, char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);

    int cause = choose_descriptors(&actions);
    cause = cause ? cause : choose_attributes(&attributes);
    cause = cause ? cause : posix_spawn(child, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static bool start(seal_command *command, cf_error *error)
{
    char *path = command->path.text;
    buffer script = {0};

    append_script(&script, command->text);

    char *const arguments[] = {"sh", "-c", (char *)buffer_text(&script), "sh", path, strrchr(path, '/') + 1, NULL};
    errno = script.failed ? ENOMEM : spawn_shell(&command->child, arguments);

    bool started = errno == 0 || fail_errno(error, "could not run the command after sealing");
    buffer_free(&script);
    return started;
}

/* The shell is reaped last, so until then its pid cannot come to name another group. */
void command_end(seal_command *command)
{
    static const int signals[] = {SIGTERM, SIGKILL};

    if (!command->child)
        return;
    for (size_t i = 0; i < LENGTH(signals); i++) {
        int64_t deadline = clock_milliseconds() + SIGNAL_MILLISECONDS;
        siginfo_t ended = {0};

        kill(-command->child, signals[i]);
        while (waitid(P_PID, (id_t)command->child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid &&
               clock_milliseconds() < deadline)
            clock_sleep(POLL_MILLISECONDS);
    }
    waitpid(command->child, NULL, WNOHANG);
    command->child = 0;
}

static bool is_there(const spool_path *path, cf_error *error)
{
    struct stat status;
    bool missing;

    return file_stat_regular(path->text, &status, &missing, error);
}

/* The next batch, or if that was pruned, the base that stands for it. */
static bool choose_file(seal_command *command, cf_error *error)
{
    const char *directory = command->directory;
    listing files;

    command->number = spool_control(command->spool)->handed_number + 1;
    command->path = batch_file(directory, command->number, BATCH_SEALED);
    if (is_there(&command->path, error))
        return true;
    if (!spool_list(directory, &files, error) || files.base < command->number)
        return false;
    command->number = files.base;
    command->path = batch_file(directory, files.base, BATCH_BASE);
    return is_there(&command->path, error);
}

/* CF_DONE while the command runs or is not due, CF_MORE when it has ended with `*status`. */
static cf_step poll_command(seal_command *command, int *status, cf_error *error)
{
    int raw;

    if (!command->child && clock_milliseconds() < command->retry_at)
        return CF_DONE;
    if (!command->child && !choose_file(command, error)) {
        *status = CF_FILE_MISSING;
        with_prefix(error, "the command after sealing cannot be given its next file: ");
        with_hint(error, "Restore the file from a copy.");
        return CF_MORE;
    }
    if (!command->child && !start(command, error))
        return CF_FAILED;

    pid_t ended = waitpid(command->child, &raw, WNOHANG);
    if (ended == 0)
        return CF_DONE;
    command->child = 0;
    if (ended < 0) {
        fail_errno(error, "could not wait for the command after sealing");
        return CF_FAILED;
    }
    *status = WIFEXITED(raw) ? WEXITSTATUS(raw) : 128 + WTERMSIG(raw);
    if (*status != 0) {
        fail(error, CF_ERROR_TEMPORARY, "the command after sealing failed for \"%s\" with status %d",
             command->path.text, *status);
        with_hint(error, "The spool is whole, and the next start tries again.");
    }
    return CF_MORE;
}

static bool has_files_to_ship(const seal_command *command)
{
    const control *spool = spool_control(command->spool);

    return command->text && *command->text && spool->ready && spool->handed_number < spool->sealed_number;
}

/* Goes as far as it can without waiting. If the command fails, that sets `*failed`, and `error` says how. */
static bool ship(seal_command *command, bool *failed, cf_error *error)
{
    for (*failed = false; !*failed && has_files_to_ship(command);) {
        int status = 0;
        cf_step step = poll_command(command, &status, error);

        if (step != CF_MORE)
            return step == CF_DONE;
        *failed = status != 0;
        command->failures = *failed ? command->failures : 0;
        if (!spool_record_command(command->spool, true,
                                  *failed ? spool_control(command->spool)->handed_number : command->number, status,
                                  error))
            return false;
    }
    return true;
}

bool command_finish(seal_command *command, cf_error *error)
{
    int64_t deadline = INT64_MAX;
    bool failed = false;

    for (command->retry_at = 0; !failed && clock_milliseconds() < deadline; clock_sleep(POLL_MILLISECONDS)) {
        if (!ship(command, &failed, error))
            return false;
        if (!has_files_to_ship(command))
            return true;
        if (deadline == INT64_MAX && observer_stops(command->observer))
            deadline = clock_milliseconds() + STOP_MILLISECONDS;
    }
    if (deadline == INT64_MAX) {
        error->code = CF_ERROR_TEMPORARY;
        return false;
    }
    command_end(command);
    if (failed)
        observer_log(command->observer, "warning: %s; the next start tries again", error->message);
    else
        observer_log(command->observer,
                     "ended the command after sealing, which had not finished \"%s\"; the next start runs it again",
                     command->path.text);
    return true;
}

bool command_poll(seal_command *command, cf_error *error)
{
    bool failed;

    if (!ship(command, &failed, error))
        return false;
    if (failed) {
        int seconds = command->failures < 6 ? 1 << command->failures++ : LONGEST_PAUSE_SECONDS;

        command->retry_at = clock_milliseconds() + seconds * INT64_C(1000);
        observer_log(command->observer, "warning: %s; trying again in %d s", error->message, seconds);
    }
    return true;
}

/* Once a command is forgotten, the next one begins with the oldest file, so that its copy is whole. */
bool command_begin(seal_command *command, cf_error *error)
{
    const char *text = command->text;
    const control *spool = spool_control(command->spool);

    if (!text && spool->has_command)
        observer_log(command->observer,
                     "warning: this spool's files wait for its on-seal command, and prune keeps them; "
                     "give that command again, or an empty one to do without");
    return !text || spool->has_command == (*text != '\0') ||
           spool_record_command(command->spool, *text != '\0', 0, 0, error);
}
