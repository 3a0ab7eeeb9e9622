// SPDX-License-Identifier: MIT
/* Converting an event to the record that tracepoints and probes take. */
#include <string.h>

#include "trace/sinks.h"

/* @field is all zeroes. */
#define SET_TEXT(field, text) \
	memcpy(field, text, strnlen(text, sizeof(field) - 1))

bool zcoll_trace_describe(struct zcoll_trace_record *record,
			  const struct zcoll_trace_event *event, bool ended)
{
	enum zcoll_tracepoint tracepoint;

	if (event->kind == ZCOLL_TRACE_COLLECTIVE)
		tracepoint = ended ? ZCOLL_TRACEPOINT_COLLECTIVE_END :
				     ZCOLL_TRACEPOINT_COLLECTIVE_BEGIN;
	else if (event->kind == ZCOLL_TRACE_MESSAGES)
		tracepoint = ended ? ZCOLL_TRACEPOINT_MESSAGE_END :
				     ZCOLL_TRACEPOINT_MESSAGE_BEGIN;
	else
		return false;

	*record = (struct zcoll_trace_record){
		.tracepoint = tracepoint,
		.communicator = event->comm->id,
		.sequence = event->sequence,
		.bytes = event->bytes,
		.rank = event->comm->rank,
		.size = event->comm->size,
		.peer = event->peer,
	};
	SET_TEXT(record->operation, event->operation);
	SET_TEXT(record->algorithm, event->algorithm);
	if (event->label)
		SET_TEXT(record->label, event->label);
	if (ended) {
		SET_TEXT(record->path, event->path);
		record->error = event->error;
		record->duration_ns = event->end_ns - event->begin_ns;
		record->waited_ns = event->waited_ns;
	}
	return true;
}
