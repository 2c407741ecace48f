/* The words for each conflict, and the rules on which answers it can take. */
#include "apply/conflict.h"

#include "codec/change.h"
#include "replay/shape.h"

static const struct {
    const char *name;
    const char *meaning;
} conflicts[CF_CONFLICT_KINDS] = {
    [CF_INSERT_EXISTS] = {"insert_exists",
                          "a row with that key, or with another of its unique values, is there already"},
    [CF_UPDATE_EXISTS] = {"update_exists", "another row has one of its new unique values"},
    [CF_UPDATE_MISSING] = {"update_missing", "the row to update is not there"},
    [CF_DELETE_MISSING] = {"delete_missing", "the row to delete is not there"},
    [CF_UPDATE_DIFFERS] = {"update_differs", "the row has been changed again since"},
    [CF_DELETE_DIFFERS] = {"delete_differs", "the row has been changed again since"},
    [CF_TABLE_NOT_EMPTY] = {"table_not_empty", "it has rows, and the source's table starts anew here"},
    [CF_COLUMNS_LOST] = {"columns_lost",
                         "a rewrite replaces its rows, which have values in columns that only the target has"},
    [CF_HISTORY_MISSING] = {"history_missing", "it entered the selection here, and the input lacks its earlier rows"},
    [CF_TABLE_SHARED] = {"table_shared",
                         "all its rows change here, and its target may hold the rows of other tables too"},
    [CF_PARENT_MISSING] = {"parent_missing", "the row would refer to one that is not there"},
    [CF_STILL_REFERENCED] = {"still_referenced", "another row would lose its parent"},
    [CF_ROWS_COLLIDE] = {"rows_collide", "a deferrable constraint does not allow the row beside another"},
    [CF_DEPENDS_ON_SKIPPED] = {"depends_on_skipped", "it needs a change that was skipped"},
};

const char *cf_conflict_name(cf_conflict_kind kind)
{
    return (size_t)kind < LENGTH(conflicts) ? conflicts[kind].name : "unknown";
}

static const char *describe_change(buffer *text, const cf_change *change)
{
    buffer_printf(text, "table %s, ", change->table->label);
    if (op_is_row(change->op)) {
        buffer_string(text, change->table->key_count ? "key " : "row ");
        append_row_identity(text, change);
        buffer_string(text, ", ");
    }
    buffer_printf(text, "xid %u, LSN %s", change->transaction->xid, cf_lsn_label(change->transaction->end_lsn).text);
    return buffer_text(text);
}

bool blame_change(const cf_change *change, cf_error *error)
{
    buffer text = {0};

    with_prefix(error, "could not apply %s in %s: ", cf_op_name(change->op), describe_change(&text, change));
    buffer_free(&text);
    return false;
}

/* Rows cannot be both replaced and left alone, other tables' rows are never ours to delete, and constraints hold. */
static cf_resolution possible_resolution(cf_resolution wanted, cf_conflict_kind kind, const cf_change *change)
{
    if (wanted == CF_MERGE && !(change->source->patch && (change->transaction->flags & CF_GUARDED)))
        return CF_STOP;
    if (wanted == CF_MERGE && kind != CF_UPDATE_DIFFERS)
        wanted = CF_SKIP;
    if (wanted == CF_SKIP)
        return kind == CF_COLUMNS_LOST ? CF_STOP : wanted;
    return wanted == CF_OVERWRITE && (kind == CF_TABLE_SHARED || kind >= CF_PARENT_MISSING) ? CF_STOP : wanted;
}

cf_resolution conflict_resolve(const cf_apply_options *options, cf_apply_result *counts, cf_conflict_kind kind,
                               const cf_change *change, const char *particulars, uint8_t *decided, cf_error *error)
{
    buffer text = {0};
    cf_resolution resolution = options->on_conflict;

    fail(error, CF_ERROR_CONFLICT, "conflict %s in %s: %s%s%s%s", conflicts[kind].name, describe_change(&text, change),
         conflicts[kind].meaning, *particulars ? " (" : "", particulars, *particulars ? ")" : "");
    buffer_free(&text);
    if (decided && *decided) {
        resolution = *decided - 1;
    } else {
        if (options->resolve)
            resolution = options->resolve(options->observer.context, &(cf_conflict){kind, change, error->message});
        resolution = possible_resolution(resolution, kind, change);
        counts->would_stop |= options->dry_run && resolution == CF_STOP;
        if (options->dry_run && resolution == CF_STOP)
            resolution = kind == CF_COLUMNS_LOST ? CF_OVERWRITE : CF_SKIP;
        if (resolution != CF_STOP && !(options->dry_run && options->resolve))
            observer_log(&options->observer, "%s%s", error->message,
                         options->dry_run         ? ""
                         : resolution == CF_SKIP  ? "; skipped"
                         : resolution == CF_MERGE ? "; kept that, and merged the rest"
                                                  : "; replaced");
    }
    if (decided)
        *decided = (uint8_t)(resolution + 1);
    if (resolution == CF_STOP)
        with_facts(error, CF_REASON_CONFLICT, conflicts[kind].name,
                   change->transaction->xid && !change->source->patch && !(change->transaction->flags & CF_UNORDERED)
                       ? number_label(change->transaction->xid).text
                       : "");
    else
        counts->conflicts[kind]++;
    return resolution;
}
