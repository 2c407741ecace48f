/* Finds the command and runs it. */
#include "options.h"
#include "terminal.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

const command *const commands[] = {
    &dump_command,   &info_command,   &verify_command,  &capture_command, &resnapshot_command, &status_command,
    &apply_command,  &filter_command, &compact_command, &undo_command,    &recover_command,    &prune_command,
    &forget_command, &clone_command,  &compare_command, &cutover_command, &publish_command,    NULL};

static const command *find_command(const char *name)
{
    for (const command *const *each = commands; *each; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

static bool is_one_of(const char *word, const char *long_form, const char *short_form)
{
    return strcmp(word, long_form) == 0 || strcmp(word, short_form) == 0;
}

/* -1 if it is not about the program itself. */
static int answer_about_program(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    const command *named = find_command(first);

    if (is_one_of(first, "--help", "-h") || strcmp(first, "help") == 0)
        print_help(argc > 2 ? find_command(argv[2]) : NULL);
    else if (is_one_of(first, "--version", "-V"))
        printf("changecat (pgrepack_fmt) %s\nreads and writes format versions 1 to %d\n", cf_version(),
               CF_FORMAT_VERSION);
    else if (strcmp(first, "--print-manual") == 0)
        print_manual();
    else if (strcmp(first, "--print-completion") == 0)
        print_completion();
    else if (argc == 1)
        usage_error(NULL, "no command or input is named");
    else if (!named && argc > 2 && !strpbrk(first, "-./") && access(first, F_OK) != 0)
        usage_error(NULL, "\"%s\" is neither a command nor a file", first);
    else
        return -1;
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    int status = answer_about_program(argc, argv);

    if (status < 0) {
        const command *named = find_command(argv[1]);
        arguments args =
            named ? parse_arguments(named, argc - 1, argv + 1) : parse_arguments(&dump_command, argc, argv);

        args.program_arguments = argv;
        terminal.quiet = has_option(&args, OPT_QUIET);
        if (has_option(&args, OPT_HELP))
            print_help(args.command);
        status = has_option(&args, OPT_HELP) ? EXIT_DONE : args.command->run(&args);
    }
    return finish_output(status);
}
