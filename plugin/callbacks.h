/* What the worker needs of the output plugin. */
#ifndef PLUGIN_CALLBACKS_H
#define PLUGIN_CALLBACKS_H

#include "producer.h"

/* The worker's own producer, which the plugin then uses in place of one that writes messages. */
extern producer *hosted_producer;

#endif
