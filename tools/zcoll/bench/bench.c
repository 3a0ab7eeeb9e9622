// SPDX-License-Identifier: MIT
/* zcoll bench: sweeps over operations and sizes, and times each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "bench.h"

/* Without --iters, batches grow until one takes about this long. */
#define BATCH_SECONDS 0.05
#define MAX_GROWTH 50.0

/* A bad command line is not worth a long wait for the other ranks. */
#define USAGE_TIMEOUT_MS 3000

struct bench {
	struct bench_options options;
	struct report report;
	struct call call;
	char *buffers[2];
	/* Counted locally too, because the totals pass through the library under test. */
	uint64_t own_wrong;
};

typedef int visit_fn(struct bench *bench);

static int checked_call(struct call *call, uint64_t *wrong)
{
	int err;

	prepare_data(call);
	err = repeat_call(call, 1);
	if (!err)
		*wrong += count_wrong(call);
	return err;
}

/* Times @result->iters calls, and notes which paths they took. */
static int time_batch(const struct call *call, struct result *result)
{
	struct zcoll_stats before = { .size = sizeof(before) }, after = before;
	double start;
	int err;

	err = zcoll_barrier(call->comm, NULL);
	if (!err)
		err = zcoll_get_stats(call->comm, &before);
	if (err)
		return err;

	start = now_seconds();
	err = repeat_call(call, result->iters);
	result->seconds = (now_seconds() - start) / (double)result->iters;
	if (!err)
		err = zcoll_get_stats(call->comm, &after);
	if (err)
		return err;

	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		result->path_bytes[path] =
			after.bytes[path] - before.bytes[path];
	return zcoll_allreduce(call->comm, &result->seconds, &result->seconds,
			       1, ZCOLL_F64, ZCOLL_MAX, NULL);
}

/* All ranks see the same times, so they choose the same counts. */
static int time_calls(const struct bench *bench, struct result *result)
{
	result->iters = MAX(bench->options.iters, 1);
	for (;;) {
		int err = time_batch(&bench->call, result);
		double iters = (double)result->iters;
		double growth = BATCH_SECONDS / (result->seconds * iters);

		if (err || bench->options.iters || !(growth >= 2))
			return err;
		result->iters = (uint64_t)(iters * MIN(growth, MAX_GROWTH));
	}
}

static int sum_over_ranks(const struct call *call, uint64_t *vals, size_t count)
{
	return zcoll_allreduce(call->comm, vals, vals, count, ZCOLL_U64,
			       ZCOLL_SUM, NULL);
}

/* Validates the first call, and a last one on new data once the buffers are cached. */
static int measure(struct bench *bench, bool in_place, struct result *result)
{
	struct call *call = &bench->call;
	int err;

	place_buffers(call, bench->buffers[0], bench->buffers[1], in_place);
	err = checked_call(call, &result->wrong);
	if (!err)
		err = repeat_call(call, bench->options.warmup);
	if (!err)
		err = time_calls(bench, result);
	if (!err)
		err = checked_call(call, &result->wrong);
	bench->own_wrong += result->wrong;
	if (!err)
		err = sum_over_ranks(call, &result->wrong, 1);
	if (!err)
		err = sum_over_ranks(call, result->path_bytes, ZCOLL_MAX_PATHS);
	return err;
}

static int run_row(struct bench *bench)
{
	struct result out_of_place = { 0 }, in_place = { 0 };
	int err;

	report_progress(&bench->report, &bench->call);
	err = measure(bench, false, &out_of_place);
	if (!err)
		err = measure(bench, true, &in_place);
	if (!err)
		report_row(&bench->report, &bench->call, &out_of_place,
			   &in_place);
	return err;
}

static int count_row(struct bench *bench)
{
	bench->report.total_rows++;
	return 0;
}

/* Sizes round down to whole blocks; those that vanish or repeat are left out. */
static int visit_sizes(struct bench *bench, visit_fn *visit)
{
	const struct bench_options *options = &bench->options;
	struct call *call = &bench->call;
	size_t unit = call_blocks(call) * zcoll_type_size(call->type);
	uint64_t bytes = options->min_bytes;
	int err = 0;

	call->count = 0;
	while (!err) {
		double next =
			MAX((double)bytes * options->factor, (double)bytes + 1);

		if (!bytes || bytes / unit > call->count) {
			call->count = bytes / unit;
			err = visit(bench);
		}
		if (next >= (double)options->max_bytes + 1)
			break;
		bytes = (uint64_t)next;
	}
	return err;
}

static int visit_operation(struct bench *bench, visit_fn *visit)
{
	struct call *call = &bench->call;
	unsigned int reductions = 1U << ZCOLL_SUM;
	int err = 0;

	if (call->operation == OP_BARRIER) {
		call->count = 0;
		call->reduction = ZCOLL_SUM;
		return visit(bench);
	}
	if (shapes[call->operation].reduces)
		reductions = bench->options.reductions;
	for (int type = 0; bench->options.types >> type; type++) {
		for (int red = 0; !err && reductions >> red; red++) {
			if (!(bench->options.types >> type & 1) ||
			    !(reductions >> red & 1) ||
			    !reduction_suits(red, type))
				continue;
			call->type = type;
			call->reduction = red;
			err = visit_sizes(bench, visit);
		}
	}
	return err;
}

static int visit_rows(struct bench *bench, visit_fn *visit)
{
	int err = 0;

	for (int op = 0; !err && op < NR_OPERATIONS; op++) {
		bench->call.operation = op;
		if (bench->options.operations >> op & 1)
			err = visit_operation(bench, visit);
	}
	return err;
}

static bool allocate_buffers(struct bench *bench)
{
	size_t bytes = MAX(bench->options.max_bytes, 1);

	for (size_t i = 0; i < ARRAY_SIZE(bench->buffers); i++) {
		void *buf = NULL;

		if (!bench->options.library_memory)
			buf = malloc(bytes);
		else if (zcoll_alloc(&buf, bytes))
			return false;
		if (!buf)
			return false;
		bench->buffers[i] = buf;
	}
	return true;
}

static void free_buffers(struct bench *bench)
{
	for (size_t i = 0; i < ARRAY_SIZE(bench->buffers); i++) {
		if (bench->options.library_memory)
			zcoll_free(bench->buffers[i]);
		else
			free(bench->buffers[i]);
	}
}

static int sweep(struct bench *bench)
{
	struct call *call = &bench->call;
	int err;

	if (!allocate_buffers(bench)) {
		print_error("rank %d: cannot allocate two buffers of %" PRIu64
			    " bytes; lower --max-bytes",
			    call->rank, bench->options.max_bytes);
		return EXIT_FAILURE;
	}
	bench->report.options = &bench->options;
	bench->report.active = !call->rank;
	report_begin(&bench->report, call->ranks);
	err = visit_rows(bench, run_row);
	report_end(&bench->report, err ? zcoll_last_error() : NULL);

	/* A launcher may kill rank 0 as soon as another rank fails. */
	if (!err)
		err = zcoll_barrier(call->comm, NULL);
	if (err)
		print_error("rank %d: %s", call->rank, zcoll_last_error());
	else if (bench->own_wrong)
		print_error("rank %d: %" PRIu64 " elements were wrong",
			    call->rank, bench->own_wrong);
	return err || bench->own_wrong || bench->report.wrong ? EXIT_FAILURE :
								EXIT_SUCCESS;
}

/* The checks that need the number of ranks. */
static void check_options(struct bench *bench)
{
	struct bench_options *options = &bench->options;

	visit_rows(bench, count_row);
	if (options->root >= (uint64_t)bench->call.ranks)
		snprintf(options->problem, sizeof(options->problem),
			 "--root is %" PRIu64 ", but the last rank is %d",
			 options->root, bench->call.ranks - 1);
	else if (!bench->report.total_rows)
		snprintf(
			options->problem, sizeof(options->problem),
			"no size up to --max-bytes holds an element for each block");
}

static void print_usage(const struct bench_options *options)
{
	if (options->help)
		fputs(bench_help, stdout);
	else
		usage_error("%s", options->problem);
	fflush(stdout);
}

/* Only rank 0 prints, unless there is no job or the ranks were given different options. */
static int explain_usage(const struct bench_options *options,
			 struct zcoll_comm *comm)
{
	if (!comm || !zcoll_rank(comm))
		print_usage(options);
	if (comm && zcoll_broadcast(comm, NULL, NULL, 0, ZCOLL_U8, 0, NULL) &&
	    zcoll_rank(comm))
		print_usage(options);
	return options->help ? EXIT_SUCCESS : EXIT_USAGE;
}

int cmd_bench(int argc, char **argv)
{
	struct bench bench = { 0 };
	struct bench_options *options = &bench.options;
	struct zcoll_init_opts init = { .size = sizeof(init) };
	struct call *call = &bench.call;
	int status;

	parse_bench_options(options, argc, argv);
	if (options->help || options->problem[0])
		init.timeout_ms = USAGE_TIMEOUT_MS;
	if (zcoll_init(&call->comm, &init)) {
		if (options->help || options->problem[0])
			return explain_usage(options, NULL);
		print_error("%s", zcoll_last_error());
		return EXIT_FAILURE;
	}
	call->rank = zcoll_rank(call->comm);
	call->ranks = zcoll_size(call->comm);
	call->root = (int)options->root;

	if (!options->help && !options->problem[0])
		check_options(&bench);
	if (options->help || options->problem[0])
		status = explain_usage(options, call->comm);
	else
		status = sweep(&bench);
	zcoll_destroy(call->comm);
	free_buffers(&bench);
	return status;
}
