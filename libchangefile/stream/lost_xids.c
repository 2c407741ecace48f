/* Keeps the selected xids that were met. */
#include "stream/lost_xids.h"

bool lost_xids_meet(lost_xids *l, const cf_selector *s, uint32_t least, uint32_t greatest, cf_error *error)
{
    const uint32_t *xids = BUFFER_ITEMS(&s->xids, uint32_t);

    for (size_t i = 0; i < BUFFER_COUNT(&s->xids, uint32_t); i++)
        if (xids[i] >= least && xids[i] <= greatest && !map_put(&l->met, xids[i], l, error))
            return false;
    return true;
}

bool lost_xids_check(const lost_xids *l, const cf_selector *s, cf_error *error)
{
    const uint32_t *xids = BUFFER_ITEMS(&s->xids, uint32_t);

    for (size_t i = 0; l->reseed.lsn > 0 && i < BUFFER_COUNT(&s->xids, uint32_t); i++) {
        cf_label reseed = cf_position_label(l->reseed.epoch, l->reseed.lsn);

        if (map_get(&l->met, xids[i]))
            continue;
        fail(error, CF_ERROR_REFUSED,
             "transaction %u is not in the input, and may have been lost in the gap before the reseed at %s", xids[i],
             reseed.text);
        return with_facts(error, CF_REASON_GAP, reseed.text, "");
    }
    return true;
}

void lost_xids_free(lost_xids *l)
{
    map_free(&l->met, NULL);
}
