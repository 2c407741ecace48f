/* Recording that a part is done, and reading that back. */
#include "apply/stored_parts.h"

#include "apply/keys.h"

enum { WINDOW_END, WINDOW_SPLIT, WINDOW_PARTS_DONE, FIELD_COUNT };

bool stored_parts_read(unfinished_window *u, const PGresult *row, position start, cf_error *error)
{
    int first = PQnfields(row) - FIELD_COUNT;

    if (PQgetisnull(row, 0, first + WINDOW_END))
        return true;
    *u = (unfinished_window){.epoch = start.epoch,
                             .start = start.end_lsn,
                             .end = field_lsn(row, 0, first + WINDOW_END),
                             .parts_done = (int)field_number(row, 0, first + WINDOW_PARTS_DONE)};
    return split_parse(&u->split, PQgetvalue(row, 0, first + WINDOW_SPLIT), error);
}

/* While the row is locked no other run can load it, and while our own connection has its lock none has. */
bool stored_parts_record(target_state *s, session *lane, cf_lsn start, cf_lsn end, const window_split *split,
                         int parts_done, cf_error *error)
{
    buffer text = {0};

    split_append_text(&text, split);
    buffer_text(&text);

    PGresult *result =
        buffer_check(&text, error) && session_run(lane, SET_OWN_PATH, error)
            ? session_query(lane, error,
                            "UPDATE ONLY changefile.positions SET (" STORED_PARTS_COLUMNS ")"
                            " = ($4, $5, $6) WHERE " KEY_MATCHES
                            " AND end_lsn = $7 RETURNING EXISTS (" LOCKS_NUMBERED("$8") " AND pid = $9)",
                            KEY_VALUES(s->keys), cf_lsn_label(end).text, text.data,
                            number_label((uint64_t)parts_done).text, cf_lsn_label(start).text,
                            keys_lock_number(s->keys, false).text, number_label(s->target->backend).text, NULL)
            : NULL;
    bool is_ours = PQntuples(result) == 1 && field_flag(result, 0, 0);

    if (result && !is_ours) {
        fail(error, CF_ERROR_TEMPORARY, "the first connection has ended, or is to another server");
        error_set_state(error, SQLSTATE_CONNECTION_LOST);
    }
    PQclear(result);
    buffer_free(&text);
    return is_ours;
}
