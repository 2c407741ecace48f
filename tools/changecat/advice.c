/* The hint for each of the library's reasons. */
#include "advice.h"

#include "options.h"

#include <string.h>

/* %1 and %2 stand for the error's facts. */
static const char *const advice[] = {
    [CF_REASON_DAMAGED] = "Or save what is intact with \"changecat recover\".",
    [CF_REASON_NOT_A_SPOOL] = "\"changecat capture\" makes spools. To read other files, name each of them.",
    [CF_REASON_OUTPUT_EXISTS] = "Choose another name, or give --force to overwrite it.",
    [CF_REASON_GAP] = "--start %1 goes on without what is gone.",
    [CF_REASON_MARKED_GAP] = "--start %1 goes on without what is gone. --accept-gaps goes on past every gap.",
    [CF_REASON_START_IN_NET] = "--start %1 goes on after that point, and --start %2 takes all that there is.",
    [CF_REASON_END_TOO_EARLY] = "Give --end %1 or later, or read older files that still have that history.",
    [CF_REASON_TWO_FILES] = "--end %1 takes what comes before, and --start %2 the rest.",
    [CF_REASON_NO_BEGINNING] = "If the target has the source's rows as of %1, give --start %1.",
    [CF_REASON_TABLE_IN_THE_WAY] = "--exclude-table leaves the table out, and so gets past this.",
    [CF_REASON_OTHER_COLUMN] = "If you meant a column of another table, choose that table with --table.",
    [CF_REASON_CANNOT_FOLD] =
        "Nothing was pruned. --discard deletes the old files without folding them, also on a full disk.",
    [CF_REASON_NOTHING_SELECTED] = "\"changecat info --transactions\" lists what the input holds.",
    [CF_REASON_SNAPSHOT_SELECTED] = "Choose transactions with --xid, or with --start and --end.",
    [CF_REASON_PARTLY_SELECTED] = "--xid %1 alone takes all of it. Give --partial if a part is what you mean.",
    [CF_REASON_TABLE_DROPPED] =
        "This restores it as it was then: changecat apply --sync-schema --table %1 --end %2 -d SCRATCH SPOOL",
    [CF_REASON_REWRITTEN] = ("If the migration kept every value, as from int to bigint with no USING, give "
                             "--trust-rewrites. \"changecat dump --diff\" shows the old values."),
    [CF_REASON_RESEEDED] = "\"changecat dump --diff\" with the same selection shows the old values.",
    [CF_REASON_COLUMNS_UNKNOWN] = "Give --partial to restore only the columns that the input has.",
    [CF_REASON_KEY_TAKEN] = "Give --partial to leave such rows out. \"changecat dump --diff\" shows their old values.",
    [CF_REASON_STALE_PATCH] = ("Bring the spool up to date, as with \"changecat capture --endpos now\", and write the "
                               "patch again with \"changecat undo\"."),
    [CF_REASON_DDL_UNSEEN] = ("The history leaves out schema changes. If none since the mistake has changed a value, "
                              "write the patch from the newest history with \"changecat undo --trust-rewrites\"."),
    [CF_REASON_SPOOL_IS_OVER] =
        "\"changecat capture --reseed\" goes on in this spool, with a new slot and snapshot, and its targets follow.",
    [CF_REASON_OTHER_SOURCE] =
        "If it is the spool's database after a restore or an upgrade, \"changecat capture --reseed\" goes on from it.",
    [CF_REASON_OTHER_SELECTION] =
        "\"changecat capture --change-selection\" gives the spool another selection, and copies what joins.",
    [CF_REASON_SLOT_IS_AHEAD] = ("If these files are a copy, give -D the original, which the slot may still feed. "
                                 "Otherwise \"changecat capture --reseed --slot %1\" goes on here with a new slot. The "
                                 "old one keeps WAL for as long as nothing reads it."),
    [CF_REASON_NEEDS_SNAPSHOT] = "\"changecat resnapshot\" copies it.",
    [CF_REASON_CANNOT_COPY] = ("Mend that, and run \"changecat resnapshot\". Or leave the table or its column out, "
                               "with \"changecat capture --change-selection\"."),
    [CF_REASON_POSITION_LOST] =
        "It begins anew, at the spool's beginning or at a --start, after: changecat forget --consumer %1 %2",
    [CF_REASON_NO_CONSUMER] = "This lists the consumers: changecat status %1",
    [CF_REASON_NO_SLOT] = "--create-slot makes it.",
    [CF_REASON_SLOT_EXISTS] =
        "Choose another name. Or leave out --create-slot, to begin a spool with no snapshot from that slot.",
    [CF_REASON_OTHER_PLUGIN] = "To start from a copy of it, give a new --slot with --create-slot --from-slot %1.",
    [CF_REASON_OTHERS_SLOT] = "If nothing needs it, give --drop-slot with --slot %1 and no directory.",
    [CF_REASON_UNTRUSTED] = "Or, if its authors may have your rights, give --trust %1",
    [CF_REASON_OTHER_POSITION] = "Another selection or mapping needs a position of its own, under another --name.",
    [CF_REASON_SCHEMA_DIFFERS] = "--sync-schema mends this by itself.",
    [CF_REASON_WOULD_FIRE] = "Or give --fire-triggers, if they are meant to fire.",
    [CF_REASON_CANNOT_REPLACE] = "Mend the target's rows, or give --on-conflict skip.",
    [CF_REASON_CANNOT_MERGE] = "Give --on-conflict skip or replace.",
    [CF_REASON_NEEDS_WHOLE_SCHEMA] = "--sync-schema=all does this by itself.",
    [CF_REASON_NO_OBJECTS] = "--sync-schema=tables follows what this input has.",
    [CF_REASON_NO_ROLE] = "Or give --no-owner, which leaves out owners and grants.",
    [CF_REASON_CANNOT_CREATE] = "Or send its rows to a plain table with --map.",
    [CF_REASON_CANNOT_REPLAY] = ("--skip-xid %1 gets past this, but the target then lacks all of that transaction. "
                                 "--exclude-table leaves the table out of the target from now on."),
    [CF_REASON_STALE_TABLE] = ("\"changecat resnapshot --table %1\" takes that snapshot, unless the spool's writer has "
                               "done so by now. Or give --exclude-table %1 to go on without it."),
    [CF_REASON_END_IN_STRETCH] = ("Give an --end before that, or at or after the snapshot. Or give --exclude-table %1 "
                                  "to go on without it."),
    [CF_REASON_BEHIND_SNAPSHOT] = ("--on-conflict replace loads the target's tables anew from the snapshot. With "
                                   "--consumer NAME, prune waits for this target from then on."),
    [CF_REASON_STILL_WRITTEN] = "Or give --read-only, which also ends the source's other sessions.",
    [CF_REASON_NO_FOLLOWER] =
        "Start \"changecat clone --follow\" again, or the capture and the apply that feed the target.",
    [CF_REASON_NO_PLUGIN] = "Or give --plugin pgoutput, which needs nothing installed.",
    [CF_REASON_MAYBE_SUBSCRIBED] = "If no subscription or other program needs it, add --plugin %1.",
    [CF_REASON_NEEDS_PUBLICATION] = "Name it with --publication.",
    [CF_REASON_INCOMPLETE] = "Give --partial to undo its changes to the tables that were not changed.",
    [CF_REASON_NO_ACTOR] = "--start %1 takes the transactions from where they are recorded.",
    [CF_REASON_MAYBE_A_COPY] =
        ("These files stay readable. If they are a copy, give -D the original, which the slot may "
         "still feed. Otherwise start a new spool in another directory, with --create-slot and "
         "another --slot. The old slot keeps WAL for as long as nothing reads it."),
};

#define SKIP_OR_REPLACE "--on-conflict skip leaves the target as it is and goes on; --on-conflict replace "
#define OR_SKIP ", or give --on-conflict skip, which leaves out this change and all that depends on it."

static const char *const conflict_advice[CF_CONFLICT_KINDS] = {
    [CF_INSERT_EXISTS] = SKIP_OR_REPLACE "overwrites that row.",
    [CF_UPDATE_EXISTS] = SKIP_OR_REPLACE "deletes the row that has its new key.",
    [CF_UPDATE_MISSING] = SKIP_OR_REPLACE "inserts the row.",
    [CF_DELETE_MISSING] = SKIP_OR_REPLACE "does the same.",
    [CF_UPDATE_DIFFERS] =
        "--on-conflict merge restores the other columns, and keeps what has been written since.\n" SKIP_OR_REPLACE
        "overwrites the later change.",
    [CF_DELETE_DIFFERS] =
        "--on-conflict merge keeps the row, and restores what has not been written since.\n" SKIP_OR_REPLACE
        "deletes the row all the same.",
    [CF_TABLE_NOT_EMPTY] = SKIP_OR_REPLACE "deletes them first.",
    [CF_COLUMNS_LOST] = "--on-conflict replace discards those values.",
    [CF_HISTORY_MISSING] = SKIP_OR_REPLACE "does the same.",
    [CF_TABLE_SHARED] = "Delete or change this table's rows there yourself, and get past this with --on-conflict skip.",
    [CF_PARENT_MISSING] = "Bring the parent back first" OR_SKIP,
    [CF_STILL_REFERENCED] = "Change or delete the rows that refer to it first" OR_SKIP,
    [CF_ROWS_COLLIDE] = "Change the other row first" OR_SKIP,
    [CF_DEPENDS_ON_SKIPPED] = "Settle the earlier conflict first" OR_SKIP,
};

/* A fact is an option's value, so it is quoted as a shell needs. */
static char *put_fact(char *out, const char *fact)
{
    if (!fact[strspn(fact, "abcdefghijklmnopqrstuvwxyzABCDEF0123456789_/.,:")])
        return stpcpy(out, fact);
    for (*out++ = '\''; *fact; fact++)
        out = *fact == '\'' ? stpcpy(out, "'\\''") : mempcpy(out, fact, 1);
    return stpcpy(out, "'");
}

const char *shell_word(const char *text)
{
    char *word = lasting_memory(4 * strlen(text) + 3, 1);

    put_fact(word, text);
    return word;
}

static char *put_advice(char *out, const char *wording, const cf_error *error)
{
    for (; wording && *wording; wording++)
        out = *wording == '%' ? put_fact(out, error->facts[*++wording - '1']) : mempcpy(out, wording, 1);
    return out;
}

const char *advice_for(const cf_error *error)
{
    static char text[512 + 8 * sizeof error->facts];
    char *end = put_advice(text, (size_t)error->reason < LENGTH(advice) ? advice[error->reason] : NULL, error);

    for (cf_conflict_kind kind = 0; error->reason == CF_REASON_CONFLICT && kind < CF_CONFLICT_KINDS; kind++) {
        if (strcmp(cf_conflict_name(kind), error->facts[0]) != 0)
            continue;
        end = put_advice(end, conflict_advice[kind], error);
        if (kind <= CF_DELETE_MISSING && error->facts[1][0])
            end = put_advice(
                end, "\nOr copy the table into the spool again, with changecat resnapshot, and apply again.", error);
    }
    if (error->reason == CF_REASON_CONFLICT && error->facts[1][0])
        end = put_advice(end, "\n--skip-xid %2 passes over the whole transaction. --dry-run lists every conflict.",
                         error);
    if (error->reason == CF_REASON_STALE_TABLE && error->facts[1][0])
        end = put_advice(end, "\n--skip-xid %2 gets past this too, but the target then lacks all of that transaction.",
                         error);
    *end = '\0';
    return text;
}
