/* The text of a statement of each shape. */
#include "replay/statement.h"

#include "codec/value.h"
#include "schema/type.h"

typedef enum supply { FROM_PARAMETERS, FROM_ARRAYS, FROM_LITERALS } supply;

typedef struct builder {
    buffer *sql;
    const target_table *target;
    const shape *shape;
    supply supply;
    buffer *parameters;
    const cf_change *change;
    int column_count;
} builder;

static const char role_letters[] = {[PARAMETER_OLD] = 'o', [PARAMETER_NEW] = 'n', [PARAMETER_FLAG] = 'f'};

static size_t parameter_number(const builder *b, parameter wanted)
{
    size_t count = BUFFER_COUNT(b->parameters, parameter);
    const parameter *last = count ? &BUFFER_ITEMS(b->parameters, parameter)[count - 1] : NULL;

    if (last && last->column == wanted.column && last->role == wanted.role)
        return count;
    BUFFER_PUSH(b->parameters, wanted);
    return count + 1;
}

static void append_value(const builder *b, int column, parameter_role role)
{
    const char *type = b->target->columns[column].type;

    if (b->supply == FROM_LITERALS)
        append_literal(b->sql, parameter_value((parameter){column, role}, b->change->old_row, b->change->new_row));
    else if (b->supply == FROM_ARRAYS)
        buffer_printf(b->sql, "s.%c%d::%s", role_letters[role], column, type);
    else
        buffer_printf(b->sql, "$%zu::%s", parameter_number(b, (parameter){column, role}), type);
}

static void append_array(const builder *b, int column, parameter_role role)
{
    cf_type storage = b->target->columns[column].binary ? b->target->source->columns[column].storage : CF_TEXT;
    size_t number = parameter_number(b, (parameter){column, role});

    buffer_printf(b->sql, "%spg_catalog.unnest($%zu::pg_catalog.%s[]) AS %c%d", number > 1 ? ", " : "", number,
                  storage_rules[role == PARAMETER_FLAG ? CF_BOOL : storage].name, role_letters[role], column);
}

/* In a select list, unnest steps through its arrays together and stores nothing. */
static void append_arrays(const builder *b, const char *keyword)
{
    if (b->supply != FROM_ARRAYS)
        return;
    buffer_printf(b->sql, "%s(SELECT ", keyword);
    for (int i = 0; i < b->column_count; i++) {
        if (b->shape->columns[i].match == MATCH_KEY || b->shape->kind == STATEMENT_SWEEP)
            append_array(b, i, PARAMETER_OLD);
        if (b->shape->columns[i].assignment != ASSIGN_NOT || b->shape->columns[i].match == MATCH_NEW_VALUE)
            append_array(b, i, PARAMETER_NEW);
        if (b->shape->columns[i].assignment == ASSIGN_UNLESS_FLAGGED)
            append_array(b, i, PARAMETER_FLAG);
    }
    buffer_string(b->sql, ") s");
}

static void append_table(buffer *sql, const target_table *target)
{
    buffer_string(sql, target->partitioned ? "" : "ONLY ");
    buffer_string(sql, target->name);
}

static void append_equality(const builder *b, int column, parameter_role role)
{
    const target_column *c = &b->target->columns[column];

    buffer_printf(b->sql, "t.%s%s ", c->name, c->equals);
    append_value(b, column, role);
}

/* Values that are equal need not be the same, and some types have no equality. What they print tells them apart. */
static void append_exact_match(const builder *b, int column)
{
    const target_column *c = &b->target->columns[column];

    if (c->indexable) {
        append_equality(b, column, PARAMETER_OLD);
        buffer_string(b->sql, " AND ");
    }
    buffer_printf(b->sql,
                  "pg_catalog.num_nulls(t.%s)" EQUALS "0 AND pg_catalog.concat(t.%s) COLLATE pg_catalog.\"C\"" EQUALS
                  "pg_catalog.concat(",
                  c->name, c->name);
    append_value(b, column, PARAMETER_OLD);
    buffer_printf(b->sql, "%s%s)", c->exact_type ? "::" : "", c->exact_type ? c->exact_type : "");
}

static void append_condition(const builder *b, int column)
{
    match how = b->shape->columns[column].match;

    if (how == MATCH_NULL)
        buffer_printf(b->sql, "pg_catalog.num_nulls(t.%s)" EQUALS "1", b->target->columns[column].name);
    else if (how == MATCH_EXACTLY)
        append_exact_match(b, column);
    else
        append_equality(b, column, how == MATCH_KEY ? PARAMETER_OLD : PARAMETER_NEW);
}

static void append_conditions(const builder *b)
{
    const char *separator = " WHERE ";

    for (int i = 0; i < b->column_count; i++) {
        match how = b->shape->columns[i].match;

        if (how == MATCH_NOT || (b->shape->kind == STATEMENT_COMPARE && how != MATCH_KEY))
            continue;
        buffer_string(b->sql, separator);
        append_condition(b, i);
        separator = " AND ";
    }
}

static void append_where(const builder *b)
{
    if (b->target->source->key_count > 0) {
        append_conditions(b);
        return;
    }

    /* Of several identical rows, only one changes. */
    buffer_string(b->sql, b->target->partitioned ? " WHERE (t.tableoid, t.ctid)" EQUALS
                                                   "(SELECT t.tableoid, t.ctid FROM "
                                                 : " WHERE t.ctid" EQUALS "(SELECT t.ctid FROM ");
    append_table(b->sql, b->target);
    buffer_string(b->sql, " t");
    append_conditions(b);
    buffer_string(b->sql, " LIMIT 1)");
}

static void append_new_value(const builder *b, int column, bool needs_type)
{
    const char *name = b->target->columns[column].name;
    assignment how = b->shape->columns[column].assignment;
    bool borrows_type = needs_type && b->supply == FROM_LITERALS;

    if (how == ASSIGN_NOT) {
        buffer_printf(b->sql, "t.%s", name);
        return;
    }
    if (how == ASSIGN_UNLESS_FLAGGED)
        buffer_printf(b->sql, "CASE WHEN s.f%d THEN t.%s ELSE ", column, name);
    else if (borrows_type)
        buffer_printf(b->sql, "CASE WHEN false THEN t.%s ELSE ", name);
    append_value(b, column, PARAMETER_NEW);
    buffer_string(b->sql, how == ASSIGN_UNLESS_FLAGGED || borrows_type ? " END" : "");
}

/* The columns that are written, after `opening`. False, with nothing appended, if there are none. */
static bool append_names(buffer *sql, const target_table *target, const char *opening, bool with_own)
{
    bool any = false;

    for (int i = 0; i < target->source->column_count + (with_own ? target->own_column_count : 0); i++) {
        int own = i - target->source->column_count;

        if (own < 0 && target->columns[i].generated)
            continue;
        buffer_string(sql, any ? ", " : opening);
        buffer_string(sql, own < 0 ? target->columns[i].name : target->own_columns[own]);
        any = true;
    }
    return any;
}

static bool append_insert_head(buffer *sql, const target_table *target, bool with_own)
{
    buffer_string(sql, "INSERT INTO ");
    buffer_string(sql, target->name);

    bool any = append_names(sql, target, " (", with_own);
    buffer_string(sql, any ? ") OVERRIDING SYSTEM VALUE" : "");
    return any;
}

static void append_new_values(const builder *b, bool returning)
{
    const char *separator = "";

    for (int i = 0; i < b->column_count; i++) {
        if (!b->target->columns[i].generated) {
            buffer_string(b->sql, separator);
            append_new_value(b, i, returning);
            separator = ", ";
        }
    }
    for (int i = 0; returning && i < b->target->own_column_count; i++) {
        buffer_printf(b->sql, "%st.%s", separator, b->target->own_columns[i]);
        separator = ", ";
    }
}

static void build_insert(const builder *b)
{
    if (!append_insert_head(b->sql, b->target, false)) {
        buffer_string(b->sql, " DEFAULT VALUES");
        return;
    }
    buffer_string(b->sql, b->supply == FROM_ARRAYS ? " SELECT " : " VALUES (");
    append_new_values(b, false);
    buffer_string(b->sql, b->supply == FROM_ARRAYS ? "" : ")");
    append_arrays(b, " FROM ");
}

static void build_match(const builder *b, const char *verb, const char *joiner)
{
    buffer_string(b->sql, verb);
    append_table(b->sql, b->target);
    buffer_string(b->sql, " t");
    append_arrays(b, joiner);
    append_where(b);
}

static void build_comparison(const builder *b)
{
    buffer_string(b->sql, "SELECT ");
    for (int i = 0; i < b->column_count; i++) {
        const char *name = b->target->columns[i].name;

        if (b->shape->columns[i].match == MATCH_NOT || b->shape->columns[i].match == MATCH_KEY) {
            buffer_string(b->sql, "NULL, ");
            continue;
        }
        buffer_string(b->sql, "CASE WHEN ");
        append_condition(b, i);
        buffer_printf(b->sql,
                      " THEN '%c' WHEN pg_catalog.num_nulls(t.%s)" EQUALS
                      "1 THEN '%c' ELSE pg_catalog.left(pg_catalog.concat('%c', t.%s), 100) END, ",
                      COMPARED_SAME, name, COMPARED_DIFFERS_AS_NULL, COMPARED_DIFFERS, name);
    }
    build_match(b, IS_RECENT("t") " FROM ", ", ");
    buffer_string(b->sql, " FOR NO KEY UPDATE");
}

static void build_update(const builder *b)
{
    bool any = false;

    for (int i = 0; i < b->column_count; i++) {
        if (b->shape->columns[i].assignment == ASSIGN_NOT)
            continue;
        if (!any) {
            buffer_string(b->sql, "UPDATE ");
            append_table(b->sql, b->target);
        }
        buffer_printf(b->sql, "%s%s = ", any ? ", " : " t SET ", b->target->columns[i].name);
        append_new_value(b, i, false);
        any = true;
    }
    if (any) {
        append_arrays(b, " FROM ");
        append_where(b);
    } else if (b->supply != FROM_LITERALS) {
        build_match(b, "SELECT FROM ", ", ");
    }
}

static void append_staging_name(buffer *sql, const target_table *target)
{
    buffer_printf(sql, "pg_temp.changefile_staged_%u", target->source->oid);
}

static void build_move(const builder *b)
{
    build_match(b, "WITH gone AS (DELETE FROM ", " USING ");
    buffer_string(b->sql, " RETURNING ");
    append_new_values(b, true);
    buffer_string(b->sql, ") ");
    if (b->shape->kind == STATEMENT_STAGE) {
        buffer_string(b->sql, "INSERT INTO ");
        append_staging_name(b->sql, b->target);
    } else {
        append_insert_head(b->sql, b->target, true);
    }

    /* The count makes every delete happen before the first insert. */
    buffer_string(b->sql, " SELECT * FROM gone WHERE (SELECT pg_catalog.count(*) FROM gone) OPERATOR(pg_catalog.>) 0");
}

/* As in append_exact_match, but as one value that can be hashed. */
static void append_printed_row(const builder *b, bool is_stored)
{
    for (int i = 0; i < b->column_count; i++) {
        const target_column *c = &b->target->columns[i];

        buffer_string(b->sql, i ? ", " : "ARRAY[");
        if (is_stored) {
            buffer_printf(b->sql, "CASE WHEN pg_catalog.num_nulls(t.%s)" EQUALS "0 THEN pg_catalog.concat(t.%s",
                          c->name, c->name);
        } else {
            buffer_printf(b->sql, "CASE WHEN s.o%d IS NOT NULL THEN pg_catalog.concat(", i);
            append_value(b, i, PARAMETER_OLD);
            buffer_printf(b->sql, "::%s", c->exact_type);
        }
        buffer_string(b->sql, ") COLLATE pg_catalog.\"C\" END");
    }
    buffer_string(b->sql, "] AS printed");
}

/* Of several identical rows, as many go as are named. */
static void build_sweep(const builder *b)
{
    append_arrays(b, "WITH s AS MATERIALIZED (SELECT * FROM ");
    buffer_string(b->sql, "), named AS (SELECT printed, pg_catalog.count(*) AS copies,"
                          " pg_catalog.row_number() OVER () AS id FROM (SELECT ");
    append_printed_row(b, false);
    buffer_string(b->sql, " FROM s) s GROUP BY printed), stored AS (SELECT t.ctid AS place, ");
    append_printed_row(b, true);
    buffer_printf(b->sql, " FROM ONLY %s t", b->target->name);
    for (int i = 0; i < b->column_count; i++) {
        if (b->shape->columns[i].match == MATCH_KEY) {
            buffer_string(b->sql, " WHERE EXISTS (SELECT FROM s WHERE ");
            append_equality(b, i, PARAMETER_OLD);
            buffer_char(b->sql, ')');
        }
    }
    buffer_printf(b->sql,
                  " OFFSET 0) DELETE FROM ONLY %s t WHERE t.ctid" EQUALS "ANY (ARRAY(SELECT place FROM (SELECT place,"
                  " copies, pg_catalog.row_number() OVER (PARTITION BY id) AS copy FROM stored JOIN named"
                  " ON stored.printed" EQUALS "named.printed) found WHERE copy OPERATOR(pg_catalog.<=) copies))",
                  b->target->name);
}

static void build(builder b)
{
    b.column_count = b.target->source->column_count;
    if (b.shape->kind == STATEMENT_INSERT)
        build_insert(&b);
    else if (b.shape->kind == STATEMENT_UPDATE)
        build_update(&b);
    else if (b.shape->kind == STATEMENT_DELETE)
        build_match(&b, "DELETE FROM ", " USING ");
    else if (b.shape->kind == STATEMENT_PROBE)
        build_match(&b, "SELECT FROM ", ", ");
    else if (b.shape->kind == STATEMENT_COMPARE)
        build_comparison(&b);
    else if (b.shape->kind == STATEMENT_SWEEP)
        build_sweep(&b);
    else
        build_move(&b);
}

void statement_with_parameters(buffer *sql, const target_table *target, const shape *s, buffer *parameters)
{
    build((builder){.sql = sql, .target = target, .shape = s, .supply = FROM_PARAMETERS, .parameters = parameters});
}

void statement_with_arrays(buffer *sql, const target_table *target, const shape *s, buffer *parameters)
{
    build((builder){.sql = sql, .target = target, .shape = s, .supply = FROM_ARRAYS, .parameters = parameters});
}

void statement_with_literals(buffer *sql, const target_table *target, const shape *s, const cf_change *change)
{
    build((builder){.sql = sql, .target = target, .shape = s, .supply = FROM_LITERALS, .change = change});
}

void statement_copy(buffer *sql, const target_table *target, bool binary)
{
    buffer_printf(sql, "COPY %s", target->name);
    append_names(sql, target, " (", false);
    buffer_string(sql, binary ? ") FROM STDIN (FORMAT binary)" : ") FROM STDIN");
}

void statement_delete_all(buffer *sql, const target_table *target)
{
    buffer_string(sql, "DELETE FROM ");
    append_table(sql, target);
}

void statement_create_staging(buffer *sql, const target_table *target)
{
    buffer_string(sql, "CREATE TABLE ");
    append_staging_name(sql, target);
    buffer_string(sql, " AS SELECT ");
    append_names(sql, target, "", true);
    buffer_printf(sql, " FROM %s WITH NO DATA", target->name);
}

void statement_unstage(buffer *sql, const target_table *target)
{
    append_insert_head(sql, target, true);
    buffer_string(sql, " TABLE ");
    append_staging_name(sql, target);
    buffer_string(sql, "; DROP TABLE ");
    append_staging_name(sql, target);
}
