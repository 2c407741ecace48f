/*
 * Prints the first column of each row that was inserted, and counts all changes.
 *
 *     cc count_changes.c $(pkg-config --cflags --libs libchangefile) && ./a.out spool/
 */
#include <changefile.h>

#include <stdio.h>

static bool print_changes(cf_reader *reader, cf_text *text, cf_error *error)
{
    const cf_change *change;
    long count = 0;
    cf_step step;

    while ((step = cf_reader_next(reader, &change, error)) == CF_MORE) {
        count += change->old_row || change->new_row;
        if (change->op != CF_INSERT || change->table->column_count == 0)
            continue;

        const char *value = cf_value_text(text, &change->new_row[0], change->table->encoding);
        printf("xid %u inserted into %s: %s\n", change->transaction->xid, change->table->label, value ? value : "NULL");
    }
    printf("%ld rows changed\n", count);
    return step == CF_DONE;
}

int main(int argc, char **argv)
{
    cf_error error = {.message = "out of memory"};
    cf_reader *reader = cf_reader_create(NULL, &error);
    cf_text *text = cf_text_create();
    bool done = reader && text;

    for (int i = 1; done && i < argc; i++)
        done = cf_reader_add_path(reader, argv[i], &error);
    done = done && print_changes(reader, text, &error);
    if (!done)
        fprintf(stderr, "%s\n", error.message);
    cf_text_free(text);
    cf_reader_close(reader);
    return !done;
}
