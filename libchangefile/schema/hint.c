/* Rehearses a sync against the real target, with the effect of its statements laid over that. */
#include "schema/hint.h"

#include "base/charset.h"
#include "codec/table.h"
#include "schema/create.h"
#include "schema/model.h"
#include "schema/sync.h"

typedef struct rehearsal {
    target_model model; /* first, so that one context serves both */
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
    if (*found && map_get(&r->model.tables, (*found)->oid))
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

static void start_rehearsal(schema_sync *f, const char *encoding, rehearsal *r, cf_error *error)
{
    *r = (rehearsal){
        .model = {.emit = add_statement, .context = r}, .real = f->target, .encoding = encoding, .error = error};
    r->overlay = f->target = model_interface(&r->model);
    f->target.find_table = find_table;
    f->target.find_type = find_type;
    f->target.find_schema = find_schema;
    f->target.primary_key_name = primary_key_name;
    f->target.map = map_table;
    f->target.is_shared = is_shared;
}

static void end_rehearsal(schema_sync *f, rehearsal *r)
{
    f->target = r->real;
    model_free(&r->model);
    charset_free(&r->names);
}

void hint_at_events(schema_sync *f, const buffer *events, const char *encoding, cf_error *error)
{
    cf_error obstacle;
    rehearsal r;

    start_rehearsal(f, encoding, &r, error);
    if (!sync_follow(f, events, &obstacle))
        with_hint(error, "Also, %s. %s", obstacle.message, obstacle.hint);
    end_rehearsal(f, &r);
}

void hint_at_labels(schema_sync *f, const cf_table *table, cf_error *error)
{
    cf_error ignored;
    rehearsal r;

    start_rehearsal(f, table->encoding, &r, error);
    for (int i = 0; i < table->column_count; i++)
        if (table->columns[i].label_count > 0)
            ddl_ensure_type(f, table, NULL, &table->columns[i], &ignored);
    end_rehearsal(f, &r);
}
