/* Finds the children that an action would reach. */
#include "apply/actions.h"

#include "replay/statement.h"

static bool destroys_children(const constraint_link *l, const bound_table *t, const cf_change *change)
{
    if (l->side != LINK_PARENT || (change->op != CF_DELETE && change->op != CF_UPDATE))
        return false;

    char action = change->op == CF_DELETE ? l->on_delete : l->on_update;

    return (action == 'n' || action == 'd' || (action == 'c' && change->op == CF_DELETE)) &&
           (change->op == CF_DELETE || link_is_assigned(l, t, change));
}

/* The parent as p: by the link's own values if the change tells them, and otherwise by its key. */
static request *add_query(journal *j, pipeline *s, const cf_change *change, const bound_table *t,
                          const constraint_link *l, bool locks)
{
    bool by_values = link_is_known(l, t, change, false);
    int count = by_values ? l->columns.count : change->table->key_count;
    buffer *sql = &j->sql;

    buffer_reset(sql);
    buffer_string(sql, "WITH j(key, vals) AS (SELECT a, a FROM (SELECT ARRAY[");
    for (int i = 0; i < count; i++)
        buffer_printf(sql, "%s($%d::pg_catalog.text[])[1]", i ? ", " : "", i + 1);
    buffer_string(sql, "]) given(a)) SELECT ");
    if (!locks)
        buffer_printf(sql, "pg_catalog.concat('table ', %s, ', ', pg_catalog.left(%s, 200), ' refers to it')",
                      l->other_label, l->child_label);
    buffer_printf(sql, " FROM (SELECT t.tableoid, t.ctid, t.* FROM %s t, j", l->own_relation);
    if (by_values)
        buffer_printf(sql, ", LATERAL (SELECT %s) p", l->parent_row);
    buffer_printf(sql, " WHERE %s%s) p", by_values ? l->same_parent : t->watched->links.finds_row,
                  locks ? " FOR UPDATE OF t" : "");
    if (!locks)
        buffer_printf(sql,
                      ", %s c WHERE %s AND NOT (c.tableoid" EQUALS "p.tableoid AND c.ctid" EQUALS "p.ctid) LIMIT 1",
                      l->child_relation, l->finds_child);

    request *rq = pipeline_add(s, buffer_text(sql), count, locks ? ANY_COUNT : 0);

    s->memory.failed |= sql->failed;
    for (int i = 0; i < count; i++)
        request_set(rq, i,
                    rows_text_array(j->rows, s, t,
                                    by_values ? link_source_column(t, l->columns.items[i]) : change->table->key[i],
                                    &(row_pair){change->old_row, change->new_row}, 1),
                    true);
    return rq;
}

void actions_add_probes(journal *j, pipeline *s, const cf_change *change, const bound_table *t, size_t tag,
                        PGresult **answer)
{
    const table_links *links = &t->watched->links;

    for (const constraint_link *l = links->items; l < links->items + links->count; l++) {
        if (!destroys_children(l, t, change) || !(links->finds_row || link_is_known(l, t, change, false)))
            continue;
        /* The lock keeps out any child that the second query does not see. */
        add_query(j, s, change, t, l, true)->tag = tag;

        request *probe = add_query(j, s, change, t, l, false);

        probe->tag = tag;
        probe->answer = answer;
    }
}

bool actions_assigns(const bound_table *t, const cf_change *change, link_side side, bool only_cascading)
{
    const table_links *links = &t->watched->links;

    for (const constraint_link *l = links->items; change->new_row && l < links->items + links->count; l++)
        if (l->side == side && (!only_cascading || l->on_update == 'c') &&
            (change->op != CF_UPDATE || link_is_assigned(l, t, change)))
            return true;
    return false;
}

bool actions_cascade_into(const bound_table *t, int column)
{
    const table_links *links = &t->watched->links;

    for (const constraint_link *l = links->items; l < links->items + links->count; l++)
        for (int i = 0; l->side == LINK_CHILD && l->on_update == 'c' && i < l->columns.count; i++)
            if (link_source_column(t, l->columns.items[i]) == column)
                return true;
    return false;
}
