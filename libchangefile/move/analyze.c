/* The server evaluates a table's expressions for ANALYZE as the table's owner, so it lends no rights. */
#include "move/analyze.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A partitioned table's ANALYZE takes its partitions too. */
static const char tables_query[] =
    "SELECT 'ANALYZE ' || c.oid::regclass FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,"
    " LATERAL (SELECT CASE relkind WHEN 'p' THEN (SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree(c.oid))"
    "  ELSE pg_relation_size(c.oid) END OFFSET 0) s(size)"
    " WHERE relkind IN ('r', 'p', 'm') AND NOT relispartition AND relpersistence = 'p' AND c.oid >= 16384"
    " AND nspname <> 'changefile' AND size > 0 AND pg_has_role(relowner, 'USAGE')"
    " AND pg_stat_get_last_analyze_time(c.oid) IS NULL ORDER BY size DESC";

typedef struct analyzer {
    session session;
    task task;
    const PGresult *statements;
    atomic_int *next;
    bool has_failed;
    cf_error error;
} analyzer;

static void *run(void *argument)
{
    analyzer *a = argument;

    for (int row; !a->has_failed && (row = (*a->next)++) < PQntuples(a->statements);)
        a->has_failed = !session_run(&a->session, PQgetvalue(a->statements, row, 0), &a->error);
    return NULL;
}

/* An index's function may need the target's search path. */
static bool start(analyzer *a, const endpoint *target, cf_error *error)
{
    if ((!a->session.connection && !session_open(&a->session, target, SESSION_LASTING, error)) ||
        !session_run(&a->session, "RESET search_path", error))
        return false;
    task_start(&a->task, run, a);
    return true;
}

bool analyze_new_tables(const endpoint *target, int jobs, cf_error *error)
{
    analyzer *all = allocate((size_t)jobs * sizeof *all, error);
    PGresult *statements = all && session_open(&all->session, target, SESSION_LASTING, error)
                               ? session_query(&all->session, error, tables_query, NULL)
                               : NULL;
    atomic_int next = 0;
    bool done = statements != NULL;

    for (int i = 0; done && i < jobs && i < PQntuples(statements); i++) {
        all[i].statements = statements;
        all[i].next = &next;
        done = start(&all[i], target, error);
    }
    for (int i = 0; all && i < jobs; i++) {
        session_await_task(&all[i].session, &all[i].task);
        if (done && all[i].has_failed)
            *error = all[i].error;
        done &= !all[i].has_failed;
        session_close(&all[i].session);
    }
    PQclear(statements);
    free(all);
    return done || with_prefix(error, "could not analyze the target: ");
}
