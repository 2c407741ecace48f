/* Each option's name, value and line of help. */
#include "options.h"

const option_spec option_specs[OPTION_COUNT] = {
    [OPT_TABLE] = {"table", 't', "NAMES", "only these tables, as [schema.]table with * and commas"},
    [OPT_EXCLUDE_TABLE] = {"exclude-table", 'T', "NAMES", "not these tables"},
    [OPT_OP] = {"op", 0, "OPS",
                "only insert, update, delete, truncate, replace, message, schema, drop, object or sequence"},
    [OPT_XID] = {"xid", 'x', "XIDS", "only these transactions"},
    [OPT_ORIGIN] = {"origin", 0, "NAMES", "only transactions of these replication origins; none for local ones"},
    [OPT_ROLE] = {"role", 0, "NAMES", "only transactions of these roles, if the source records them"},
    [OPT_APPLICATION] = {"application", 0, "NAMES", "only transactions with these application names, likewise"},
    [OPT_WHERE] = {"where", 0, "COLUMN=VALUE", "only rows that have, or had, this value"},
    [OPT_START] = {"start", 's', "WHEN", "begin at this LSN or time"},
    [OPT_END] = {"end", 'e', "WHEN", "stop at this LSN or time"},
    [OPT_DUMP_FORMAT] = {"format", 0, "text|json|wal2json|sql", "what to print"},
    [OPT_REPORT_FORMAT] = {"format", 0, "text|json", "what to print"},
    [OPT_COLOR] = {"color", 0, "auto|always|never", "colour the text"},
    [OPT_WAL2JSON] = {"option", 'o', "NAME[=BOOL]", "one of wal2json's include-* options"},
    [OPT_FOLLOW] = {"follow", 'f', NULL, "wait for more at the end of the input"},
    [OPT_LIMIT] = {"limit", 'n', "N", "stop after N transactions"},
    [OPT_CONSUMER] = {"consumer", 0, "NAME",
                      "go on from this name's position in the spool, and move it; prune waits for it"},
    [OPT_APPLY_CONSUMER] = {"consumer", 0, "NAME",
                            "note the target's position in the spool, so that prune waits for it"},
    [OPT_FORGOTTEN_CONSUMER] = {"consumer", 0, "NAME", "the consumer"},
    [OPT_TRANSACTIONS] = {"transactions", 0, NULL, "list each transaction, with counts for each table"},
    [OPT_FRAMES] = {"frames", 0, NULL, "list each frame's offset, sizes, flags and checksum"},
    [OPT_SORT] = {"sort", 0, "lsn|size|changes", "the order of --transactions; the largest come first"},
    [OPT_SOURCE] = {"dbname", 'd', "CONN", "the source: a database name, connection string or URI"},
    [OPT_SLOT] = {"slot", 'S', "NAME", "the replication slot"},
    [OPT_DIRECTORY] = {"directory", 'D', "DIR", "the spool"},
    [OPT_CREATE_SLOT] = {"create-slot", 0, NULL, "for a new spool, make the slot and begin with a snapshot"},
    [OPT_NO_SNAPSHOT] = {"no-snapshot", 0, NULL, "with --create-slot: take no snapshot"},
    [OPT_FROM_SLOT] = {"from-slot", 0, "NAME", "with --create-slot: start from a copy of this slot, of any plugin"},
    [OPT_FAILOVER] = {"failover", 0, NULL, "make the slot a failover slot (PostgreSQL 17 and later)"},
    [OPT_DROP_SLOT] = {"drop-slot", 0, NULL, "drop the slot and end; the spool stays"},
    [OPT_CHANGE_SELECTION] = {"change-selection", 0, NULL,
                              "give the spool this selection in place of its own, and copy what joins"},
    [OPT_RESEED] = {"reseed", 0, NULL,
                    "if the slot is lost or the source was restored, go on with a new slot and snapshot"},
    [OPT_ENDPOS] = {"endpos", 'E', "LSN", "seal and end at this position; now is the source's present one"},
    [OPT_EXCLUDE_COLUMN] = {"exclude-column", 0, "NAMES", "leave out these columns, as [schema.]table.column"},
    [OPT_SEAL_SIZE] = {"seal-size", 0, "SIZE", "seal a file at this size (default 64MB)"},
    [OPT_SEAL_AGE] = {"seal-age", 0, "TIME", "seal a file at this age (default 10min)"},
    [OPT_GROUP_ACCESS] = {"group-access", 0, NULL, "let the group read the files"},
    [OPT_ON_SEAL] = {"on-seal", 0, "COMMAND", "run this for each sealed file; %p is its path and %f its name"},
    [OPT_NO_LOOP] = {"no-loop", 0, NULL, "fail when the connection is lost"},
    [OPT_RECEIVE_TIMEOUT] = {"receive-timeout", 0, "TIME",
                             "connect again if the source is silent this long (default 60s)"},
    [OPT_TRUST] = {"trust", 0, "ROLES", "let code by these roles, such as a CHECK's function, run with your rights"},
    [OPT_SNAPSHOT_JOBS] = {"jobs", 'j', "N", "copy a snapshot on N connections at once"},
    [OPT_EITHER_DATABASE] = {"dbname", 'd', "CONN", "the spool's source, for its slot; or a target, for its position"},
    [OPT_STATUS_TARGET] = {"target", 0, "CONN", "a target, when -d is the source"},
    [OPT_MAX_LAG] = {"max-lag", 0, "LAG", "fail if the lag is above this size or time, such as 1GB or 5min"},
    [OPT_TARGET] = {"dbname", 'd', "CONN", "the target: a database name, connection string or URI"},
    [OPT_NAME] = {"name", 0, "NAME", "the name of the position on the target"},
    [OPT_ON_CONFLICT] = {"on-conflict", 0, "error|skip|replace|merge",
                         "what to do when the target's rows are not as expected; merge is for an undo"},
    [OPT_SKIP_XID] = {"skip-xid", 0, "XID", "pass over this transaction"},
    [OPT_INCLUDE_TABLE] = {"include-table", 0, "NAMES", "take back in what an earlier --exclude-table left out"},
    [OPT_MAP] = {"map", 0, "FROM=TO", "send a table, or a schema as old.*=new.*, to another"},
    [OPT_SYNC_SCHEMA] = {"sync-schema", 0, "tables|all",
                         "follow schema changes: of tables and types, or of the whole schema"},
    [OPT_NO_OWNER] = {"no-owner", 0, NULL, "with --sync-schema=all: leave out owners and grants"},
    [OPT_DROP] = {"allow-drop", 0, NULL, "with --sync-schema: really drop columns and tables"},
    [OPT_FIRE_TRIGGERS] = {"fire-triggers", 0, NULL, "let the target's triggers and foreign keys act"},
    [OPT_ACCEPT_GAPS] = {"accept-gaps", 0, NULL, "go on past the gaps that recover has marked"},
    [OPT_DRY_RUN] = {"dry-run", 0, NULL, "say what would happen, and change nothing"},
    [OPT_ORDERED] = {"ordered", 0, NULL, "one statement for each change; the result is the same, only slower"},
    [OPT_APPLY_JOBS] = {"jobs", 'j', "N", "use N connections; readers may see their parts commit moments apart"},
    [OPT_WINDOW] = {"window", 0, "SIZE", "how much is merged at a time; the result is the same at any size"},
    [OPT_OUTPUT] = {"output", 'o', "FILE", "the file to write, or - for standard output"},
    [OPT_FORCE] = {"force", 0, NULL, "overwrite the file if it exists"},
    [OPT_MEMORY] = {"memory", 0, "SIZE", "spill to TMPDIR past this size (default 96MB)"},
    [OPT_PARTIAL] = {"partial", 0, NULL, "allow undoing only part of a transaction"},
    [OPT_TRUST_REWRITES] = {"trust-rewrites", 0, NULL, "later rewrites of the tables kept every value"},
    [OPT_DIFF] = {"diff", 0, NULL, "show what each update changed and each delete removed, from the earlier input"},
    [OPT_BEFORE] = {"before", 0, "WHEN", "prune the files that end at or before this LSN or time"},
    [OPT_KEEP] = {"keep", 0, "TIME", "prune the files that are older than this, such as 30d or '2 weeks'"},
    [OPT_DISCARD] = {"discard", 0, NULL, "only delete them, and keep no base snapshot"},
    [OPT_QUIET] = {"quiet", 'q', NULL, "print nothing but errors and results"},
    [OPT_HELP] = {"help", 'h', NULL, "show this help"},
};

option_id command_option(const command *c, size_t index)
{
    size_t own = 0;
    size_t selectors = c->takes_selectors ? OPT_END - OPT_TABLE + 1 : 0;

    while (c->options[own] != END_OF_OPTIONS)
        own++;
    if (index < own)
        return c->options[index];
    if (index < own + selectors)
        return (option_id)(OPT_TABLE + index - own);
    return index == own + selectors ? OPT_QUIET : index == own + selectors + 1 ? OPT_HELP : END_OF_OPTIONS;
}
