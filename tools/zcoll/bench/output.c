// SPDX-License-Identifier: MIT
/* zcoll bench: the table, the JSON and the progress line. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/json.h"
#include "bench.h"

#define CLEAR_LINE "\r\033[K"
#define CASE_COLUMNS "%11s %10s %6s %10s %4s"
#define RESULT_COLUMNS " %10s %7s %7s %6s %7s"

static const char *redop_name(const struct call *call)
{
	if (!shapes[call->operation].reduces)
		return "none";
	return zcoll_reduction_name(call->reduction);
}

static const char *type_name(const struct call *call)
{
	if (call->operation == OP_BARRIER)
		return "none";
	return zcoll_type_name(call->type);
}

static int root_or_none(const struct call *call)
{
	const struct operation_shape *shape = &shapes[call->operation];

	return shape->root_sends || shape->root_receives ? call->root : -1;
}

/* In GB/s. */
static double algbw(const struct call *call, const struct result *result)
{
	if (result->seconds <= 0)
		return 0;
	return (double)call_bytes(call) / result->seconds * 1e-9;
}

static double busbw(const struct call *call, const struct result *result)
{
	return algbw(call, result) * bus_factor(call);
}

/* "map", or "shm+pin" if both carried data, or "-" if none did. */
static void name_paths(const struct result *result, char *text, size_t size)
{
	size_t used = 0;

	snprintf(text, size, "-");
	for (int path = 0; path < ZCOLL_MAX_PATHS && used < size; path++)
		if (result->path_bytes[path])
			used += snprintf(text + used, size - used, "%s%s",
					 used ? "+" : "",
					 zcoll_path_name(path));
}

static void print_heading(const struct call *call)
{
	printf("#\n# %-43s %41s %41s\n", shapes[call->operation].name,
	       "------------ out-of-place -------------",
	       "-------------- in-place ---------------");
	printf("#" CASE_COLUMNS, "size", "count", "type", "redop", "root");
	for (int i = 0; i < 2; i++)
		printf(RESULT_COLUMNS, "time", "algbw", "busbw", "#wrong",
		       "path");
	printf("\n#" CASE_COLUMNS, "(B)", "(elements)", "", "", "");
	printf(RESULT_COLUMNS, "(us)", "(GB/s)", "(GB/s)", "", "");
	printf(" %10s %7s %7s\n", "(us)", "(GB/s)", "(GB/s)");
}

static void print_text_result(const struct call *call,
			      const struct result *result)
{
	char paths[64];

	name_paths(result, paths, sizeof(paths));
	printf(" %10.2f %7.2f %7.2f %6" PRIu64 " %7s", result->seconds * 1e6,
	       algbw(call, result), busbw(call, result), result->wrong, paths);
}

static void add_result(json_object *row, const char *key,
		       const struct call *call, const struct result *result)
{
	json_object *to = json_add_object(row, key);
	char paths[64];

	name_paths(result, paths, sizeof(paths));
	json_add_number(to, "time_us", "%.6g", result->seconds * 1e6);
	json_add_number(to, "algbw_gbps", "%.6g", algbw(call, result));
	json_add_number(to, "busbw_gbps", "%.6g", busbw(call, result));
	json_add_uint(to, "wrong", result->wrong);
	json_add_uint(to, "iters", result->iters);
	json_add_text(to, "path", paths);
}

/* The object is printed in parts, so that each row appears once it is measured. */
static void print_json_begin(int ranks, const char *memory)
{
	json_object *head = json_add_object(NULL, NULL);

	json_add_text(head, "version", zcoll_version());
	json_add_text(head, "simd", zcoll_simd_name());
	json_add_int(head, "ranks", ranks);
	json_add_text(head, "memory", memory);
	putchar('{');
	json_print_members(stdout, head, JSON_SPACED);
	fputs(", \"results\": [", stdout);
}

static void clear_progress(const struct report *report)
{
	if (report->progress)
		fputs(CLEAR_LINE, stderr);
}

void report_begin(struct report *report, int ranks)
{
	const char *memory = report->options->library_memory ? "zcoll" :
							       "malloc";
	const char *term = getenv("TERM");

	if (!report->active)
		return;
	report->progress = isatty(STDERR_FILENO) &&
			   !(term && !strcmp(term, "dumb"));
	if (report->options->json)
		print_json_begin(ranks, memory);
	else
		printf("# zcoll %s: %d rank%s, %s memory, %s arithmetic\n",
		       zcoll_version(), ranks, ranks == 1 ? "" : "s", memory,
		       zcoll_simd_name());
	/* A JSON line is still open, and progress would wipe it out. */
	if (report->options->json && isatty(STDOUT_FILENO))
		report->progress = false;
	fflush(stdout);
}

void report_progress(const struct report *report, const struct call *call)
{
	if (report->progress)
		fprintf(stderr, CLEAR_LINE "[%zu/%zu] %s, %zu bytes",
			report->rows + 1, report->total_rows,
			shapes[call->operation].name, call_bytes(call));
}

void report_row(struct report *report, const struct call *call,
		const struct result *out_of_place,
		const struct result *in_place)
{
	report->wrong += out_of_place->wrong + in_place->wrong;
	if (!report->active)
		return;
	clear_progress(report);
	if (report->options->json) {
		json_object *row = json_add_object(NULL, NULL);

		json_add_text(row, "op", shapes[call->operation].name);
		json_add_uint(row, "size", call_bytes(call));
		json_add_uint(row, "count", call->count);
		json_add_text(row, "type", type_name(call));
		json_add_text(row, "redop", redop_name(call));
		json_add_int(row, "root", root_or_none(call));
		add_result(row, "out_of_place", call, out_of_place);
		add_result(row, "in_place", call, in_place);
		fputs(report->rows ? ",\n  " : "\n  ", stdout);
		json_print(stdout, row, JSON_SPACED);
	} else {
		if (!report->rows ||
		    report->last_operation != (int)call->operation)
			print_heading(call);
		printf("%12zu %10zu %6s %10s %4d", call_bytes(call),
		       call->count, type_name(call), redop_name(call),
		       root_or_none(call));
		print_text_result(call, out_of_place);
		print_text_result(call, in_place);
		putchar('\n');
	}
	fflush(stdout);

	report->rows++;
	report->last_operation = (int)call->operation;
	if (call->operation != OP_BARRIER) {
		report->busbw_sum += busbw(call, out_of_place);
		report->busbw_sum += busbw(call, in_place);
		report->busbw_count += 2;
	}
}

/* @error is NULL if the sweep ran to its end. */
void report_end(const struct report *report, const char *error)
{
	double mean = 0;

	if (!report->active)
		return;
	clear_progress(report);
	if (report->busbw_count)
		mean = report->busbw_sum / (double)report->busbw_count;

	if (report->options->json) {
		json_object *tail = json_add_object(NULL, NULL);

		json_add_number(tail, "avg_busbw_gbps", "%.6g", mean);
		json_add_uint(tail, "wrong", report->wrong);
		json_add_text(tail, "error", error);
		fputs("\n],", stdout);
		json_print_members(stdout, tail, JSON_SPACED);
		puts("}");
	} else if (!error) {
		printf("#\n# Out of bounds values : %" PRIu64 " %s\n",
		       report->wrong, report->wrong ? "FAILED" : "OK");
		printf("# Avg bus bandwidth    : %.4g\n", mean);
	}
	fflush(stdout);
}
