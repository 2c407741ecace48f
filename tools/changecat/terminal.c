/* Prints messages, errors, progress and JSON lines, and notes a signal to stop. */
#include "terminal.h"

#include "advice.h"
#include "options.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROGRESS_MICROSECONDS = 200000 };

struct terminal terminal;

static volatile sig_atomic_t stop_asked;
static bool progress_is_shown;
static cf_time progress_began;
static cf_time progress_shown_at;
static cf_text *converter;
static cf_json *json_writer;

void clear_progress(void)
{
    if (progress_is_shown)
        fputs("\r\x1b[K", stderr);
    progress_is_shown = false;
}

/* Later lines of a text stand alone, so that statements can be copied. */
static void print_line(const char *kind, const char *text)
{
    clear_progress();
    if (*text)
        fprintf(stderr, "%s%schangecat: %s%s\n", terminal.timestamps ? cf_time_label(cf_time_now()).text : "",
                terminal.timestamps ? " " : "", kind, text);
}

void say(const char *format, ...)
{
    char line[4096];
    va_list list;

    va_start(list, format);
    vsnprintf(line, sizeof line, format, list);
    va_end(list);
    if (!terminal.quiet)
        print_line("", line);
}

static int report_as(const char *kind, const cf_error *error)
{
    fflush(stdout);
    print_line(kind, error->message);
    print_line("detail: ", error->detail);

    /* Statements come last, so that they can be copied. */
    bool has_statements = strchr(error->hint, '\n');
    const char *advice = advice_for(error);

    if (has_statements && strncmp(advice, "Or ", strlen("Or ")) == 0)
        print_line("hint: Instead of the statements below, ", advice + strlen("Or "));
    else
        print_line("hint: ", has_statements ? advice : error->hint);
    print_line("hint: ", has_statements ? error->hint : advice);
    return error->code == CF_ERROR_USAGE       ? EXIT_USAGE
           : error->code == CF_ERROR_TEMPORARY ? EXIT_TRY_AGAIN
                                               : EXIT_FAILED;
}

int report(const cf_error *error)
{
    return report_as("error: ", error);
}

int report_warning(const cf_error *warning)
{
    return terminal.quiet ? EXIT_DONE : report_as("warning: ", warning);
}

void out_of_memory(void)
{
    print_line("error: ", "out of memory");
    exit(EXIT_TRY_AGAIN);
}

static void log_line(void *context, const char *line)
{
    (void)context;
    say("%s", line);
}

static void show_progress(void *context, const cf_progress *progress)
{
    cf_time now = cf_time_now();

    (void)context;
    if (now - progress_shown_at < PROGRESS_MICROSECONDS)
        return;
    progress_shown_at = now;

    double seconds = (double)(now - progress_began) / 1e6;
    fprintf(stderr, "\r\x1b[K%llu rows, %.0f a second", (unsigned long long)progress->changes,
            (double)progress->changes / seconds);
    if (progress->done > 0 && progress->done < progress->total)
        fprintf(stderr, ", %d%%, %s left", (int)(100 * progress->done / progress->total),
                duration_label(seconds * (double)(progress->total - progress->done) / (double)progress->done).text);
    progress_is_shown = true;
}

bool stop_was_asked(void)
{
    return stop_asked;
}

static bool should_stop(void *context)
{
    (void)context;
    return stop_asked;
}

static void ask_to_stop(int signal_number)
{
    (void)signal_number;
    stop_asked = true;
}

cf_observer terminal_observer(void)
{
    /* A second signal ends the program at once, which is safe too. */
    struct sigaction action = {.sa_handler = ask_to_stop, .sa_flags = (int)SA_RESETHAND};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    signal(SIGXFSZ, SIG_IGN);
    progress_began = progress_shown_at = cf_time_now();
    return (cf_observer){NULL, log_line, !terminal.quiet && isatty(STDERR_FILENO) ? show_progress : NULL, should_stop};
}

const char *safe_text(const char *text, const char *encoding)
{
    const char *result = converter || (converter = cf_text_create()) ? cf_name_text(converter, text, encoding) : NULL;

    if (!result)
        out_of_memory();
    return result;
}

cf_json *begin_json_line(void)
{
    if (!json_writer && !(json_writer = cf_json_create()))
        out_of_memory();
    cf_json_open(json_writer, NULL, '{');
    return json_writer;
}

void end_json_line(cf_json *json, FILE *out)
{
    cf_json_close(json, '}');

    const char *text = cf_json_finish(json);
    if (!text)
        out_of_memory();
    fprintf(out, "%s\n", text);
}

cf_label size_label(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    double size = (double)bytes;
    size_t unit = 0;
    cf_label label;

    for (; size >= 10000 && unit + 1 < LENGTH(units); unit++)
        size /= 1024;
    snprintf(label.text, sizeof label.text, "%.*f %s", unit > 0 && size < 100, size, units[unit]);
    return label;
}

cf_label duration_label(double seconds)
{
    cf_label label;

    if (seconds < 120)
        snprintf(label.text, sizeof label.text, "%.1f s", seconds);
    else
        snprintf(label.text, sizeof label.text, seconds < 7200 ? "%.0f min" : "%.1f h",
                 seconds / (seconds < 7200 ? 60 : 3600));
    return label;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool write_standard_output(void *context, const void *bytes, size_t size)
{
    (void)context;
    return fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
}

int finish_output(int status)
{
    clear_progress();
    cf_text_free(converter);
    cf_json_free(json_writer);
    if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_DONE)
        return status;
    fprintf(stderr, "changecat: error: could not write the output: %s\n", strerror(errno));
    return EXIT_TRY_AGAIN;
}
