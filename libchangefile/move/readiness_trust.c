/* Asks what capture and apply will ask about other people's code, and makes one finding of the answers. */
#include "apply/approval.h"
#include "move/readiness_parts.h"

typedef struct distrust {
    buffer roles; /* as the option takes them, with a comma before and after each */
    cf_error what;
} distrust;

static void add_roles(buffer *roles, const char *list)
{
    buffer one = {0};

    for (const char *end = list; *list; list = end += *end == ',') {
        for (bool is_quoted = false; *end && (is_quoted || *end != ','); end++)
            is_quoted ^= *end == '"';
        buffer_reset(&one);
        buffer_printf(&one, ",%.*s,", (int)(end - list), list);
        if (!strstr(buffer_text(roles), buffer_text(&one)))
            buffer_string(roles, buffer_text(&one) + (roles->size > 0));
    }
    buffer_free(&one);
}

/* False if the error is another. */
static bool note_refusal(distrust *d, const char *side, const cf_error *error)
{
    size_t known = d->roles.size;

    if (error->reason != CF_REASON_UNTRUSTED)
        return false;
    add_roles(&d->roles, error->facts[0]);
    if (d->roles.size > known) {
        const char *creation = strchr(error->hint, '\n');

        with_detail(&d->what, "On the %s, %s.", side, error->message);
        if (creation)
            with_hint(&d->what, "%s", creation + 1);
    }
    return true;
}

static bool ask_about_tables(distrust *d, session *s, const char *side, trust_subject *tables, const buffer *trusted,
                             const char *purpose, cf_error *error)
{
    if (tables->tables.size == 0)
        return true;

    PGresult *result = trust_ask(s, tables, trusted, purpose, error);
    bool done = result && (PQntuples(result) == 0 || trust_fail(s, result, error) || note_refusal(d, side, error));

    PQclear(result);
    /* A schema that the role may not use has a finding of its own. */
    return done || error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE);
}

static bool ask_about_objects(inspection *in, distrust *d, cf_error *error)
{
    target *t = &in->target;
    buffer label = {0};
    map seen = {0};
    bool done = true;

    EACH_OBJECT (object, in) {
        const object_kind *kind = kind_of(object);
        const char *authors = approval_authors(object, kind, t->options->omit_owners, kind->flags & KIND_RUNS_CODE);

        if (!done || !authors || object_trait(object, "extension") || map_get(&seen, schema_hash(authors)))
            continue;
        buffer_reset(&label);
        buffer_printf(&label, "%s %s", object->kind, object->name);
        done = map_put(&seen, schema_hash(authors), in, error) &&
               (trust_check_authors(&t->session, buffer_text(&label), authors, &t->trusted_roles, error) ||
                note_refusal(d, "target", error));
    }
    buffer_free(&label);
    map_free(&seen, NULL);
    return done;
}

static void report(inspection *in, distrust *d)
{
    const char *given = in->asked->options->trust;

    d->roles.size--;
    with_prefix(&d->what, "code of %s", buffer_text(&d->roles) + 1);
    buffer_char(&d->roles, ',');
    add_roles(&d->roles, given ? given : "");
    d->roles.size--;
    with_facts(&d->what, CF_REASON_UNTRUSTED, buffer_text(&d->roles) + 1, "");
    findings_report(&in->findings, true, &d->what);
}

static bool find_trusted(inspection *in, session *s, const char *side, buffer *roles, bool *are_known, cf_error *error)
{
    if (trust_find_roles(s, in->asked->options->trust, roles, error))
        return true;
    *are_known = false;
    with_prefix(error, "on the %s: ", side);
    with_hint(error, "Create it there, or do not name it.");
    return findings_take_refusal(&in->findings, error);
}

bool inspect_trust(inspection *in, cf_error *error)
{
    session *source = &in->source.server.sql;
    target *t = &in->target;
    buffer on_source = {0};
    distrust d = {0};
    bool are_known = true;

    fail(&d.what, CF_ERROR_REFUSED, " would run with the rights of the clone's roles");
    with_hint(&d.what, "Connect as the owner of that code.");

    bool done =
        (!in->asked->needs_snapshot || find_trusted(in, source, "source", &on_source, &are_known, error)) &&
        find_trusted(in, &t->session, "target", &t->trusted_roles, &are_known, error) &&
        (!are_known ||
         (ask_about_tables(&d, source, "source", &in->queried, &on_source, TRUST_TO_READ, error) &&
          ask_about_tables(&d, &t->session, "target", &in->existing, &t->trusted_roles, TRUST_TO_ALTER, error) &&
          ask_about_objects(in, &d, error))) &&
        buffer_check(&d.roles, error);

    if (done && d.roles.size > 0)
        report(in, &d);
    buffer_free(&d.roles);
    buffer_free(&on_source);
    return done;
}
