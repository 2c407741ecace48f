/* Passing over a sealed file by its footer. */
#include "stream/reader_state.h"

/* Whether a footer could make a difference. */
static bool footer_matters(const cf_reader *r)
{
    const cf_selector *s = r->selector;

    return r->summary || !r->bounds.past_start || selector_chooses_tables(s) || s->xids.size > 0 ||
           (r->continuity.resumed && !r->thorough);
}

static bool holds_wanted_table(cf_reader *r, const Chg__Footer *footer)
{
    const cf_selector *s = r->selector;
    bool messages_wanted = s->ops ? selector_takes_op(s, CF_MESSAGE) : s->tables.size == 0;
    /* A table may have been wanted under its former name or parent. Format 1 does not tell whether there is one. */
    bool may_lose_table = footer->alters_tables || r->decoder.source.format < 2;
    bool wanted = may_lose_table || footer->tables_omitted || (footer->objects > 0 && r->wants_objects) ||
                  (footer->messages > 0 && messages_wanted);

    for (size_t i = 0; i < footer->n_tables && !wanted; i++) {
        cf_error ignored;
        const cf_table *table =
            table_unpack(field_span(footer->tables[i]->definition), r->decoder.source.encoding, &ignored);

        wanted = !table || selector_takes_table(r->selector, table);
        cf_table_release(table);
    }
    return wanted;
}

static bool holds_wanted_sample(const cf_reader *r, const Chg__Footer *footer)
{
    cf_transaction last = {.end_lsn = footer->sampled_lsn, .time = footer->latest_time};

    return r->wants_objects && !r->summary && last.end_lsn > 0 && !continuity_is_behind(&r->continuity, last.end_lsn) &&
           bounds_admit_sample(&r->bounds, &last);
}

typedef enum verdict { READ_IT, ALL_REPEATS, NONE_SELECTED, ALL_SUMMED } verdict;

static verdict judge(cf_reader *r, const Chg__Footer *footer)
{
    const cf_selector *s = r->selector;
    const bounds *b = &r->bounds;
    epoch_lsn first = continuity_here(&r->continuity, footer->first_end_lsn);
    epoch_lsn last = continuity_here(&r->continuity, footer->last_end_lsn);

    if (footer->transactions == 0 || r->decoder.source.patch || holds_wanted_sample(r, footer))
        return READ_IT;
    if (!continuity_is_new(&r->continuity, first.lsn))
        return !continuity_is_new(&r->continuity, last.lsn) && !r->thorough ? ALL_REPEATS : READ_IT;
    if (b->end.given && bound_is_passed(&b->end, last, footer->latest_time))
        return READ_IT;

    bool is_before_start = !b->past_start && !bound_is_passed(&b->start, last, footer->latest_time);

    if (footer->gaps > 0)
        return READ_IT;
    if (is_before_start)
        return NONE_SELECTED;

    /* Outside a spool, a footer does not tell whether the start lies inside a net effect. */
    if (!r->bounds.past_start &&
        (r->decoder.place.number == 0 || !bound_is_passed(&b->start, first, footer->earliest_time)))
        return READ_IT;

    uint32_t least_xid = footer->snapshot || footer->resnapshots || footer->messages ? 0 : footer->least_xid;

    if (footer->reseeds == 0 && (!selector_takes_xid(s, least_xid, footer->greatest_xid) ||
                                 (selector_chooses_tables(s) && !holds_wanted_table(r, footer))))
        return NONE_SELECTED;

    bool all_selected =
        !r->filter && !selector_chooses_tables(s) && !selector_chooses_transactions(s) && !selector_makes_patch(s);
    return r->summary && all_selected && !footer->tables_omitted ? ALL_SUMMED : READ_IT;
}

bool skip_sealed_file(cf_reader *r, cf_error *error)
{
    input *in = scanner_input(&r->main);
    cf_error ignored;

    /* If the footer cannot be read, reading on finds what is wrong, and where. */
    arena_reset(&r->ends.memory);
    if (!footer_matters(r) || !sealed_read_footer(&r->ends, in, &ignored))
        return true;

    const Chg__Footer *footer = r->ends.footer;
    cf_transaction first = {.flags =
                                (r->decoder.place.is_base ? CF_UNORDERED : 0) | (footer->snapshot ? CF_SNAPSHOT : 0),
                            .commit_lsn = footer->first_commit_lsn,
                            .end_lsn = footer->first_end_lsn,
                            .time = footer->earliest_time};
    cf_transaction last = {.xid = footer->last_xid, .end_lsn = footer->last_end_lsn, .time = footer->last_time};
    verdict v = judge(r, footer);
    if (v == READ_IT)
        return true;
    if ((v != ALL_REPEATS && !bounds_check(&r->bounds, &first, error)) ||
        continuity_check(&r->continuity, v == ALL_REPEATS ? &last : &first, error) == CF_FAILED)
        return input_fail_at(in, 0, error);
    if (v != ALL_REPEATS &&
        !(continuity_commit(&r->continuity, &first, error) && continuity_commit(&r->continuity, &last, error)))
        return false;
    r->bounds.past_start |=
        v != ALL_REPEATS &&
        bound_is_passed(&r->bounds.start, continuity_here(&r->continuity, last.end_lsn), footer->latest_time);
    if (!lost_xids_meet(&r->lost_xids, r->selector, footer->least_xid, footer->greatest_xid, error))
        return false;
    if (v == ALL_SUMMED && !summary_add_footer(r->summary, &r->decoder.source, footer, error))
        return input_fail_at(in, 0, error);
    r->counts.repeated_transactions += v == ALL_REPEATS ? footer->transactions : 0;
    continuity_end(&r->continuity, r->ends.checksum);
    r->decoder.started = false;
    scanner_seek(&r->main, in->size);
    return true;
}
