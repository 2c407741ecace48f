/* Keeps only as many names and statements as a finding can show. */
#include "move/readiness_findings.h"

#include <xxhash.h>

enum { MOST_NAMES = 5, MOST_STATEMENT_BYTES = 2500 };

void findings_report(findings *f, bool stops, const cf_error *what)
{
    const cf_observer *observer = &f->options->observer;

    f->count++;
    f->stop_count += stops;
    if (f->options->report_finding) {
        f->options->report_finding(observer->context, &(cf_finding){stops, what});
        return;
    }
    observer_log(observer, "%s: %s", stops ? "error" : "warning", what->message);
    for (const char *line = what->hint; *line;) {
        size_t size = strcspn(line, "\n");

        observer_log(observer, "hint: %.*s", (int)size, line);
        line += size + (line[size] != '\0');
    }
}

bool findings_take_refusal(findings *f, const cf_error *error)
{
    if (error_is(error, SQLSTATE_CONNECTION_LOST) || observer_stops(&f->options->observer))
        return false;
    findings_report(f, true, error);
    return true;
}

static bool is_new(culprits *c, const char *text)
{
    uint64_t hash = XXH3_64bits(text, strlen(text));

    if (map_get(&c->seen, hash))
        return false;
    c->names.failed |= !map_put(&c->seen, hash, c, &(cf_error){0});
    return true;
}

void culprits_add(culprits *c, const char *name, const char *statement)
{
    if (is_new(c, name) && c->count++ < MOST_NAMES)
        buffer_printf(&c->names, "%s%s", c->count > 1 ? ", " : "", name);
    if (!statement || !*statement || !is_new(c, statement))
        return;
    if (c->statements.size + strlen(statement) > MOST_STATEMENT_BYTES)
        c->has_more_statements = true;
    else
        buffer_printf(&c->statements, "\n%s", statement);
}

void culprits_add_object(culprits *c, const cf_object *object)
{
    buffer name = {0};

    buffer_printf(&name, "%s %s%s%s", object->kind, object->schema, *object->schema ? "." : "", object->name);
    culprits_add(c, buffer_text(&name), NULL);
    buffer_free(&name);
}

bool culprits_word(findings *f, culprits *c, const fault *kind, cf_error *what)
{
    bool has_any = c->count > 0;

    if (c->count > MOST_NAMES)
        buffer_printf(&c->names, " and %zu more", c->count - MOST_NAMES);

    span text = charset_to_utf8(&f->converter, f->encoding, buffer_span(&c->names));

    fail(what, CF_ERROR_REFUSED, "%s%zu %s%s%s: %.*s", kind->before, c->count, kind->noun, c->count == 1 ? "" : "s",
         kind->after, (int)text.size, text.data);
    text = charset_to_utf8(&f->converter, f->encoding, buffer_span(&c->statements));
    if (kind->hint)
        with_hint(what, "%s%.*s", kind->hint, (int)text.size, text.data);
    if (c->has_more_statements)
        with_hint(what, "Do the same for the others.");
    with_reason(what, kind->reason);
    buffer_free(&c->names);
    buffer_free(&c->statements);
    map_free(&c->seen, NULL);
    *c = (culprits){0};
    return has_any;
}

void culprits_report(findings *f, culprits *c, const fault *kind)
{
    cf_error what;

    if (culprits_word(f, c, kind, &what))
        findings_report(f, kind->stops, &what);
}

bool findings_report_rows(findings *f, PGresult *result, const fault *kind)
{
    culprits c = {0};

    for (int i = 0; i < PQntuples(result); i++)
        culprits_add(&c, PQgetvalue(result, i, 0), PQgetvalue(result, i, 1));
    culprits_report(f, &c, kind);
    PQclear(result);
    return result != NULL;
}
