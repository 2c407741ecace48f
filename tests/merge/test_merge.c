/* The rules that merge changes to a row, and the sorter. */
#include "harness/samples.h"

#include "merge/merge.h"

static const cf_type types[] = {CF_INT4, CF_INT4, CF_INT4};

static bool print_net(void *context, const net_change *net, cf_error *unused)
{
    buffer *out = context;

    (void)unused;
    buffer_printf(out, "%s%c", out->size ? " " : "", "DUIP"[net->op]);
    if (net->old_row && (net->op != NET_UPDATE || net->old_row[0].integer != net->new_row[0].integer))
        buffer_printf(out, "%d%s", (int)net->old_row[0].integer, net->new_row ? ">" : "");
    for (int i = 0; net->new_row && i < 3; i++)
        buffer_char(out,
                    (char)(net->new_row[i].cell == CF_UNCHANGED ? '-' : (i ? 'a' : '0') + net->new_row[i].integer));
    return true;
}

static const cf_value *parse_row(const char *text, bool key_only, arena *memory)
{
    cf_value *row = arena_alloc(memory, 3 * sizeof *row);

    for (int i = 0; i < 3; i++)
        row[i] = (i && key_only) || text[i] == '-' ? value_without(CF_INT4, CF_UNCHANGED)
                                                   : value_of_integer(CF_INT4, text[i] - (i ? 'a' : '0'));
    return row;
}

/* I1ab inserts key 1 with two values; U1c- leaves the second unchanged; U1>2ab changes the key; D1 deletes; P probes.
 */
static void check_merge(const char *history, const char *expected, bool irregular)
{
    const cf_table *table = sample_table(1, types, 3, 'd');

    /* Borrowed, copied, and spilled after each change. */
    for (size_t budget = 0; budget <= 1000001; budget = budget * 1000000 + 1) {
        buffer out = {0};
        arena memory = {0};
        sort_space space;
        merge m;

        sort_space_init(&space, budget);
        merge_init(&m, table, &space);
        for (const char *at = history; *at; at += strcspn(at, " "), at += *at == ' ') {
            bool has_old = at[0] == 'D' || at[2] == '>';
            cf_change change = {.op = at[0] == 'I'   ? CF_INSERT
                                      : at[0] == 'U' ? CF_UPDATE
                                                     : CF_DELETE,
                                .transaction = &(cf_transaction){0},
                                .table = table,
                                .old_row = has_old ? parse_row(at + 1, true, &memory) : NULL,
                                .new_row = at[0] == 'D' ? NULL : parse_row(at + (has_old ? 3 : 1), false, &memory)};
            CHECK(merge_add(&m, &change, 0, &error));
        }
        CHECK(merge_drain(&m, &(merge_output){&out, print_net, NULL}, &error) && m.irregular == irregular);
        CHECK_TEXT(buffer_text(&out), expected);
        merge_clear(&m);
        sort_space_free(&space);
        buffer_free(&out);
        arena_free(&memory);
    }
    cf_table_release(table);
}

#define RULE(name, history, expected)                                                                                  \
    TEST(name)                                                                                                         \
    {                                                                                                                  \
        check_merge(history, expected, false);                                                                         \
    }
#define IRREGULAR(name, history, expected)                                                                             \
    TEST(name)                                                                                                         \
    {                                                                                                                  \
        check_merge(history, expected, true);                                                                          \
    }

/* One for each cell of the table in merge.c. */
RULE(unseen_then_insert, "I1ab", "I1ab")
RULE(unseen_then_update, "U1a-", "U1a-")
RULE(unseen_then_delete, "D1", "D1")
RULE(unseen_then_leave_and_arrive, "U1>2a-", "U1>2a-")
RULE(vacant_then_insert, "D1 I1ab", "D1 I1ab")
IRREGULAR(vacant_then_update, "D1 U1ab", "D1 U1ab")
IRREGULAR(vacant_then_delete, "D1 D1", "D1 D1")
IRREGULAR(vacant_then_leave, "D1 U1>2ab", "D1 U1>2ab")
RULE(vacant_then_arrive, "D1 U2>1ab", "D1 U2>1ab")
IRREGULAR(inserted_then_insert, "I1ab I1cd", "I1cd")
RULE(inserted_then_update, "I1ab U1c-", "I1cb")
RULE(inserted_then_delete, "I1ab D1", "P1")
RULE(inserted_then_leave, "I1ab U1>2-c", "P1 I2ac")
IRREGULAR(inserted_then_arrive, "I1ab U2>1cd", "U2>1cd")
IRREGULAR(updated_then_insert, "U1ab I1cd", "I1cd")
RULE(updated_then_update, "U1a- U1-b U1c-", "U1cb")
RULE(updated_then_delete, "U1ab D1", "D1")
RULE(updated_then_leave, "U1a- U1>2--", "U1>2a-")
IRREGULAR(updated_then_arrive, "U1ab U2>1cd", "U2>1cd")
IRREGULAR(linked_then_insert, "U2>1ab I1cd", "I1cd")
RULE(linked_then_update, "U2>1a- U1-b", "U2>1ab")
RULE(linked_then_delete, "U2>1ab D1", "P1 D2")
RULE(linked_then_leave, "U3>2a- U2>1--", "P2 U3>1a-")
IRREGULAR(linked_then_arrive, "U2>1ab U3>1cd", "U3>1cd")

RULE(a_swap_keeps_each_row_its_cells, "U1>9a- U2>1-b U9>2--", "P9 U2>1-b U1>2a-")
RULE(a_key_that_comes_home, "U1>2a- U2>1-b", "P2 U1ab")
RULE(a_moved_insert_that_is_deleted, "I1ab U1>2-- D2", "P1 P2")
RULE(keys_come_out_in_order, "I3aa U1bb D2", "U1bb D2 I3aa")

TEST(the_sorter_is_stable_in_memory_and_on_disk)
{
    for (size_t budget = 0; budget <= 50000; budget += 50000) {
        sort_space space;
        sorter s = {.space = &space};
        buffer last = {0};
        uint32_t last_serial = 0;
        uint32_t count = 0;
        sort_item item;

        sort_space_init(&space, budget);
        for (uint32_t serial = 1; serial <= 20000; serial++) {
            char key[12] = {0, 0, (char)random_below(3), 0, 0, 0, 0, (char)random_bits(), 0, (char)random_below(3)};
            CHECK(sorter_add(&s, (span){key, 7 + random_below(5)}, (span){(char *)&serial, sizeof serial}, &error));
        }
        for (; sorter_next(&s, &item, &error) == CF_MORE; count++) {
            size_t common = last.size < item.key.size ? last.size : item.key.size;
            int order = common ? memcmp(last.data, item.key.data, common) : -1;
            uint32_t serial;

            memcpy(&serial, item.payload.data, sizeof serial);
            CHECK(order < 0 ||
                  (order == 0 && (last.size < item.key.size || (last.size == item.key.size && last_serial < serial))));
            last.size = 0;
            buffer_append(&last, item.key.data, item.key.size);
            last_serial = serial;
        }
        CHECK(count == 20000 && (space.fd >= 0) == (budget > 0));
        sorter_clear(&s);
        sort_space_free(&space);
        buffer_free(&last);
    }
}
