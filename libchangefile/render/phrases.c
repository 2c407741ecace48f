/* Keeps each table's phrases until the table changes. */
#include "render/phrases.h"

#include "codec/table.h"

#include <stdlib.h>

const phrases *phrases_of(map *by_oid, const cf_table *table, phrase_maker make, cf_printer *p, cf_error *error)
{
    phrases *list = map_ensure(by_oid, table->oid, sizeof *list, error);

    if (!list)
        return NULL;
    list->fresh = list->table != table;
    if (list->fresh) {
        table_assign(&list->table, table);
        list->text.size = list->ends.size = list->forms.size = 0;
        make(p, list);
    }
    return (!list->text.failed && !list->ends.failed && !list->forms.failed) || fail_memory(error) ? list : NULL;
}

void phrases_free(void *entry)
{
    phrases *list = entry;

    if (!list)
        return;
    cf_table_release(list->table);
    buffer_free(&list->text);
    buffer_free(&list->ends);
    buffer_free(&list->forms);
    free(list);
}
