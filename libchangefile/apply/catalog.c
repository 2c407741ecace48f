/* Answers the sync from the real target, and runs its statements there. */
#include "apply/catalog.h"

#include "apply/approval.h"
#include "apply/stored_tables.h"
#include "client/catalog.h"

static bool find_table(void *context, table_place place, const cf_table **found, cf_error *error)
{
    return target_find_table(((target_catalog *)context)->target, &place, 0, found, error);
}

static bool run(target *t, const ddl_statement *s, cf_error *error)
{
    const cf_object *table = s->about->after;

    if (!(s->flags & DDL_ROWS))
        return guarded_ddl(t, s->sql, s->flags & DDL_HAS_CODE, s->flags & DDL_SCANS, error);
    buffer_string(&t->session.sql, s->sql);
    return guarded_run(t, s->about->table, &(cf_table){.schema = table->schema, .name = table->name}, t->as_replica,
                       error);
}

/* A function's body may need the target's search path. Its expression is then read under that too. */
static bool needs_path(const ddl_statement *s, const cf_error *error)
{
    return (s->flags & DDL_HAS_CODE) && (s->flags & DDL_RUNS_CODE) &&
           (error_is(error, "42883") || error_is(error, "42P01") || error_is(error, "42704"));
}

/* A passing trouble is no reason to do without. */
static bool attempt(target *t, const ddl_statement *s, cf_error *error)
{
    session *connection = &t->session;
    cf_error cause;

    if (!s->otherwise && !(s->flags & (DDL_OPTIONAL | DDL_RUNS_CODE)))
        return run(t, s, error);
    if (!session_run(connection, "SAVEPOINT attempt", error))
        return false;
    if (run(t, s, error))
        return session_run(connection, "RELEASE attempt", error);
    cause = *error;
    if (error->code == CF_ERROR_TEMPORARY || !session_run(connection, "ROLLBACK TO attempt; RELEASE attempt", error))
        return false;
    if (needs_path(s, &cause))
        return approve_path(t, error) && run(t, &(ddl_statement){.sql = s->sql, .about = s->about}, error);
    if (s->otherwise)
        return attempt(t, &(ddl_statement){.sql = s->otherwise, .flags = s->flags, .about = s->about}, error);
    *error = cause;
    if (s->flags & DDL_OPTIONAL)
        observer_log(&t->options->observer, "warning: went on without \"%s\": %s", s->sql, cause.message);
    return s->flags & DDL_OPTIONAL;
}

static void log_statement(const target_catalog *c, const ddl_statement *s)
{
    if ((c->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) != CF_SNAPSHOT)
        observer_log(&c->target->options->observer, "%s", s->sql);
}

static bool try_together(void *context, const ddl_statement *first, size_t count, bool *have_run, cf_error *error)
{
    target_catalog *c = context;
    session *connection = &c->target->session;

    if (!session_run(connection, "SAVEPOINT together", error))
        return false;
    *have_run = true;
    for (size_t i = 0; *have_run && i < count; i++)
        *have_run = run(c->target, &first[i], error);
    if (!*have_run)
        return error->code != CF_ERROR_TEMPORARY &&
               session_run(connection, "ROLLBACK TO together; RELEASE together", error);
    for (size_t i = 0; i < count; i++)
        log_statement(c, &first[i]);
    c->statement_count += count;
    return session_run(connection, "RELEASE together", error);
}

static bool execute(void *context, const ddl_statement *s, cf_error *error)
{
    target_catalog *c = context;
    target *t = c->target;
    bool has_run = c->load && c->load->has_rows && (s->flags & DDL_ROWS); /* before those were loaded */
    bool done =
        (!(s->flags & DDL_APART) || t->options->dry_run || target_try_apart(t, s->sql, s->probe, &has_run, error)) &&
        (has_run || attempt(t, s, error));

    if (done)
        log_statement(c, s);
    if (!done && error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && strstr(error->message, "row-level")) {
        error->hint[0] = '\0';
        with_hint(error, "Apply must see every row. As a superuser, give its role the attribute BYPASSRLS.");
    }
    if (!done && error_is(error, "0A000") && strstr(error->message, "uses its row type"))
        with_hint(error,
                  "If the source has dropped that column or its table, drop it on the target too, and apply again.");
    c->statement_count++;
    return done;
}

static bool approve(void *context, const ddl_plan *plan, cf_error *error)
{
    return approve_plan(((target_catalog *)context)->target, plan, error);
}

/* The locks under which the plan was approved end with the commit. */
static bool build_ahead(void *context, ddl_plan *plan, size_t index, cf_error *error)
{
    target_catalog *c = context;

    if (c->load->stage == LOAD_SCHEMA)
        return true;
    c->statement_count++;
    return load_build(c->load, plan, index, error) && approve_plan(c->target, plan, error);
}

static void pass_over(void *context, const cf_object *object, const object_kind *kind)
{
    target_catalog *c = context;

    if (!c->sync.options.checks_only)
        unfollowed_note(c->unfollowed, object, kind, &c->target->options->observer);
}

static table_place map_table(void *context, const cf_table *table, int ancestor)
{
    bool shared;

    return mapping_place(((target_catalog *)context)->mapping, table, ancestor, &shared);
}

bool catalog_is_shared(target_catalog *c, const cf_table *source, uint32_t target_oid, bool *shared, buffer *hint,
                       cf_error *error)
{
    mapping_place(c->mapping, source, -1, shared);
    *shared = *shared || sync_merges(&c->sync, source, target_oid, true);
    if (!*shared && !c->store->began_with_snapshot && mapping_may_merge(c->mapping, source)) {
        *shared = true;
        if (hint)
            buffer_string(hint, "If the target has no rows but those that apply gave it, run this and apply again:\n"
                                "UPDATE changefile.positions SET began_with_snapshot = true;");
    }
    return *shared || stored_tables_find_other_claim(&c->store->state, source, target_oid, shared, hint, error);
}

static bool is_shared(void *context, const cf_table *source, uint32_t target_oid, bool *shared, cf_error *error)
{
    return catalog_is_shared(context, source, target_oid, shared, NULL, error);
}

void catalog_note_selection(target_catalog *c)
{
    c->sync.options.selective = c->sync.options.mapped || selection_chooses_tables(c->store->selection.now.whole);
}

void catalog_init(target_catalog *c)
{
    const cf_apply_options *options = c->target->options;

    c->describer = (object_describer){.ask = session_ask_catalog, .context = &c->target->session};
    c->sync.encoding = c->target->source->encoding;
    c->sync.options = (follow_options){
        .level = options->whole_schema ? FOLLOW_ALL : FOLLOW_TABLES,
        .drops = options->whole_schema || (options->sync_schema && options->drop),
        .omits_owners = options->omit_owners,
        .mapped = options->map_count > 0,
        .checks_only = !options->sync_schema && !options->whole_schema,
        .target_version = PQserverVersion(c->target->session.connection) / 10000,
    };
    c->sync.target = (schema_target){.context = c,
                                     .execute = execute,
                                     .try_together = try_together,
                                     .describer = &c->describer,
                                     .find_table = find_table,
                                     .map = map_table,
                                     .is_shared = is_shared,
                                     .approve = approve,
                                     .pass_over = pass_over};
}

void catalog_note_load(target_catalog *c, load *l)
{
    c->load = l;
    c->sync.options.builds_ahead = true;
    c->sync.target.build_ahead = build_ahead;
}

bool catalog_find(target_catalog *c, const cf_table *source, const cf_table **actual, bool *by_rule, cf_error *error)
{
    table_place place = mapping_place(c->mapping, source, -1, by_rule);

    *actual = NULL;
    return check_target_schema(place.schema, source, error) && target_find_table(c->target, &place, 0, actual, error);
}

void catalog_free(target_catalog *c)
{
    sync_free(&c->sync);
    objects_free(&c->describer);
}
