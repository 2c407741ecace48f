/* The statements that would mend a target, as an error's hint. They come from the follower that --sync-schema uses. */
#include "apply/applier.h"

#include "base/escape.h"
#include "codec/table.h"
#include "schema/assumed.h"
#include "schema/ddl.h"
#include "schema/type.h"

/* The real target, with the effect of the statements so far laid over it. */
typedef struct rehearsal {
    assumed_target assumed; /* first, so that one context serves both */
    schema_target overlay;
    schema_target real;
    const char *encoding;
    charset names;
    cf_error *error;
    int count;
} rehearsal;

static void add_statement(void *context, const char *sql, bool apart)
{
    rehearsal *r = context;
    span text = charset_to_utf8(&r->names, r->encoding, span_of(sql));

    (void)apart;
    if (r->count++ == 0)
        with_hint(r->error, "Run this on the target and then apply again:");
    with_reason(r->error, CF_REASON_SCHEMA_DIFFERS);
    with_hint(r->error, "%.*s;", (int)text.size, text.data);
}

static bool find_table(void *context, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error)
{
    rehearsal *r = context;

    if (r->overlay.find_table(context, place, oid, found, error) && *found)
        return true;
    if (!r->real.find_table(r->real.context, place, oid, found, error))
        return false;

    /* It has been renamed in the rehearsal. */
    if (*found && map_get(&r->assumed.tables, (*found)->oid))
        table_assign(found, NULL);
    return true;
}

static bool find_type(void *context, const cf_type_name *type, bool *exists, buffer *labels, cf_error *error)
{
    rehearsal *r = context;

    if (type->kind == 'e' && r->overlay.find_type(context, type, exists, labels, error) && *exists)
        return true;
    return r->real.find_type(r->real.context, type, exists, labels, error);
}

static bool find_schema(void *context, const char *schema, bool *exists, cf_error *error)
{
    rehearsal *r = context;

    return r->overlay.find_schema(context, schema, exists, error) &&
           (*exists || r->real.find_schema(r->real.context, schema, exists, error));
}

static bool primary_key_name(void *context, const cf_table *actual, buffer *name, cf_error *error)
{
    rehearsal *r = context;

    return r->real.primary_key_name(r->real.context, actual, name, error);
}

static table_place map_table(void *context, const cf_table *table, int ancestor)
{
    rehearsal *r = context;

    return r->real.map(r->real.context, table, ancestor);
}

static bool is_shared(void *context, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error)
{
    rehearsal *r = context;

    return r->real.is_shared(r->real.context, source, actual, shared, error);
}

static void start_rehearsal(applier *a, rehearsal *r, cf_error *error)
{
    *r = (rehearsal){.assumed = {.emit = add_statement, .context = r},
                     .real = a->follower.target,
                     .encoding = a->source.encoding,
                     .error = error};
    r->overlay = a->follower.target = assumed_interface(&r->assumed);
    a->follower.target.find_table = find_table;
    a->follower.target.find_type = find_type;
    a->follower.target.find_schema = find_schema;
    a->follower.target.primary_key_name = primary_key_name;
    a->follower.target.map = map_table;
    a->follower.target.is_shared = is_shared;
}

static void end_rehearsal(applier *a, rehearsal *r)
{
    a->follower.target = r->real;
    assumed_free(&r->assumed);
    charset_free(&r->names);
}

bool hint_at_schema(applier *a, cf_error *error)
{
    cf_error obstacle;
    rehearsal r;

    /* The follower's memory is of the rehearsal from here on, so nothing more may be committed. */
    a->halted = true;
    start_rehearsal(a, &r, error);
    if (!follow_events(&a->follower, &a->events, &obstacle))
        with_hint(error, "Also, %s. %s", obstacle.message, obstacle.hint);
    end_rehearsal(a, &r);
    return false;
}

void hint_at_labels(applier *a, const apply_table *t, cf_error *error)
{
    const cf_table *source = t->target.source;
    cf_error ignored;
    rehearsal r;

    start_rehearsal(a, &r, error);
    for (int i = 0; i < source->column_count; i++)
        if (source->columns[i].label_count > 0)
            ddl_ensure_type(&a->follower, source, NULL, &source->columns[i], &ignored);
    end_rehearsal(a, &r);
}

void hint_at_privileges(applier *a, const cf_table *actual, cf_error *error)
{
    if (!error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) || !strstr(error->message, "permission denied"))
        return;
    buffer_reset(&a->scratch);
    escape_qualified(&a->scratch, actual->schema, actual->name);
    buffer_string(&a->scratch, " TO ");
    escape_identifier(&a->scratch, PQuser(a->session.connection));
    with_hint(error, "As its owner: GRANT SELECT, INSERT, UPDATE, DELETE ON %s;", buffer_text(&a->scratch));
}

void hint_at_types(applier *a, const apply_table *t, int only_column, cf_error *error)
{
    const cf_table *source = t->target.source;
    buffer *sql = &a->scratch;

    for (int i = 0; i < source->column_count; i++) {
        const cf_column *actual = &t->actual->columns[cf_table_find_column(t->actual, source->columns[i].name)];

        if (type_same(&actual->type, &source->columns[i].type) || (only_column >= 0 && i != only_column) ||
            (actual->storage == CF_TEXT && actual->base_type.modifier < 0))
            continue;
        buffer_reset(sql);
        buffer_printf(sql, "ALTER TABLE %s ALTER COLUMN %s TYPE ", t->target.name, t->target.columns[i].name);
        type_append_sql(sql, &source->columns[i].type, true);
        if (!(actual->storage == source->columns[i].storage && actual->storage != CF_OTHER) &&
            !(storage_is_number(actual->storage) && storage_is_number(source->columns[i].storage))) {
            buffer_printf(sql, " USING %s::text::", t->target.columns[i].name);
            type_append_sql(sql, &source->columns[i].type, true);
        }
        with_hint(error, "%s;", buffer_text(sql));
    }
}
