// SPDX-License-Identifier: MIT
#include "trace/plugin.h"
#include "trace/sinks.h"

static const struct zcoll_sink absent;

const struct zcoll_sink *const zcoll_sinks[ZCOLL_NR_SINKS] = {
	[ZCOLL_SINK_PROBES] = &absent,
	[ZCOLL_SINK_KERNEL] = &absent,
	[ZCOLL_SINK_PLUGIN] = &zcoll_plugin_sink,
	[ZCOLL_SINK_FILE] = &zcoll_file_sink,
};
