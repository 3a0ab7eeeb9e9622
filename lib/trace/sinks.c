// SPDX-License-Identifier: MIT
/* The table of sinks. */
#include "trace/plugin.h"
#include "trace/sinks.h"

const struct zcoll_sink *const zcoll_sinks[ZCOLL_NR_SINKS] = {
	[ZCOLL_SINK_PROBES] = &zcoll_probes_sink,
	[ZCOLL_SINK_KERNEL] = &zcoll_tracepoints_sink,
	[ZCOLL_SINK_PLUGIN] = &zcoll_plugin_sink,
	[ZCOLL_SINK_FILE] = &zcoll_file_sink,
};
