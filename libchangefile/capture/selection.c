/* Making a selector of the spool's options, and applying one to the source's tables. */
#include "capture/selection.h"

#include "client/catalog.h"
#include "codec/table.h"
#include "spool/snapshot.h"

bool selection_load(table_selection *selection, const spool_writer *spool, int format, cf_error *error)
{
    selection_free(selection);
    selection->options = spool_decoding_options(spool_control(spool), format, &selection->memory);
    return (!selection->memory.failed || fail_memory(error)) &&
           (selection->selector = selector_of_options(selection->options, error));
}

void selection_free(table_selection *selection)
{
    cf_selector_free(selection->selector);
    arena_free(&selection->memory);
    *selection = (table_selection){0};
}

bool selection_describe(cf_selector *selector, session *sql, uint32_t oid, arena *scratch, const cf_table **table,
                        cf_error *error)
{
    cf_table description;
    cf_column *columns;

    *table = NULL;
    arena_reset(scratch);
    if (!session_describe(sql, oid, false, scratch, &description, &columns, error))
        return false;
    if (!columns || schema_is_reserved(description.schema) || !selector_takes_name(selector, &description))
        return true;
    return selector_exclude_columns(selector, &description, columns, error) &&
           (*table = cf_table_create(&description, error));
}

static bool check_tables(exclusion_check *check, session *sql, cf_error *error)
{
    PGresult *result = session_query(sql, error, SNAPSHOT_TABLES_SQL, NULL);
    bool done = result != NULL;
    arena scratch = {0};

    for (int i = 0; done && i < PQntuples(result); i++) {
        cf_table table;
        cf_column *columns;

        arena_reset(&scratch);
        done = session_describe(sql, (uint32_t)field_number(result, i, 0), false, &scratch, &table, &columns, error) &&
               (!columns || exclusion_check_table(check, &table, !schema_is_reserved(table.schema), error));
    }
    arena_free(&scratch);
    PQclear(result);
    return done;
}

bool selection_check_exclusions(exclusion_check check, option_list options, session *sql, cf_error *error)
{
    bool done = exclusion_check_begin(&check, options, error) &&
                (!selector_excludes_columns(check.wanted) || check_tables(&check, sql, error)) &&
                exclusion_check_finish(&check, error);

    exclusion_check_free(&check);
    return done;
}
