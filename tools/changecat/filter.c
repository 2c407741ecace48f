/* The filter command. */
#include "inputs.h"

static int run(const arguments *args)
{
    inputs in;

    return inputs_prepare(&in, args) ? run_rewrite(&in, cf_filter) : inputs_close(&in, false);
}

const command filter_command = {
    "filter",
    "-o OUT [OPTION]... INPUT...",
    "Write the selected changes as a new file, packed and with no repeats.",
    true,
    {OPT_OUTPUT, OPT_FORCE},
    "changecat filter -o tidy.chg changes.chg\nchangecat filter --table orders --start 14:00 -o orders.chg spool/",
    run,
};
