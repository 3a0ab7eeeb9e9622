// SPDX-License-Identifier: MIT
/*
 * zcoll trace: merges parts into Chrome's JSON format, in order of start time.
 */
#include <inttypes.h>
#include <stdlib.h>

#include <zcoll/zcoll.h>

#include "trace.h"

struct writer {
	FILE *to;
	struct parts *parts;
	int64_t origin;
	size_t last_tid;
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

static void write_text(FILE *to, const char *key, const char *text)
{
	fprintf(to, ",\"%s\":", key);
	write_json_text(to, text);
}

static void write_micros(FILE *to, const char *key, uint64_t ns)
{
	fprintf(to, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000,
		ns % 1000);
}

static void start_metadata(FILE *to, const char *name, size_t pid, size_t tid)
{
	fprintf(to,
		",\n{\"ph\":\"M\",\"name\":\"%s\",\"pid\":%zu,\"tid\":%zu,\"args\":{",
		name, pid, tid);
}

static void write_version(struct writer *writer)
{
	const struct parts *parts = writer->parts;
	int64_t end = INT64_MIN;

	writer->origin = INT64_MAX;
	for (size_t i = 0; i < parts->nr; i++) {
		const struct part *part = &parts->part[i];

		if (aligned(part->clock, part->first_ns) < writer->origin)
			writer->origin = aligned(part->clock, part->first_ns);
		if (aligned(part->clock, part->last_ns) > end)
			end = aligned(part->clock, part->last_ns);
	}
	fprintf(writer->to,
		"{\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"zcoll_trace\",\"pid\":1,\"tid\":1,"
		"\"args\":{\"major\":%d,\"minor\":%d,\"unreadable_parts\":%zu",
		TRACE_MAJOR, TRACE_MINOR, parts->nr_unreadable);
	write_micros(writer->to, "duration_us",
		     parts->nr ? end - writer->origin : 0);
	write_text(writer->to, "writer", zcoll_version());
	fputs("}}", writer->to);
}

static void write_rank(const struct writer *writer, const struct part *part)
{
	const struct zcoll_part_header *header = &part->header;
	size_t pid = pid_of(writer, part);
	FILE *to = writer->to;
	char name[192];
	int len;

	start_metadata(to, "zcoll_rank", pid, pid);
	fprintf(to,
		"\"rank\":%d,\"size\":%d,\"os_pid\":%" PRIu64
		",\"dropped\":%" PRIu64 ",\"damaged\":%s",
		header->place.rank, header->place.size, header->pid,
		header->dropped, part->damaged ? "true" : "false");
	write_text(to, "host", header->host);
	write_text(to, "clock", part->clock->method);
	if (part->clock->error_ns >= 0)
		write_micros(to, "clock_error_us", part->clock->error_ns);
	fputs("}}", to);

	len = snprintf(name, sizeof(name), "rank %d (%s, pid %" PRIu64 ")",
		       header->place.rank, header->host, header->pid);
	if (header->dropped)
		snprintf(name + len, sizeof(name) - len,
			 ", %" PRIu64 " dropped", header->dropped);
	start_metadata(to, "process_name", pid, pid);
	fputs("\"name\":", to);
	write_json_text(to, name);
	fputs("}}", to);
}

/*
 * Returns the first track that is free at @begin. Thread ids are unique in the
 * trace.
 */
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
	start_metadata(writer->to, "thread_name", pid, part->tracks[nr].tid);
	fprintf(writer->to, "\"name\":\"%s\"}}",
		nr ? "overlapping" : "operations");
	return &part->tracks[nr];
}

static void write_arguments(FILE *to, const struct part *part)
{
	const struct zcoll_part_record *record = &part->record;
	const struct zcoll_part_outcome *outcome = &record->outcome;

	fprintf(to,
		",\"args\":{\"comm\":\"%016" PRIx64
		"\",\"rank\":%d,\"size\":%d,\"bytes\":%" PRIu64,
		record->comm, record->place.rank, record->place.size,
		record->bytes);
	if (record->sequence)
		fprintf(to, ",\"seq\":%" PRIu64, record->sequence);
	if (record->peer >= 0)
		fprintf(to, ",\"peer\":%d", record->peer);
	write_text(to, "algorithm", part->texts[ZCOLL_PART_ALGORITHM]);
	if (*part->texts[ZCOLL_PART_COMM])
		write_text(to, "comm_name", part->texts[ZCOLL_PART_COMM]);
	if (*part->texts[ZCOLL_PART_LABEL])
		write_text(to, "label", part->texts[ZCOLL_PART_LABEL]);
	if (!outcome->end_ns) {
		fputs(",\"unfinished\":true}", to);
		return;
	}
	write_text(to, "path", zcoll_path_name(outcome->path) ?: "none");
	write_micros(to, "wait_us", outcome->waited_ns);
	if (outcome->error)
		fprintf(to, ",\"error\":%d", outcome->error);
	fputc('}', to);
}

static void write_operation(struct writer *writer, const struct head *head)
{
	struct part *part = head->part;
	struct track *track = find_track(writer, part, head->begin);
	uint64_t end_ns = part->record.outcome.end_ns;
	int64_t end = end_ns ? time_of(writer, part, end_ns) : INT64_MAX;

	track->busy_until = end > head->begin ? end : head->begin;
	fprintf(writer->to,
		",\n{\"ph\":\"%c\",\"cat\":\"zcoll\",\"pid\":%zu,\"tid\":%zu",
		end_ns ? 'X' : 'B', pid_of(writer, part), track->tid);
	write_text(writer->to, "name", part->texts[ZCOLL_PART_NAME]);
	write_micros(writer->to, "ts", head->begin);
	if (end_ns)
		write_micros(writer->to, "dur",
			     track->busy_until - head->begin);
	write_arguments(writer->to, part);
	fputc('}', writer->to);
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

	return (a->begin > b->begin) - (a->begin < b->begin);
}

uint64_t write_trace(FILE *to, struct parts *parts)
{
	struct writer writer = { to, parts, .last_tid = parts->nr };
	struct head *heads = zeroed(parts->nr, sizeof(*heads));
	uint64_t nr = 0;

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
