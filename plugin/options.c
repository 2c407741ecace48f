/* Parses the plugin's options. */
#include "options.h"

#include "report.h"

#include "commands/defrem.h"

#include <zstd.h>

enum { DEFAULT_LEVEL = 1 };

static bool set_compression(plugin_options *options, const char *value, cf_error *error)
{
    char *end = NULL;
    long level = pg_strcasecmp(value, "zstd") == 0 ? DEFAULT_LEVEL : -1;

    if (pg_strncasecmp(value, "zstd:", 5) == 0)
        level = strtol(value + 5, &end, 10);
    if (pg_strcasecmp(value, "none") == 0 || (level >= 1 && level <= ZSTD_maxCLevel() && (!end || !*end))) {
        options->compression_level = level < 0 ? 0 : (int)level;
        return true;
    }
    fail(error, CF_ERROR_USAGE, "unknown compression \"%s\"", value);
    return with_hint(error, "Valid values are none, zstd, and zstd:1 to zstd:%d.", ZSTD_maxCLevel());
}

static bool set_format_version(plugin_options *options, const char *value, cf_error *error)
{
    options->format = value[0] - '0';
    if (options->format >= 1 && options->format <= CF_FORMAT_VERSION && !value[1])
        return true;
    fail(error, CF_ERROR_USAGE, "unknown format version \"%s\"", value);
    return with_hint(error, "Valid values are 1 and 2.");
}

static bool set_lsn(cf_lsn *lsn, const char *value, cf_error *error)
{
    return (cf_lsn_parse(value, lsn) && *lsn != 0) || fail(error, CF_ERROR_USAGE, "\"%s\" is not an LSN", value);
}

static bool set_copy_from(plugin_options *options, const char *value, cf_error *error)
{
    return set_lsn(&options->copy_from, value, error);
}

static bool set_confirm(plugin_options *options, const char *value, cf_error *error)
{
    return set_lsn(&options->confirm, value, error);
}

/* Those beside the selector's. */
static const struct {
    const char *name;
    bool (*set)(plugin_options *options, const char *value, cf_error *error);
} own_options[] = {{"compression", set_compression},
                   {"format-version", set_format_version},
                   {"copy-from", set_copy_from},
                   {"confirm", set_confirm}};

static bool set_option(plugin_options *options, const char *typed, const char *value, cf_error *error)
{
    char *name = pstrdup(typed);

    for (char *c = name; (c = strchr(c, '_'));)
        *c = '-';

    cf_step taken = selector_add_option(options->selector, name, value, error);

    if (taken != CF_DONE)
        return taken == CF_MORE;
    for (size_t i = 0; i < LENGTH(own_options); i++)
        if (pg_strcasecmp(name, own_options[i].name) == 0)
            return own_options[i].set(options, value, error);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown pgrepack_fmt option \"%s\"", typed),
            errhint("Valid options are " SELECTOR_RULE_NAMES ", compression and format-version."));
}

void options_parse(plugin_options *options, List *list)
{
    ListCell *cell;

    options->compression_level = DEFAULT_LEVEL;
    options->format = 1;
    foreach (cell, list) {
        DefElem *given = lfirst(cell);
        cf_error error;

        if (!set_option(options, given->defname, given->arg ? server_to_utf8(defGetString(given)) : "", &error)) {
            with_prefix(&error, "invalid value for option \"%s\": ", given->defname);
            report_error(&error);
        }
    }
}
