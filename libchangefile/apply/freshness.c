/* An object tells of every change, since it has the xid that defined each column. A table's description does not. */
#include "apply/freshness.h"

#include "base/escape.h"
#include "codec/change.h"
#include "codec/draft.h"
#include "codec/table.h"
#include "render/object_words.h"
#include "schema/kinds.h"

static bool is_at_home(freshness *f, const cf_table *table)
{
    table_place place = mapping_place(f->catalog->mapping, table, -1, &(bool){false});

    return strcmp(place.schema, table->schema) == 0 && strcmp(place.name, table->name) == 0;
}

bool freshness_take(freshness *f, const cf_change *change, cf_error *error)
{
    buffer *list = change->op == CF_SCHEMA ? &f->tables : change->flags ? &f->created : &f->described;
    const void *item = change->op == CF_SCHEMA ? (const void *)change->table : change->object;

    if (!item || (change->op == CF_SCHEMA && (change->flags || !is_at_home(f, change->table))))
        return true;
    buffer_append(list, &item, sizeof item);
    return buffer_check(list, error) &&
           (change->op == CF_SCHEMA ? cf_table_retain(item) != NULL : cf_object_retain(item) != NULL);
}

static bool look_at_database(freshness *f, cf_error *error)
{
    target *t = f->catalog->target;
    PGresult *result = session_query(&t->session, error,
                                     "SELECT system_identifier = $1::numeric AND d.oid = $2::oid"
                                     " FROM pg_control_system(), pg_database d WHERE datname = current_database()",
                                     number_label(source_present_system(t->source)).text,
                                     number_label(source_present_oid(t->source)).text, NULL);

    f->has_looked = true;
    f->is_source = result && field_flag(result, 0, 0);
    PQclear(result);
    return result && thinning_read(&f->thinning, t->source, error);
}

static bool fail_stale(const char *name, const char *what, const char *part, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "%s has changed since the patch was written", name);
    with_detail(error, part ? "Its %s \"%s\" is not as the patch has it." : "It has been dropped, renamed or replaced.",
                what, part);
    return with_reason(error, CF_REASON_STALE_PATCH);
}

static bool fail_stale_table(const cf_table *table, const char *column, cf_error *error)
{
    char name[sizeof error->facts[0]];

    snprintf(name, sizeof name, "table %s", table->label);
    return fail_stale(name, "column", column, error);
}

static bool lock_table(freshness *f, const cf_table *table, cf_error *error)
{
    target *t = f->catalog->target;

    buffer_string(&t->session.sql, "LOCK TABLE ONLY ");
    escape_qualified(&t->session.sql, table->schema, table->name);
    buffer_string(&t->session.sql, " IN ROW EXCLUSIVE MODE");
    if (session_run_buffer(&t->session, error))
        return true;
    if (error_is(error, "42P01") || error_is(error, "3F000"))
        return fail_stale_table(table, NULL, error);
    target_hint_at_privileges(t, table, error);
    return false;
}

static bool same_column(const cf_column *was, const cf_column *now)
{
    int kept = 0;

    for (int i = 0; i < now->label_count && kept < was->label_count; i++)
        kept += now->labels[i].oid == was->labels[kept].oid && strcmp(now->labels[i].name, was->labels[kept].name) == 0;
    return strcmp(was->name, now->name) == 0 && type_same(&was->type, &now->type) && kept == was->label_count;
}

static const char *changed_column(freshness *f, const cf_table *table, const cf_table *actual)
{
    for (int i = 0; i < table->column_count; i++) {
        int index = table_column_numbered(actual, table->columns[i].number);

        if (index < 0 || !same_column(&table->columns[i], &actual->columns[index]))
            return table->columns[i].name;
    }
    for (int i = 0; i < actual->column_count; i++)
        if (!actual->columns[i].generated && table_column_numbered(table, actual->columns[i].number) < 0 &&
            !thinning_hides_columns(&f->thinning, table))
            return actual->columns[i].name;
    return NULL;
}

static bool check_table(freshness *f, const cf_table *table, cf_error *error)
{
    const cf_table *actual = NULL;
    const char *column = NULL;
    bool done = target_find_table(f->catalog->target, &(table_place){table->schema, table->name}, 0, &actual, error) &&
                ((actual && actual->oid == table->oid && !(column = changed_column(f, table, actual))) ||
                 fail_stale_table(table, column, error));

    cf_table_release(actual);
    return done;
}

static const char *changed_part(const cf_object *was, const cf_object *now, bool may_have_more)
{
    for (const cf_part *part = was->parts; part < was->parts + was->part_count; part++) {
        const cf_part *other = object_part_numbered(now, part->number);

        if (!other || strcmp(other->name, part->name) != 0 ||
            !same_text(part_trait(part, "type_id"), part_trait(other, "type_id")) ||
            !same_text(part_trait(part, "writer_id"), part_trait(other, "writer_id")))
            return part->name;
    }
    for (const cf_part *part = now->parts; !may_have_more && part < now->parts + now->part_count; part++)
        if (!object_part_numbered(was, part->number))
            return part->name;
    return NULL;
}

static const char *name_of(freshness *f, buffer *name, const cf_object *object)
{
    cf_text text = {0};

    append_object_name(&text, name, object, f->catalog->target->source->encoding);
    text_clear(&text);
    return buffer_text(name);
}

/* `tables` has those that are not mapped elsewhere. */
static bool check_object(freshness *f, const cf_object *was, const cf_object *now, const map *tables, cf_error *error)
{
    const cf_table *table = object_is(was, "table") ? map_get(tables, was->oid) : NULL;
    bool may_have_more = object_is(was, "enum") || (table && thinning_hides_columns(&f->thinning, table));
    bool is_there = now && strcmp(was->name, now->name) == 0 && strcmp(was->schema, now->schema) == 0;
    const char *part = is_there ? changed_part(was, now, may_have_more) : NULL;
    buffer name = {0};

    if (object_is(was, "table") && !table)
        return true;
    if (is_there && !part)
        return !table || map_put(&f->checked, table->oid, f, error);
    fail_stale(name_of(f, &name, was), table ? "column" : object_is(was, "enum") ? "label" : "attribute", part, error);
    buffer_free(&name);
    return false;
}

static bool check_objects(freshness *f, const map *tables, cf_error *error)
{
    const cf_object *const *described = BUFFER_ITEMS(&f->described, const cf_object *);
    size_t count = BUFFER_COUNT(&f->described, cf_object *);
    buffer keys = {0};
    buffer found = {0};
    map by_key = {0};

    for (size_t i = 0; i < count; i++)
        buffer_append(&keys, &(object_key){KEY_OF(described[i])}, sizeof(object_key));

    bool done = buffer_check(&keys, error) && objects_describe(&f->catalog->describer, &keys, &found, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&found, cf_object *); i++)
        done = map_put(&by_key, KEY_OF(BUFFER_ITEMS(&found, cf_object *)[i]), BUFFER_ITEMS(&found, void *)[i], error);
    for (size_t i = 0; done && i < count; i++)
        done = check_object(f, described[i], map_get(&by_key, KEY_OF(described[i])), tables, error);
    map_free(&by_key, NULL);
    objects_release(&found);
    buffer_free(&keys);
    return done;
}

static bool check_described(freshness *f, cf_error *error)
{
    const cf_table *const *tables = BUFFER_ITEMS(&f->tables, const cf_table *);
    size_t count = BUFFER_COUNT(&f->tables, cf_table *);
    map by_oid = {0};
    bool done = true;

    for (size_t i = 0; done && i < count; i++)
        done = lock_table(f, tables[i], error) && map_put(&by_oid, tables[i]->oid, (void *)tables[i], error);
    done = done && (f->described.size == 0 || check_objects(f, &by_oid, error));
    for (size_t i = 0; done && i < count; i++)
        done = map_get(&f->checked, tables[i]->oid) || check_table(f, tables[i], error);
    map_free(&by_oid, NULL);
    return done;
}

static bool is_relation_or_type(const cf_object *object)
{
    return object->catalog == CATALOG_RELATION || object->catalog == CATALOG_TYPE;
}

/* The search also finds the primary key of a table that gets a constraint or an index back, whatever its name. */
static bool is_in_the_way(const freshness *f, const cf_object *found)
{
    const cf_object *const *created = BUFFER_ITEMS(&f->created, const cf_object *);

    for (size_t i = 0; is_relation_or_type(found) && i < BUFFER_COUNT(&f->created, cf_object *); i++)
        if (is_relation_or_type(created[i]) && strcmp(created[i]->name, found->name) == 0 &&
            strcmp(created[i]->schema, found->schema) == 0)
            return true;
    return false;
}

/* What has taken the name of a dropped relation or type is someone's later work. A schema may be shared. */
static bool check_names(freshness *f, cf_error *error)
{
    buffer keys = {0};
    buffer found = {0};
    buffer name = {0};
    bool done = objects_named(&f->catalog->describer, &f->created, &keys, error) &&
                objects_describe(&f->catalog->describer, &keys, &found, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&found, cf_object *); i++) {
        const cf_object *object = BUFFER_ITEMS(&found, const cf_object *)[i];

        if (!is_in_the_way(f, object))
            continue;
        fail(error, CF_ERROR_REFUSED, "cannot bring back what was dropped: %s exists on the target",
             name_of(f, &name, object));
        done = with_hint(error, "Rename or drop it, and apply again.");
    }
    objects_release(&found);
    buffer_free(&keys);
    buffer_free(&name);
    return done;
}

static bool check_source(freshness *f, cf_error *error)
{
    if (check_described(f, error))
        return true;
    if (error->reason == CF_REASON_STALE_PATCH && f->thinning.hides_ddl)
        error->reason = CF_REASON_DDL_UNSEEN;
    return false;
}

static void forget_waiting(freshness *f)
{
    for (size_t i = 0; i < BUFFER_COUNT(&f->tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&f->tables, const cf_table *)[i]);
    buffer_free(&f->tables);
    objects_release(&f->described);
    objects_release(&f->created);
}

bool freshness_check(freshness *f, cf_error *error)
{
    bool done = (f->has_looked || look_at_database(f, error)) && (!f->is_source || check_source(f, error)) &&
                (f->created.size == 0 || check_names(f, error));

    forget_waiting(f);
    return done;
}

void freshness_free(freshness *f)
{
    forget_waiting(f);
    map_free(&f->checked, NULL);
    thinning_free(&f->thinning);
}
