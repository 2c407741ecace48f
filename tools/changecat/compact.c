/* The compact command. */
#include "inputs.h"

static int run(const arguments *args)
{
    inputs in;

    return inputs_prepare(&in, args) ? run_rewrite(&in, cf_compact) : inputs_close(&in, false);
}

const command compact_command = {
    "compact",
    "-o OUT [OPTION]... INPUT...",
    "Write the net effect of the changes, as one transaction.",
    true,
    {OPT_OUTPUT, OPT_FORCE, OPT_MEMORY},
    "changecat compact -o net.chg changes.chg\nchangecat compact --end '2027-01-02 14:00' -o tables.chg spool/",
    run,
};
