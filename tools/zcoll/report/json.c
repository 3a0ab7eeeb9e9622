// SPDX-License-Identifier: MIT
/* zcoll report: --json, and the page, which draws the same JSON and a timeline. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

#define PLACEHOLDER "@DATA@"

__asm__(".pushsection .rodata\n"
	"report_page: .incbin \"tools/zcoll/report/page.html\"\n"
	".byte 0\n"
	".popsection");
extern const char report_page[] __attribute__((visibility("hidden")));

static void write_key(FILE *to, const char *key, const char *text)
{
	if (!text)
		return;
	fprintf(to, "\"%s\":", key);
	write_json_text(to, text);
	fputc(',', to);
}

static void write_sentences(FILE *to, const char *key, const struct profile *p,
			    void (*write)(FILE *, const struct profile *))
{
	char *text = NULL;
	size_t len;
	FILE *memory = open_memstream(&text, &len);

	if (memory) {
		write(memory, p);
		fclose(memory);
	}
	write_key(to, key, text ?: "");
	free(text);
}

static void write_table(FILE *to, const struct profile *p, enum table table)
{
	static const char *const names[] = {
		[BY_OPERATION] = "operations", [BY_PATH] = "paths",
		[BY_SIZE] = "sizes",	       [BY_COMM] = "communicators",
		[BY_LABEL] = "labels",
	};
	size_t nr = 0;

	fprintf(to, ",\n\"%s\":[", names[table]);
	for (const struct row *row = p->rows; row->calls; row++) {
		if (row->table != table)
			continue;
		fputs(nr++ ? ",\n{" : "\n{", to);
		write_key(to, "operation", row->operation);
		write_key(to, "path", row->path);
		write_key(to, "comm_name", row->comm);
		write_key(to, "label", row->label);
		if (row->comm_id)
			fprintf(to,
				"\"comm\":\"%016" PRIx64
				"\",\"size\":%.0f,\"lowest_rank\":%.0f,",
				row->comm_id, row->comm_size, row->lowest_rank);
		if (table == BY_SIZE)
			fprintf(to, "\"up_to\":%.0f,", row->size);
		fprintf(to,
			"\"calls\":%.0f,\"time_us\":%.3f,\"wait_us\":%.3f,\"bytes\":%.0f,\"gb_per_s\":%.6g}",
			row->calls, row->time, row->wait, row->bytes,
			row->time >= 0.001 ? row->bytes / row->time / 1000 : 0);
	}
	fputc(']', to);
}

static void write_rank(FILE *to, const struct rank *rank)
{
	write_key(to, "host", rank->host ?: "");
	write_key(to, "clock", rank->clock ?: "");
	fprintf(to,
		"\"rank\":%d,\"pid\":%.0f,\"calls\":%.0f,\"time_us\":%.3f,\"wait_us\":%.3f,"
		"\"times_last\":%.0f,\"caused_us\":%.3f,\"unfinished\":%.0f,\"dropped\":%.0f}",
		rank->rank, rank->os_pid, rank->calls, rank->time, rank->wait,
		rank->times_last, rank->caused, rank->unfinished,
		rank->dropped);
}

void write_profile_json(FILE *to, const struct profile *p)
{
	fputc('{', to);
	write_sentences(to, "verdict", p, write_verdict);
	write_sentences(to, "notes", p, write_notes);
	if (p->straggler)
		fprintf(to, "\n\"straggler\":%d", p->straggler->rank);
	else
		fputs("\n\"straggler\":null", to);
	fprintf(to,
		",\"complete\":%s,\"duration_us\":%.3f,\"calls\":%.0f,\"time_us\":%.3f,"
		"\"wait_us\":%.3f,\"failed\":%.0f,\"unfinished\":%.0f,\"dropped\":%.0f",
		p->reading == READ_ALL && !p->unmeasured ? "true" : "false",
		p->duration, p->calls, p->time, p->wait, p->failed,
		p->unfinished, p->dropped);
	for (int table = 0; table < NR_TABLES; table++)
		write_table(to, p, table);
	fputs(",\n\"ranks\":[", to);
	for (size_t i = 0; i < p->nr_ranks; i++) {
		fputs(i ? ",\n{" : "\n{", to);
		write_rank(to, &p->ranks[i]);
	}
	fputs("]}\n", to);
}

/* For each rank and bin: the percentages in operations, and waiting. */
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
	uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

	return (a > b) - (a < b);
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
	size_t nr = 0;

	for (size_t i = 0; i < ARRAY_SIZE(p->names); i++)
		if (p->names[i])
			names[nr++] = p->names[i];
	qsort(names, nr, sizeof(*names), compare_pointers);
	fputs(",\"names\":[", to);
	for (size_t i = 0; i < nr; i++) {
		write_json_text(to, names[i]);
		fputc(',', to);
	}
	fputs("\"(other)\"],\"slices\":[", to);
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

	fwrite(report_page, 1, hole - report_page, to);
	fputc('{', to);
	write_key(to, "title", title);
	fputs("\"report\":", to);
	write_profile_json(to, p);
	write_bins(to, p);
	write_slices(to, p);
	fputc('}', to);
	fputs(hole + strlen(PLACEHOLDER), to);
}
