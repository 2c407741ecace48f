/* The publish command, where librdkafka is linked. All else in this program is changecat's. */
#include "../changecat/inputs.h"
#include "../changecat/publish.h"

#include "kafka/publish.h"

int run_publish(const arguments *args)
{
    if (args->operand_count != 1)
        usage_error(args->command, "publish takes one spool directory");

    publish_options options = {
        .brokers = has_option(args, OPT_KAFKA_CONFIG) || has_option(args, OPT_BROKERS)
                       ? option_list(args, OPT_BROKERS)
                       : required_value(args, OPT_BROKERS),
        .settings = option_value(args, OPT_KAFKA_CONFIG),
        .topic_prefix = option_value(args, OPT_TOPIC_PREFIX),
        .consumer = option_value(args, OPT_PUBLISH_CONSUMER),
        .follow = has_option(args, OPT_FOLLOW),
        .observer = terminal_observer(),
    };
    publish_result result = {0};
    inputs in;

    terminal.timestamps = options.follow;

    int status = inputs_close(&in, inputs_open(&in, args) && publish(in.reader, &options, &result, &in.error));

    if (status != EXIT_DONE)
        return status;
    say("the brokers have acknowledged %llu message%s%s", (unsigned long long)result.messages, plural(result.messages),
        result.is_complete ? "" : "; the same command goes on from here");
    return result.is_complete || options.follow ? EXIT_DONE : EXIT_TRY_AGAIN;
}
