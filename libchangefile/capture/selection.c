/* Making a selector of the plugin's options, and applying it to the source's tables. */
#include "capture/selection.h"

#include "client/catalog.h"
#include "codec/table.h"

bool selection_parse(table_selection *selection, const char **text, cf_error *error)
{
    if (!(selection->selector = cf_selector_create(error)))
        return false;
    for (size_t i = 0; i < selection->option_count; i++) {
        const cf_plugin_option *option = &selection->options[i];
        cf_rule rule;

        if (!selector_rule_named(option->name, &rule))
            return fail(error, CF_ERROR_USAGE, "plugin option \"%s\" is not one that selects", option->name);
        if (!cf_selector_add(selection->selector, rule, option->value, error))
            return false;
    }
    return (*text = selector_describe(selection->selector, "")) || fail_memory(error);
}

bool selection_describe(const table_selection *selection, session *sql, uint32_t oid, arena *scratch,
                        const cf_table **table, cf_error *error)
{
    cf_table description;
    cf_column *columns;

    *table = NULL;
    arena_reset(scratch);
    if (!session_describe(sql, oid, false, scratch, &description, &columns, error))
        return false;
    if (columns)
        selector_note_table(selection->selector, &description);
    if (!columns || schema_is_reserved(description.schema) || !selector_takes_name(selection->selector, &description))
        return true;
    return selector_exclude_columns(selection->selector, &description, columns, error) &&
           (*table = cf_table_create(&description, error));
}

bool selection_check_names(const table_selection *selection, const cf_observer *observer, cf_error *error)
{
    const char *idle = selector_idle_exclusion(selection->selector);
    const char *unmatched = cf_selector_unmatched(selection->selector);

    if (unmatched)
        observer_log(observer, "warning: %s yet", unmatched);
    if (!idle)
        return true;
    fail(error, CF_ERROR_REFUSED, "exclude-columns entry \"%s\" matches no table", idle);
    return with_hint(error, "Correct the entry, so that the column cannot leak.");
}
