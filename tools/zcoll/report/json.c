// SPDX-License-Identifier: MIT
/* zcoll report: writes --json, and the HTML page, which embeds it and a timeline. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../common/json.h"
#include "report.h"

#define PLACEHOLDER "@DATA@"

__asm__(".pushsection .rodata\n"
	"report_page: .incbin \"tools/zcoll/report/page.html\"\n"
	".byte 0\n"
	".popsection");
extern const char report_page[] __attribute__((visibility("hidden")));

static void add_if_set(json_object *to, const char *key, const char *text)
{
	if (text)
		json_add_text(to, key, text);
}

/* Counts are kept as doubles. */
static void add_count(json_object *to, const char *key, double count)
{
	json_add_number(to, key, "%.0f", count);
}

static void add_time(json_object *to, const char *key, double us)
{
	json_add_number(to, key, "%.3f", us);
}

static void add_sentences(json_object *to, const char *key,
			  const struct profile *p,
			  void (*write)(FILE *, const struct profile *))
{
	char *text = NULL;
	size_t len;
	FILE *memory = or_exit(open_memstream(&text, &len));

	write(memory, p);
	fclose(memory);
	json_add_text(to, key, or_exit(text));
	free(text);
}

static void add_row(json_object *list, const struct row *row)
{
	json_object *to = json_add_object(list, NULL);

	add_if_set(to, "operation", row->operation);
	add_if_set(to, "path", row->path);
	add_if_set(to, "comm_name", row->comm);
	add_if_set(to, "label", row->label);
	if (row->comm_id) {
		json_add_id(to, "comm", row->comm_id);
		add_count(to, "size", row->comm_size);
		add_count(to, "lowest_rank", row->lowest_rank);
	}
	if (row->table == BY_SIZE)
		add_count(to, "up_to", row->size);
	add_count(to, "calls", row->calls);
	add_time(to, "time_us", row->time);
	add_time(to, "wait_us", row->wait);
	add_count(to, "bytes", row->bytes);
	json_add_number(to, "gb_per_s", "%.6g",
			row->time >= 0.001 ? row->bytes / row->time / 1000 : 0);
}

static void add_rank(json_object *list, const struct rank *rank)
{
	json_object *to = json_add_object(list, NULL);

	json_add_text(to, "host", rank->host ?: "");
	json_add_text(to, "clock", rank->clock ?: "");
	json_add_int(to, "rank", rank->rank);
	add_count(to, "pid", rank->os_pid);
	add_count(to, "calls", rank->calls);
	add_time(to, "time_us", rank->time);
	add_time(to, "wait_us", rank->wait);
	add_count(to, "times_last", rank->times_last);
	add_time(to, "caused_us", rank->caused);
	add_count(to, "unfinished", rank->unfinished);
	add_count(to, "dropped", rank->dropped);
}

static json_object *add_profile(json_object *parent, const char *key,
				const struct profile *p)
{
	static const char *const names[] = {
		[BY_OPERATION] = "operations", [BY_PATH] = "paths",
		[BY_SIZE] = "sizes",	       [BY_COMM] = "communicators",
		[BY_LABEL] = "labels",
	};
	json_object *to = json_add_object(parent, key), *tables[NR_TABLES],
		    *ranks;

	add_sentences(to, "verdict", p, write_verdict);
	add_sentences(to, "notes", p, write_notes);
	if (p->straggler)
		json_add_int(to, "straggler", p->straggler->rank);
	else
		json_add_null(to, "straggler");
	json_add_bool(to, "complete", p->reading == READ_ALL && !p->unmeasured);
	add_time(to, "duration_us", p->duration);
	add_count(to, "calls", p->calls);
	add_time(to, "time_us", p->time);
	add_time(to, "wait_us", p->wait);
	add_count(to, "failed", p->failed);
	add_count(to, "unfinished", p->unfinished);
	add_count(to, "dropped", p->dropped);
	for (int table = 0; table < NR_TABLES; table++)
		tables[table] = json_add_array(to, names[table]);
	for (size_t i = 0; i < p->nr_rows; i++)
		add_row(tables[p->rows[i].table], &p->rows[i]);
	ranks = json_add_array(to, "ranks");
	for (size_t i = 0; i < p->nr_ranks; i++)
		add_rank(ranks, &p->ranks[i]);
	return to;
}

void write_profile_json(FILE *to, const struct profile *p)
{
	json_print(to, add_profile(NULL, NULL, p), JSON_INDENTED);
	fputc('\n', to);
}

/*
 * For each rank and bin, writes the percentages spent in operations and waiting.
 * Bins and slices are many, and only numbers, so they bypass json-c's tree.
 */
static void write_bins(FILE *to, const struct profile *p)
{
	double scale = p->duration >= 0.001 ? 100 * p->nr_bins / p->duration :
					      0;

	fputs(",\"bins\":[", to);
	for (size_t i = 0; i < p->nr_ranks; i++) {
		const struct bin *bins = p->ranks[i].bins;

		fputs(i ? ",\n[" : "[", to);
		for (size_t b = 0; bins && b < p->nr_bins; b++)
			fprintf(to, "%s%.0f,%.0f", b ? "," : "",
				ceil(bins[b].time * scale),
				bins[b].wait * scale);
		fputc(']', to);
	}
	fputc(']', to);
}

static int compare_pointers(const void *left, const void *right)
{
	return COMPARE(*(const uintptr_t *)left, *(const uintptr_t *)right);
}

/* One past the end for a name that found no room. */
static size_t name_index(const char **names, size_t nr, const char *name)
{
	const char **found =
		bsearch(&name, names, nr, sizeof(name), compare_pointers);

	return found ? (size_t)(found - names) : nr;
}

static void write_slices(FILE *to, const struct profile *p)
{
	const char **names = zeroed(p->nr_names, sizeof(*names));
	json_object *list = json_add_array(NULL, NULL);
	size_t nr = 0;

	for (size_t i = 0; i < ARRAY_SIZE(p->names); i++)
		if (p->names[i])
			names[nr++] = p->names[i];
	qsort(names, nr, sizeof(*names), compare_pointers);
	for (size_t i = 0; i < nr; i++)
		json_add_text(list, NULL, names[i]);
	json_add_text(list, NULL, "(other)");
	fputs(",\"names\":", to);
	json_print(to, list, JSON_COMPACT);
	fputs(",\"slices\":[", to);
	for (size_t i = 0; i < p->nr_slices; i++) {
		const struct slice *s = &p->slices[i];

		fprintf(to,
			"%s[%zu,%.0f,%.3f,%.3f,%.3f,%.0f,%.0f,%.0f,%d,%zu,%zu,%zu,%zu]",
			i ? ",\n" : "", s->rank, s->tid, s->ts, s->dur, s->wait,
			s->bytes, s->seq, s->error, s->unfinished,
			name_index(names, nr, s->operation),
			name_index(names, nr, s->path),
			name_index(names, nr, s->comm),
			name_index(names, nr, s->label));
	}
	fputc(']', to);
	free(names);
}

void write_profile_page(FILE *to, const struct profile *p, const char *title)
{
	const char *hole = strstr(report_page, PLACEHOLDER);
	json_object *head = json_add_object(NULL, NULL);

	json_add_text(head, "title", title);
	add_profile(head, "report", p);
	fwrite(report_page, 1, hole - report_page, to);
	fputc('{', to);
	json_print_members(to, head, JSON_COMPACT);
	write_bins(to, p);
	write_slices(to, p);
	fputc('}', to);
	fputs(hole + strlen(PLACEHOLDER), to);
}
