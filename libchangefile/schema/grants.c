/* The trait "grants" has clauses such as SELECT, UPDATE TO "role" WITH GRANT OPTION, with semicolons between them. */
#include "schema/grants.h"

typedef struct clause {
    const char *privileges;
    const char *grantee;
    const char *grantor; /* NULL for the owner */
    bool grantable;
} clause;

static bool take_words(const char **at, const char *words)
{
    bool found = strncmp(*at, words, strlen(words)) == 0;

    *at += found ? strlen(words) : 0;
    return found;
}

static const char *take_role(arena *memory, const char **at)
{
    const char *start = *at;

    if (!take_words(at, "PUBLIC"))
        while (**at == '"' && strchr(*at + 1, '"'))
            *at = strchr(*at + 1, '"') + 1;
    return arena_text(memory, start, (size_t)(*at - start));
}

static bool take_clause(arena *memory, const char **at, clause *c)
{
    const char *to = strstr(*at, " TO ");

    if (!to)
        return false;
    c->privileges = arena_text(memory, *at, (size_t)(to - *at));
    *at = to + strlen(" TO ");
    c->grantee = take_role(memory, at);
    c->grantable = take_words(at, " WITH GRANT OPTION");
    c->grantor = take_words(at, " GRANTED BY ") ? take_role(memory, at) : NULL;
    take_words(at, ";");
    return true;
}

static const char *clauses_of(ddl_plan *p, subject about, cf_traits traits)
{
    const char *given = cf_trait_value(traits, "grants");

    return given ? given
           : about.wanted
               ? ""
               : ddl_text(p, about,
                          diff_has(about.of, KIND_FOR_PUBLIC) ? "ALL TO PUBLIC;ALL TO {owner}" : "ALL TO {owner}");
}

/* On a column, each privilege has its name. */
static const char *privileges_on(ddl_plan *p, subject about, const char *privileges)
{
    const char *comma = strchr(privileges, ',');

    if (!about.wanted)
        return privileges;
    if (!comma)
        return ddl_text(p, about, "%s (%c)", privileges);
    return ddl_text(p, about, "%s (%c),%s", arena_text(&p->diff->memory, privileges, (size_t)(comma - privileges)),
                    privileges_on(p, about, comma + 1));
}

static const char *unknown_privilege(const ddl_plan *p, const char *text)
{
    enum { FIRST_WITH_MAINTAIN = 17 };

    return text && p->diff->options->target_version < FIRST_WITH_MAINTAIN ? strstr(text, "MAINTAIN") : NULL;
}

static const char *known_privileges(ddl_plan *p, subject about, const char *privileges)
{
    const char *unknown = unknown_privilege(p, privileges);
    const char *rest = unknown ? unknown + strlen("MAINTAIN") : NULL;

    if (!unknown)
        return privileges;

    size_t before = (size_t)(unknown - privileges) - (unknown - privileges >= 2 && !*rest ? 2 : 0);

    return ddl_text(p, about, "%s%s", arena_text(&p->diff->memory, privileges, before), rest + strspn(rest, ", "));
}

static void grant_anew(ddl_plan *p, subject about, cf_traits *actual, cf_traits wanted)
{
    const char *keyword = about.of->kind->grant_keyword;
    const char *everyone = NULL;
    arena *memory = &p->diff->memory;
    clause c;

    for (const char *at = clauses_of(p, about, *actual); take_clause(memory, &at, &c);)
        everyone = everyone ? ddl_text(p, about, "%s, %s", everyone, c.grantee) : c.grantee;
    if (everyone)
        ddl_add(p, about, 0, "REVOKE %s ON %s %N FROM %s CASCADE", privileges_on(p, about, "ALL"), keyword, everyone);
    for (const char *at = clauses_of(p, about, wanted); take_clause(memory, &at, &c);) {
        const char *privileges = known_privileges(p, about, c.privileges);
        const char *grant = ddl_text(p, about, "GRANT %s ON %s %N TO %s%s", privileges_on(p, about, privileges),
                                     keyword, c.grantee, c.grantable ? " WITH GRANT OPTION" : "");

        if (!*privileges)
            continue;
        if (c.grantor)
            ddl_add(p, about, 0, "SET LOCAL ROLE %s; %s; SET LOCAL ROLE TO DEFAULT", c.grantor, grant);
        else
            ddl_add(p, about, 0, "%s", grant);
    }
    draft_copy(memory, actual, wanted, "grants");
}

void grants_follow(ddl_plan *p, object_diff *d)
{
    bool revoked = d->kind->grant_keyword &&
                   !(p->diff->again && unknown_privilege(p, object_trait(d->after, "grants"))) &&
                   !same_text(object_trait(d->actual, "grants"), object_trait(d->after, "grants"));

    if (revoked)
        grant_anew(p, WHOLE(d), &d->actual->traits, d->after->traits);

    /* Revoking on a table revokes on its columns too. */
    for (int i = 0; i < d->after->part_count; i++) {
        subject column = {d, &d->after->parts[i], draft_part(d->actual, d->after->parts[i].number)};
        const char *wanted = part_trait(column.wanted, "grants");

        if (column.actual && d->kind->grant_keyword &&
            ((revoked && wanted) || !same_text(part_trait(column.actual, "grants"), wanted)))
            grant_anew(p, column, &column.actual->traits, column.wanted->traits);
    }
}
