/* Naming a conflict, and deciding about it. */
#include "apply/applier.h"

static const struct {
    const char *name;
    const char *meaning;
    const char *overwriting; /* what --on-conflict replace does */
} conflicts[CF_CONFLICT_KINDS] = {
    [CF_INSERT_EXISTS] = {"insert_exists",
                          "a row with that key, or with another of its unique values, is there already",
                          "overwrites that row"},
    [CF_UPDATE_EXISTS] = {"update_exists", "another row has one of its new unique values",
                          "deletes the row that has its new key"},
    [CF_UPDATE_MISSING] = {"update_missing", "the row to update is not there", "inserts the row"},
    [CF_DELETE_MISSING] = {"delete_missing", "the row to delete is not there", "does the same"},
    [CF_UPDATE_DIFFERS] = {"update_differs", "the row has been changed again since", "overwrites the later change"},
    [CF_DELETE_DIFFERS] = {"delete_differs", "the row has been changed again since", "deletes the row all the same"},
    [CF_TABLE_NOT_EMPTY] = {"table_not_empty", "it has rows, and the source's table starts anew here",
                            "deletes them first"},
    [CF_COLUMNS_LOST] = {"columns_lost",
                         "a rewrite replaces its rows, which have values in columns that only the target has",
                         "discards those values"},
    [CF_HISTORY_MISSING] = {"history_missing", "it entered the selection here, and the input lacks its earlier rows",
                            "does the same"},
    [CF_TABLE_SHARED] = {"table_shared",
                         "all its rows change here, and its target may hold the rows of other tables too", NULL},
};

const char *cf_conflict_name(cf_conflict_kind kind)
{
    return (size_t)kind < LENGTH(conflicts) ? conflicts[kind].name : "unknown";
}

static const char *describe_change(applier *a, const cf_change *change)
{
    buffer *text = &a->scratch;

    buffer_reset(text);
    buffer_printf(text, "table %s, ", change->table->label);
    if (op_is_row(change->op)) {
        buffer_string(text, change->table->key_count ? "key " : "row ");
        append_row_identity(text, change);
        buffer_string(text, ", ");
    }
    buffer_printf(text, "xid %u, LSN %s", change->transaction->xid, cf_lsn_label(change->transaction->end_lsn).text);
    return buffer_text(text);
}

bool blame_change(applier *a, const cf_change *change, cf_error *error)
{
    return with_prefix(error, "could not apply %s in %s: ", cf_op_name(change->op), describe_change(a, change));
}

static void hint_at_options(const applier *a, cf_conflict_kind kind, const cf_change *change, cf_error *error)
{
    if (kind == CF_TABLE_SHARED)
        with_hint(error,
                  "Delete or change this table's rows there yourself, and get past this with --on-conflict skip.");
    else if (kind == CF_COLUMNS_LOST)
        with_hint(error, "--on-conflict replace %s.", conflicts[kind].overwriting);
    else
        with_hint(error, "--on-conflict skip leaves the target as it is and goes on; --on-conflict replace %s.",
                  conflicts[kind].overwriting);
    if (change->transaction->xid && !a->source.patch && !(change->transaction->flags & CF_UNORDERED))
        with_hint(error, "--skip-xid %u passes over the whole transaction. --dry-run lists every conflict.",
                  change->transaction->xid);
}

cf_resolution resolve_conflict(applier *a, cf_conflict_kind kind, const cf_change *change, uint8_t *decided,
                               cf_error *error)
{
    const cf_apply_options *options = a->options;
    cf_resolution resolution = options->on_conflict;

    fail(error, CF_ERROR_CONFLICT, "conflict %s in %s: %s", conflicts[kind].name, describe_change(a, change),
         conflicts[kind].meaning);
    if (decided && *decided) {
        resolution = *decided - 1;
    } else {
        if (options->resolve)
            resolution = options->resolve(a->observer->context, &(cf_conflict){kind, change, error->message});

        /* Rows cannot be both replaced and left alone, and other tables' rows are never ours to delete. */
        if ((kind == CF_COLUMNS_LOST && resolution == CF_SKIP) ||
            (kind == CF_TABLE_SHARED && resolution == CF_OVERWRITE))
            resolution = CF_STOP;
        if (options->dry_run && resolution == CF_STOP)
            resolution = kind == CF_COLUMNS_LOST ? CF_OVERWRITE : CF_SKIP;
        if (resolution != CF_STOP && !(options->dry_run && options->resolve))
            observer_log(a->observer, "%s%s", error->message,
                         options->dry_run        ? ""
                         : resolution == CF_SKIP ? "; skipped"
                                                 : "; replaced");
    }
    if (decided)
        *decided = (uint8_t)(resolution + 1);
    if (resolution == CF_STOP)
        hint_at_options(a, kind, change, error);
    else
        a->pending.conflicts[kind]++;
    return resolution;
}
