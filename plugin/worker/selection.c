/* Turning spool_start's selection into options, listing its tables, and checking privileges. */
#include "worker/selection.h"

#include "report.h"

#include "codec/table.h"
#include "spool/snapshot.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

/* In a pattern, more is special than in SQL. */
static const char *quote_name(const char *name)
{
    StringInfoData quoted;

    if (!name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        return name;
    initStringInfo(&quoted);
    appendStringInfoChar(&quoted, '"');
    for (; *name; name++)
        appendBinaryStringInfo(&quoted, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    appendStringInfoChar(&quoted, '"');
    return quoted.data;
}

static const char *exact_name(const char *typed)
{
    Oid oid = DatumGetObjectId(DirectFunctionCall1(text_regclass, CStringGetTextDatum(typed)));
    bool exists;
    const description *d = catalog_find_table(oid, NULL, &exists);
    char kind = get_rel_relkind(oid);

    if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("cannot spool \"%s\": it is %s", typed,
                       kind == RELKIND_VIEW || kind == RELKIND_MATVIEW ? "a view, not a table" : "not a table"));
    if (get_rel_persistence(oid) != RELPERSISTENCE_PERMANENT)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("cannot spool table \"%s\": it is unlogged or temporary", typed),
                errhint("Only a logged table's changes are in the WAL."));
    if (!d)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("cannot spool table \"%s\": its schema is reserved", typed));
    return psprintf("%s.%s", quote_name(d->table.schema), quote_name(d->table.name));
}

static bool is_pattern(const char *text)
{
    for (bool quoted = false; *text; text++) {
        quoted ^= *text == '"';
        if (!quoted && (*text == '*' || *text == '|'))
            return true;
    }
    return false;
}

List *add_options(List *options, const char *name, ArrayType *values)
{
    bool are_tables = strcmp(name, "tables") == 0;
    Datum *elements;
    int count;

    deconstruct_array(values, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &count);
    if (count == 0 && strncmp(name, "exclude", strlen("exclude")) != 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the list of %s is empty", name),
                errhint("NULL stands for the default."));
    for (int i = 0; i < count; i++) {
        const char *typed = TextDatumGetCString(elements[i]);
        cf_plugin_option *option = palloc(sizeof *option);

        *option =
            (cf_plugin_option){name, server_to_utf8(are_tables && !is_pattern(typed) ? exact_name(typed) : typed)};
        options = lappend(options, option);
    }
    return options;
}

const char *tables_as_list(ArrayType *tables)
{
    List *options = add_options(NIL, "tables", tables);
    StringInfoData list;
    ListCell *cell;

    initStringInfo(&list);
    foreach (cell, options)
        appendStringInfo(&list, "%s%s", list.len ? "," : "", ((cf_plugin_option *)lfirst(cell))->value);
    return list.data;
}

static void free_selector(void *selector)
{
    cf_selector_free(selector);
}

cf_selector *selector_in_context(cf_selector *made, cf_error *error)
{
    report_unless(made != NULL, error);
    release_with_context(CurrentMemoryContext, free_selector, made);
    return made;
}

List *selected_tables(cf_selector *selector)
{
    MemoryContext caller = CurrentMemoryContext;
    int nest_level = NewGUCNestLevel();
    List *tables = NIL;

    set_config_option("search_path", "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    SPI_connect();
    if (SPI_execute(SNAPSHOT_TABLES_SQL, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not list the tables");
    MemoryContextSwitchTo(caller);
    for (uint64 i = 0; i < SPI_processed; i++) {
        bool is_null;
        bool exists;
        Oid oid = DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &is_null));
        description *d = catalog_find_table(oid, GetActiveSnapshot(), &exists);

        if (d && (!selector || selector_takes_name(selector, &d->table)))
            tables = lappend(tables, d);
    }
    SPI_finish();
    AtEOXact_GUC(true, nest_level);
    return tables;
}

void check_readable(Oid table, bool whole)
{
    if (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
    if (whole && check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
        ereport(
            ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("cannot take a snapshot of table \"%s\": row-level security would hide rows", get_rel_name(table)),
            errhint("Use a role with BYPASSRLS."));
}
