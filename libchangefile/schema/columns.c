/* Following a table's columns and keys. */
#include "schema/columns.h"

#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"
#include "schema/create.h"
#include "schema/type.h"

/* For each column of `after`, its index in the model, or -1. */
typedef int column_map[CF_MAX_COLUMNS];

static const cf_column *column_before(const alteration *a, const cf_column *column)
{
    int index = a->before ? table_column_numbered(a->before, column->number) : -1;

    return index < 0 ? NULL : &a->before->columns[index];
}

static buffer *alter_column(alteration *a, const char *verb, const char *name)
{
    buffer *sql = ddl_alter(a->sync, &a->model);

    buffer_printf(sql, " %s COLUMN ", verb);
    escape_identifier(sql, name);
    return sql;
}

/* What a partition's parent has done needs no statement. */
static bool run_unless_inherited(alteration *a, cf_error *error)
{
    if (!a->inherits)
        return ddl_run(a->sync, error);
    buffer_reset(&a->sync->sql);
    return true;
}

static bool fail_shared(const alteration *a, const cf_column *column, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED,
         "cannot follow the change to column %s of table %s: its target holds the rows of other tables too",
         table_column_label(a->after, (int)(column - a->after->columns)), a->after->label);
    return with_hint(error, "Make that change on the target yourself, as suits all those rows, and apply again.");
}

static bool rename_column(alteration *a, int index, const char *name, cf_error *error)
{
    buffer *sql = alter_column(a, "RENAME", a->columns[index].name);

    buffer_string(sql, " TO ");
    escape_identifier(sql, name);
    a->columns[index].name = name;
    return run_unless_inherited(a, error);
}

static bool clear_name(alteration *a, const char *name, cf_error *error)
{
    int index = cf_table_find_column(&a->model, name);

    return index < 0 ||
           rename_column(a, index, ddl_name_aside(a->sync, name, (uint32_t)a->columns[index].number), error);
}

static bool set_not_null(alteration *a, int index, bool not_null, cf_error *error)
{
    if (a->columns[index].not_null == not_null)
        return true;
    a->columns[index].not_null = not_null;
    buffer_printf(alter_column(a, "ALTER", a->columns[index].name), " %s NOT NULL", not_null ? "SET" : "DROP");
    return ddl_run(a->sync, error);
}

static bool follow_drops(alteration *a, cf_error *error)
{
    for (int i = 0; a->before && i < a->before->column_count; i++) {
        int number = a->before->columns[i].number;
        int index = table_column_numbered(&a->model, tracked_binding(a->tracked, number));

        if (index < 0 || table_column_numbered(a->after, number) >= 0)
            continue;
        if (!a->sync->drop || a->shared) {
            if (!a->columns[index].identity && !set_not_null(a, index, false, error))
                return false;
            continue;
        }
        alter_column(a, "DROP", a->columns[index].name);
        memmove(a->columns + index, a->columns + index + 1,
                (size_t)(--a->model.column_count - index) * sizeof *a->columns);
        if (!run_unless_inherited(a, error))
            return false;
    }
    return true;
}

static void map_columns(const alteration *a, column_map found)
{
    for (int i = 0; i < a->after->column_count; i++) {
        found[i] = table_column_numbered(&a->model, tracked_binding(a->tracked, a->after->columns[i].number));

        /* One that stands for no source column was added by hand, ahead of time. */
        int namesake = found[i] < 0 ? cf_table_find_column(&a->model, a->after->columns[i].name) : -1;
        if (namesake >= 0 && !tracked_source_of(a->tracked, a->columns[namesake].number))
            found[i] = namesake;
    }
}

/* A partitioned table has no rows, so only its partitions know what their old ones got. */
static const cf_value *added_value(const alteration *a, const cf_column *column)
{
    const buffer *events = a->sync->events;

    for (size_t i = 0; a->after->partition_strategy && i < BUFFER_COUNT(events, schema_event); i++) {
        const cf_table *table = BUFFER_ITEMS(events, schema_event)[i].table;
        int index = cf_table_find_column(table, column->name);

        for (int up = 0; index >= 0 && up < table->ancestor_count; up++)
            if (table->ancestors[up].oid == a->after->oid && value_present(&table->columns[index].added_value))
                return &table->columns[index].added_value;
    }
    return &column->added_value;
}

static bool add_column(alteration *a, const cf_column *column, cf_error *error)
{
    const cf_value *value = added_value(a, column);

    if (a->model.column_count == CF_MAX_COLUMNS)
        return fail(error, CF_ERROR_REFUSED, "cannot add a column to table %s: it has the most that a table may have",
                    a->after->label);
    if (a->shared && (value_present(value) || cf_table_find_column(&a->model, column->name) >= 0))
        return fail_shared(a, column, error);
    if (!clear_name(a, column->name, error))
        return false;

    buffer *sql = alter_column(a, "ADD", column->name);
    buffer_char(sql, ' ');
    type_append_sql(sql, &column->type, true);

    /* A domain's own default would reach old rows too. */
    bool has_default = value_present(value) || column->type.kind == 'd';
    if (has_default) {
        buffer_string(sql, " DEFAULT ");
        append_literal(sql, value);
    }

    int index = a->model.column_count++;
    int after_last = index ? a->columns[index - 1].number + 1 : 1;
    a->columns[index] = *column;
    a->columns[index].number = column->number > after_last ? column->number : after_last;
    a->columns[index].not_null = false;
    ddl_make_plain(&a->columns[index]);
    if (!run_unless_inherited(a, error))
        return false;
    if (!has_default)
        return true;
    buffer_string(alter_column(a, "ALTER", column->name), " DROP DEFAULT");
    return run_unless_inherited(a, error);
}

static bool change_type(alteration *a, int index, const cf_column *column, cf_error *error)
{
    cf_column *actual = &a->columns[index];
    buffer *sql = alter_column(a, "ALTER", actual->name);
    bool alike = actual->storage == column->storage && column->storage != CF_OTHER;

    buffer_string(sql, " TYPE ");
    type_append_sql(sql, &column->type, true);

    /* Either the values print the same as before, or a rewrite follows and the table is empty. */
    if (!alike) {
        buffer_string(sql, " USING ");
        escape_identifier(sql, actual->name);
        buffer_string(sql, type_casts_in_place(&actual->base_type, &column->base_type) ? "::" : "::pg_catalog.text::");
        type_append_sql(sql, &column->type, true);
    }
    actual->type = column->type;
    actual->base_type = column->base_type;
    actual->storage = column->storage;
    actual->added_value = (cf_value){0};
    return run_unless_inherited(a, error);
}

static bool follow_column(alteration *a, const cf_column *column, int index, cf_error *error)
{
    const cf_column *before = column_before(a, column);
    bool retyped = before && !type_same(&before->type, &column->type);
    bool is_enum_there = index >= 0 && a->columns[index].base_type.kind == 'e';

    if ((index < 0 || retyped || is_enum_there) &&
        !ddl_ensure_type(a->sync, a->after, retyped ? NULL : before, column, error))
        return false;
    if (index < 0)
        return add_column(a, column, error) && set_not_null(a, a->model.column_count - 1, column->not_null, error);
    return (!retyped || type_same(&a->columns[index].type, &column->type) ||
            (a->shared ? fail_shared(a, column, error) : change_type(a, index, column, error))) &&
           (!before || before->not_null == column->not_null || set_not_null(a, index, column->not_null, error));
}

static bool follow_names_and_types(alteration *a, cf_error *error)
{
    column_map found = {0};

    map_columns(a, found);
    for (int i = 0; i < a->after->column_count; i++) {
        const char *name = a->after->columns[i].name;

        if (found[i] >= 0 && strcmp(a->columns[found[i]].name, name) != 0 &&
            !(a->shared ? fail_shared(a, &a->after->columns[i], error)
                        : clear_name(a, name, error) && rename_column(a, found[i], name, error)))
            return false;
    }
    for (int i = 0; i < a->after->column_count; i++)
        if (!follow_column(a, &a->after->columns[i], found[i], error))
            return false;
    return true;
}

static bool drop_primary_key(alteration *a, cf_error *error)
{
    schema_sync *f = a->sync;
    buffer name = {0};
    bool done = f->target.primary_key_name(f->target.context, &a->model, &name, error) && buffer_check(&name, error);

    if (done && name.size > 0) {
        buffer_string(ddl_alter(f, &a->model), " DROP CONSTRAINT IF EXISTS ");
        escape_identifier(&f->sql, buffer_text(&name));
        done = ddl_run(f, error);
    }
    buffer_free(&name);
    return done;
}

/* Whether the target has the new key already: from its parent, or from someone's hand. */
static bool has_new_primary_key(const alteration *a)
{
    int count = 0;

    for (int i = 0; i < a->model.column_count; i++) {
        const cf_column *column = &a->columns[i];
        int number = tracked_source_of(a->tracked, column->number);
        int index = number ? table_column_numbered(a->after, number) : cf_table_find_column(a->after, column->name);

        if (column->primary_key_position != (index < 0 ? 0 : a->after->columns[index].primary_key_position))
            return false;
        count += column->primary_key_position > 0;
    }
    for (int i = 0; i < a->after->column_count; i++)
        count -= a->after->columns[i].primary_key_position > 0;
    return count == 0 && a->model.deferrable_key == a->after->deferrable_key;
}

static bool parent_keeps_key(const alteration *a)
{
    const tracked_table *parent = a->inherits ? map_get(&a->sync->tracked, a->after->ancestors[0].oid) : NULL;

    for (int i = 0; parent && parent->table && i < parent->table->column_count; i++)
        if (parent->table->columns[i].primary_key_position > 0)
            return true;
    return false;
}

bool ddl_follow_columns(alteration *a, cf_error *error)
{
    schema_sync *f = a->sync;
    bool new_key =
        a->before && !table_same_primary_key(a->before, a->after) && !has_new_primary_key(a) && !parent_keeps_key(a);
    bool new_identity = a->before && !table_same_identity(a->before, a->after);

    if ((new_key && !drop_primary_key(a, error)) ||
        (new_identity && a->before->replica_identity == 'i' &&
         !ddl_drop_identity_index(f, a->after, &a->model, error)) ||
        !follow_drops(a, error) || !follow_names_and_types(a, error) ||
        (new_key && !ddl_add_primary_key(f, a->after, &a->model, error)) ||
        (new_identity && !ddl_set_identity(f, a->after, &a->model, error)))
        return false;
    for (int i = 0; i < a->model.column_count; i++) {
        int index = cf_table_find_column(a->after, a->columns[i].name);
        a->columns[i].primary_key_position = index < 0 ? 0 : a->after->columns[index].primary_key_position;
    }
    a->model.deferrable_key = a->after->deferrable_key;
    return true;
}

bool ddl_share_columns(schema_sync *f, const cf_table *from, const cf_table *to, cf_error *error)
{
    for (const cf_column *column = from->columns; column < from->columns + from->column_count; column++) {
        if (cf_table_find_column(to, column->name) >= 0)
            continue;
        buffer_string(ddl_alter(f, to), " ADD COLUMN IF NOT EXISTS ");
        escape_identifier(&f->sql, column->name);
        buffer_char(&f->sql, ' ');
        type_append_sql(&f->sql, &column->type, true);
        if (!ddl_run(f, error))
            return false;
    }
    return true;
}
