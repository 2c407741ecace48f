/* Placeholder, to be replaced before this branch lands. */
#include "moving.h"
#include "terminal.h"
cf_compare_options compare_options(const arguments *args)
{
    return (cf_compare_options){.source = option_value(args, OPT_SOURCE),
                                .target = required_value(args, OPT_MOVE_TARGET),
                                .directory = args->operand_count ? args->operands[0] : NULL,
                                .name = option_value(args, OPT_NAME),
                                .jobs = option_jobs(args, OPT_MOVE_JOBS),
                                .trust = option_list(args, OPT_TRUST),
                                .omit_owners = has_option(args, OPT_MOVE_NO_OWNER),
                                .observer = terminal_observer()};
}
void say_comparison(const arguments *args, const cf_compare_result *result)
{
    (void)args;
    (void)result;
}
