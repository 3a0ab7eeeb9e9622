// SPDX-License-Identifier: MIT
/* zcoll trace: merges parts into Chrome's JSON format, in order of start time. */
#include <inttypes.h>
#include <stdlib.h>

#include <zcoll/zcoll.h>

#include "../common/json.h"
#include "trace.h"

struct writer {
	FILE *to;
	struct parts *parts;
	int64_t origin;
	size_t last_tid;
	bool started;
};

/* A part's next operation, in a heap with the earliest on top. */
struct head {
	int64_t begin;
	struct part *part;
};

static size_t pid_of(const struct writer *writer, const struct part *part)
{
	return part - writer->parts->part + 1;
}

static int64_t time_of(const struct writer *writer, const struct part *part,
		       int64_t ns)
{
	ns = aligned(part->clock, ns) - writer->origin;
	return ns < 0 ? 0 : ns;
}

static void add_micros(json_object *to, const char *key, uint64_t ns)
{
	json_add_number(to, key, "%" PRIu64 ".%03" PRIu64, ns / 1000,
			ns % 1000);
}

/* Writes @event on a line of its own, and frees it. */
static void write_event(struct writer *writer, json_object *event)
{
	fputs(writer->started ? ",\n" : "\n", writer->to);
	writer->started = true;
	json_print(writer->to, event, JSON_COMPACT);
}

/* Returns a metadata event, and its empty arguments in *@args. */
static json_object *new_metadata(const char *name, size_t pid, size_t tid,
				 json_object **args)
{
	json_object *event = json_add_object(NULL, NULL);

	json_add_text(event, "ph", "M");
	json_add_text(event, "name", name);
	json_add_uint(event, "pid", pid);
	json_add_uint(event, "tid", tid);
	*args = json_add_object(event, "args");
	return event;
}

static void write_name(struct writer *writer, const char *kind, size_t pid,
		       size_t tid, const char *name)
{
	json_object *args, *event = new_metadata(kind, pid, tid, &args);

	json_add_text(args, "name", name);
	write_event(writer, event);
}

static void write_version(struct writer *writer)
{
	const struct parts *parts = writer->parts;
	json_object *args, *event = new_metadata("zcoll_trace", 1, 1, &args);
	int64_t end = INT64_MIN;

	writer->origin = INT64_MAX;
	for (size_t i = 0; i < parts->nr; i++) {
		const struct part *part = &parts->part[i];

		if (aligned(part->clock, part->first_ns) < writer->origin)
			writer->origin = aligned(part->clock, part->first_ns);
		if (aligned(part->clock, part->last_ns) > end)
			end = aligned(part->clock, part->last_ns);
	}
	json_add_int(args, "major", TRACE_MAJOR);
	json_add_int(args, "minor", TRACE_MINOR);
	json_add_uint(args, "unreadable_parts", parts->nr_unreadable);
	add_micros(args, "duration_us", parts->nr ? end - writer->origin : 0);
	json_add_text(args, "writer", zcoll_version());
	write_event(writer, event);
}

static void write_rank(struct writer *writer, const struct part *part)
{
	const struct zcoll_part_header *header = &part->header;
	size_t pid = pid_of(writer, part);
	json_object *args, *event = new_metadata("zcoll_rank", pid, pid, &args);
	char name[192];
	int len;

	json_add_int(args, "rank", header->place.rank);
	json_add_int(args, "size", header->place.size);
	json_add_uint(args, "os_pid", header->pid);
	json_add_uint(args, "dropped", header->dropped);
	json_add_bool(args, "damaged", part->damaged);
	json_add_text(args, "host", header->host);
	json_add_text(args, "clock", part->clock->method);
	if (part->clock->error_ns >= 0)
		add_micros(args, "clock_error_us", part->clock->error_ns);
	write_event(writer, event);

	len = snprintf(name, sizeof(name), "rank %d (%s, pid %" PRIu64 ")",
		       header->place.rank, header->host, header->pid);
	if (header->dropped)
		snprintf(name + len, sizeof(name) - len,
			 ", %" PRIu64 " dropped", header->dropped);
	write_name(writer, "process_name", pid, pid, name);
}

/* Returns the first track that is free at @begin. Thread ids are unique in the trace. */
static struct track *find_track(struct writer *writer, struct part *part,
				int64_t begin)
{
	size_t pid = pid_of(writer, part), nr = part->nr_tracks;

	for (size_t i = 0; i < nr; i++)
		if (part->tracks[i].busy_until < begin)
			return &part->tracks[i];
	part->tracks =
		resize(part->tracks, ++part->nr_tracks, sizeof(struct track));
	part->tracks[nr].tid = nr ? ++writer->last_tid : pid;
	write_name(writer, "thread_name", pid, part->tracks[nr].tid,
		   nr ? "overlapping" : "operations");
	return &part->tracks[nr];
}

static void add_arguments(json_object *event, const struct part *part)
{
	const struct zcoll_part_record *record = &part->record;
	const struct zcoll_part_outcome *outcome = &record->outcome;
	json_object *args = json_add_object(event, "args");

	json_add_id(args, "comm", record->comm);
	json_add_int(args, "rank", record->place.rank);
	json_add_int(args, "size", record->place.size);
	json_add_uint(args, "bytes", record->bytes);
	if (record->sequence)
		json_add_uint(args, "seq", record->sequence);
	if (record->peer >= 0)
		json_add_int(args, "peer", record->peer);
	json_add_text(args, "algorithm", part->texts[ZCOLL_PART_ALGORITHM]);
	if (*part->texts[ZCOLL_PART_COMM])
		json_add_text(args, "comm_name", part->texts[ZCOLL_PART_COMM]);
	if (*part->texts[ZCOLL_PART_LABEL])
		json_add_text(args, "label", part->texts[ZCOLL_PART_LABEL]);
	if (!outcome->end_ns) {
		json_add_bool(args, "unfinished", true);
		return;
	}
	json_add_text(args, "path", zcoll_path_name(outcome->path) ?: "none");
	add_micros(args, "wait_us", outcome->waited_ns);
	if (outcome->error)
		json_add_int(args, "error", outcome->error);
}

static void write_operation(struct writer *writer, const struct head *head)
{
	struct part *part = head->part;
	struct track *track = find_track(writer, part, head->begin);
	uint64_t end_ns = part->record.outcome.end_ns;
	int64_t end = end_ns ? time_of(writer, part, end_ns) : INT64_MAX;
	json_object *event = json_add_object(NULL, NULL);

	track->busy_until = end > head->begin ? end : head->begin;
	json_add_text(event, "ph", end_ns ? "X" : "B");
	json_add_text(event, "cat", "zcoll");
	json_add_uint(event, "pid", pid_of(writer, part));
	json_add_uint(event, "tid", track->tid);
	json_add_text(event, "name", part->texts[ZCOLL_PART_NAME]);
	add_micros(event, "ts", head->begin);
	if (end_ns)
		add_micros(event, "dur", track->busy_until - head->begin);
	add_arguments(event, part);
	write_event(writer, event);
}

static void advance(const struct writer *writer, struct head *head)
{
	struct part *part = head->part;

	head->begin = part_next(part) ?
			      time_of(writer, part, part->record.begin_ns) :
			      INT64_MAX;
}

static int compare_heads(const void *left, const void *right)
{
	const struct head *a = left, *b = right;

	return COMPARE(a->begin, b->begin);
}

uint64_t write_trace(FILE *to, struct parts *parts)
{
	struct writer writer = { to, parts, .last_tid = parts->nr };
	struct head *heads = zeroed(parts->nr, sizeof(*heads));
	uint64_t nr = 0;

	fputs("{\"traceEvents\":[", to);
	write_version(&writer);
	for (size_t i = 0; i < parts->nr; i++) {
		write_rank(&writer, &parts->part[i]);
		heads[i].part = &parts->part[i];
		part_rewind(heads[i].part);
		advance(&writer, &heads[i]);
	}
	qsort(heads, parts->nr, sizeof(*heads), compare_heads);
	for (; parts->nr && heads->begin != INT64_MAX && !ferror(to); nr++) {
		write_operation(&writer, heads);
		advance(&writer, heads);
		sift_down(heads, parts->nr, sizeof(*heads), compare_heads);
	}
	fputs("\n],\"displayTimeUnit\":\"ns\"}\n", to);
	free(heads);
	return nr;
}
