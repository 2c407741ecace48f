/* Prints a clone's findings, and repeats connections in hints. */
#include "moving.h"

#include "advice.h"
#include "terminal.h"

#include <stdio.h>
#include <string.h>

void print_finding(void *context, const cf_finding *finding)
{
    (void)context;
    (finding->stops ? report : report_warning)(finding->what);
}

static const char *option_words(const char *flag, const char *word)
{
    size_t size = strlen(flag) + strlen(word) + 3;
    char *words = lasting_memory(size, 1);

    snprintf(words, size, " %s %s", flag, word);
    return words;
}

const char *trust_words(const arguments *args)
{
    const char *roles = option_list(args, OPT_TRUST);

    return roles ? option_words("--trust", shell_word(roles)) : "";
}

const char *connection_words(const arguments *args, option_id id, const char *flag)
{
    const char *given = option_value(args, id);

    if (!given)
        return "";

    const char *user_end = strstr(given, "://") ? strrchr(given, '@') : NULL;
    bool has_password = strstr(given, "password") || (user_end && strchr(strstr(given, "://") + 3, ':') &&
                                                      strchr(strstr(given, "://") + 3, ':') < user_end);

    return option_words(flag, !has_password ? shell_word(given) : id == OPT_SOURCE ? "SOURCE" : "TARGET");
}
