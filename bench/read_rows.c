/* Pulls every row of its input through the library, looks at each value, and prints how many rows there were. */
#include <changefile.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    cf_error error = {.message = "give one input"};
    cf_reader *reader = cf_reader_create(NULL, &error);
    cf_step step = reader && argc == 2 && cf_reader_add_path(reader, argv[1], &error) ? CF_MORE : CF_FAILED;
    unsigned long long rows = 0;
    unsigned long long sum = 0;
    const cf_change *change;

    while (step == CF_MORE && (step = cf_reader_next(reader, &change, &error)) == CF_MORE) {
        const cf_value *row = change->new_row ? change->new_row : change->old_row;

        rows += row != NULL;
        for (int i = 0; row && i < change->table->column_count; i++)
            sum += row[i].cell == CF_INTEGER ? (unsigned long long)row[i].integer : row[i].size;
    }
    cf_reader_close(reader);
    if (step == CF_FAILED)
        fprintf(stderr, "%s\n", error.message);
    printf("%llu %llu\n", rows, sum);
    return step == CF_FAILED;
}
