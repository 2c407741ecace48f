/* --help, the man page and bash completion. */
#include "options.h"

#include <stdio.h>
#include <string.h>

#define TAGLINE "read, verify, capture and replay PostgreSQL change files"
#define INPUTS "INPUT is a change file, a spool directory, or - for standard input."
#define EXIT_STATUSES "0 done, 1 failed and a retry will not help, 2 wrong usage, 3 failed and a retry may help."

enum { HELP_COLUMN = 32 };

static void print_option(const option_spec *spec)
{
    bool optional = value_is_optional((option_id)(spec - option_specs));
    int width = printf("  %c%c%c --%s%s%s%s", spec->letter ? '-' : ' ', spec->letter ? spec->letter : ' ',
                       spec->letter ? ',' : ' ', spec->name,
                       optional      ? "[="
                       : spec->value ? " "
                                     : "",
                       spec->value ? spec->value : "", optional ? "]" : "");

    printf("%s%*s%s\n", width < HELP_COLUMN ? "" : "\n", width < HELP_COLUMN ? HELP_COLUMN - width : HELP_COLUMN, "",
           spec->help);
}

static void print_indented(const char *lines)
{
    for (size_t length; *lines; lines += length + (lines[length] != '\0')) {
        length = strcspn(lines, "\n");
        printf("  %.*s\n", (int)length, lines);
    }
}

void print_help(const command *c)
{
    if (c) {
        printf("Usage: changecat %s %s\n\n%s\n\nOptions:\n", c->name, c->synopsis, c->summary);
        for (size_t i = 0; command_option(c, i); i++)
            print_option(&option_specs[command_option(c, i)]);
        puts("\nExamples:");
        print_indented(c->examples);
        return;
    }
    puts("changecat: " TAGLINE
         "\n\nUsage: changecat [COMMAND] [OPTION]... INPUT...\n\nCommands (dump is the default):");
    for (const command *const *each = commands; *each; each++)
        printf("  %-12s%s\n", (*each)->name, (*each)->summary);
    puts("\n" INPUTS "\n\"changecat COMMAND --help\" lists a command's options; --version gives the release.\nExit "
         "status: " EXIT_STATUSES "\n\nExamples:");
    print_indented("changecat changes.chg\n"
                   "changecat capture -d source --slot archive --create-slot -D spool/\n"
                   "changecat apply -d target --follow spool/\n"
                   "changecat undo --xid 7731 -o fix.chg spool/");
}

static void print_roff(const char *text)
{
    for (; text && *text; text++)
        printf(*text == '-' ? "\\-" : *text == '\'' ? "\\(aq" : *text == '\\' ? "\\e" : "%c", *text);
}

static void print_manual_section(const command *c)
{
    printf(".SS changecat %s ", c->name);
    print_roff(c->synopsis);
    putchar('\n');
    print_roff(c->summary);
    for (size_t i = 0; command_option(c, i) != OPT_HELP; i++) {
        const option_spec *spec = &option_specs[command_option(c, i)];

        printf(spec->letter ? "\n.TP\n\\fB\\-%c\\fR, \\fB\\-\\-" : "\n.TP\n\\fB\\-\\-", spec->letter);
        print_roff(spec->name);
        printf(value_is_optional((option_id)(spec - option_specs)) ? "\\fR[=\\fI%s\\fR]\n" : "\\fR \\fI%s\\fR\n",
               spec->value ? spec->value : "");
        print_roff(spec->help);
    }
    puts("\n.PP\n.EX");
    print_roff(c->examples);
    puts("\n.EE");
}

void print_manual(void)
{
    printf(".TH CHANGECAT 1 \"\" \"pgrepack_fmt %s\"\n.SH NAME\nchangecat \\- " TAGLINE "\n.SH SYNOPSIS\n.B changecat\n"
           "[\\fICOMMAND\\fR] [\\fIOPTION\\fR]... \\fIINPUT\\fR...\n.SH DESCRIPTION\n",
           cf_version());
    print_roff(INPUTS " The default command is dump.");
    puts("\n.SH COMMANDS");
    for (const command *const *each = commands; *each; each++)
        print_manual_section(*each);
    puts(".SH EXIT STATUS\n" EXIT_STATUSES
         "\n.SH ENVIRONMENT\nlibpq's variables, such as PGHOST; TZ for times; TMPDIR for temporary files; NO_COLOR.\n"
         ".SH SEE ALSO\n.BR pg_recvlogical (1)");
}

static void print_choices(const command *c, const option_spec *spec)
{
    printf("    '%s --%s') words='", c->name, spec->name);
    for (const char *at = spec->value; *at; at++)
        putchar(*at == '|' ? ' ' : *at);
    puts("' ;;");
}

void print_completion(void)
{
    puts("# bash completion for changecat\n_changecat() {\n    local word=${COMP_WORDS[COMP_CWORD]} command=dump "
         "words=''");
    printf("    local commands='");
    for (const command *const *each = commands; *each; each++)
        printf("%s ", (*each)->name);
    puts("'\n    [[ $COMP_CWORD -gt 1 && \" $commands\" == *\" ${COMP_WORDS[1]} \"* ]] && command=${COMP_WORDS[1]}\n"
         "    [[ $COMP_CWORD -eq 1 ]] && words=$commands\n"
         "    case \"$command $([[ $word == -* ]] || echo \"${COMP_WORDS[COMP_CWORD - 1]}\")\" in");
    for (const command *const *each = commands; *each; each++) {
        printf("    '%s ') words='", (*each)->name);
        for (size_t i = 0; command_option(*each, i); i++)
            printf("--%s ", option_specs[command_option(*each, i)].name);
        puts("' ;;");
        for (size_t i = 0; command_option(*each, i); i++) {
            const option_spec *spec = &option_specs[command_option(*each, i)];

            if (spec->value && strchr(spec->value, '|') && !value_is_optional((option_id)(spec - option_specs)))
                print_choices(*each, spec);
        }
    }
    puts("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n}\ncomplete -o default -F "
         "_changecat changecat");
}
