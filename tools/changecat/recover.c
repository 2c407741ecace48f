/* The recover command. */
#include "inputs.h"

static int run(const arguments *args)
{
    inputs in;

    if (!inputs_prepare(&in, args))
        return inputs_close(&in, false);
    cf_reader_take_damaged(in.reader);
    return run_rewrite(&in, cf_recover);
}

const command recover_command = {
    "recover",
    "-o OUT [OPTION]... INPUT...",
    "Copy every intact transaction out of damaged input, and mark the gaps.",
    true,
    {OPT_OUTPUT, OPT_FORCE, OPT_MEMORY},
    "changecat recover -o saved.chg spool/",
    run,
};
