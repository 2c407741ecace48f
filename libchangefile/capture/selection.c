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
    if (columns)
        selector_note_table(selector, &description);
    if (!columns || schema_is_reserved(description.schema) || !selector_takes_name(selector, &description))
        return true;
    return selector_exclude_columns(selector, &description, columns, error) &&
           (*table = cf_table_create(&description, error));
}

static bool describe_all(cf_selector *selector, session *sql, cf_error *error)
{
    PGresult *result = session_query(sql, error, SNAPSHOT_TABLES_SQL, NULL);
    bool done = result != NULL;
    arena scratch = {0};

    for (int i = 0; done && i < PQntuples(result); i++) {
        const cf_table *table;

        done = selection_describe(selector, sql, (uint32_t)field_number(result, i, 0), &scratch, &table, error);
        cf_table_release(table);
    }
    arena_free(&scratch);
    PQclear(result);
    return done;
}

bool selection_check_exclusions(const control *spool, option_list options, session *sql, bool needs_tables,
                                cf_error *error)
{
    cf_selector *selector = exclusions_to_check(spool, options, error);
    bool done = selector && (!selector_excludes_columns(selector) || describe_all(selector, sql, error));

    if (done && needs_tables && selector_idle_exclusion(selector)) {
        fail(error, CF_ERROR_REFUSED, "exclude-columns entry \"%s\" matches no table",
             selector_idle_exclusion(selector));
        done = with_hint(error, "Correct the entry, so that the column cannot leak.");
    }
    cf_selector_free(selector);
    return done;
}
