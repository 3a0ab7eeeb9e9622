// SPDX-License-Identifier: MIT
/*
 * Times the programs of app.h with and without zcoll. compare.py runs it, with
 * the MPI adapter preloaded.
 *
 *   apps SECONDS PROGRAM,...
 *
 * Whole runs alternate in one process, with collectives that go to MPI_X and
 * then to PMPI_X. It prints a JSON line for each program.
 */
#include <stdio.h>
#include <stdlib.h>

#include "../common/timing.h"
#include "app.h"

/* The library chooses its paths during a program's first calls. */
#define WARM_UP_CALLS 128

struct side {
	const struct app *app;
	const char *name;
	typeof(MPI_Allreduce) *allreduce;
	typeof(MPI_Allgather) *allgather;
	typeof(MPI_Alltoall) *alltoall;
	uint64_t calls;
	double in_collectives; /* seconds on this rank, waiting included */
	double in_runs;
};

static struct side *current;

static void account(double start)
{
	current->in_collectives += now_seconds() - start;
	current->calls++;
}

void app_allreduce_sum(const void *in, void *out, int count, MPI_Datatype type)
{
	double start = now_seconds();

	current->allreduce(in, out, count, type, MPI_SUM, MPI_COMM_WORLD);
	account(start);
}

void app_allgather(const void *in, void *out, int count, MPI_Datatype type)
{
	double start = now_seconds();

	current->allgather(in, count, type, out, count, type, MPI_COMM_WORLD);
	account(start);
}

void app_alltoall(const void *in, void *out, int count, MPI_Datatype type)
{
	double start = now_seconds();

	current->alltoall(in, count, type, out, count, type, MPI_COMM_WORLD);
	account(start);
}

static double run_batch(void *side, long runs)
{
	double seconds = 0, slowest;

	current = side;
	for (long i = 0; i < runs; i++) {
		double start;

		PMPI_Barrier(MPI_COMM_WORLD);
		start = now_seconds();
		current->app->run();
		seconds += now_seconds() - start;
		if (!current->app->is_right())
			die(current->app->name, current->name);
	}
	current->in_runs += seconds;
	PMPI_Allreduce(&seconds, &slowest, 1, MPI_DOUBLE, MPI_MAX,
		       MPI_COMM_WORLD);
	return slowest / (double)runs;
}

/* Collective: the part of all ranks' time that was in collectives. */
static double share(const struct side *side)
{
	double own[2] = { side->in_collectives, side->in_runs }, all[2];

	PMPI_Allreduce(own, all, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return all[0] / all[1];
}

static void compare(const struct app *app, double seconds, int rank)
{
	struct side sides[2] = {
		{ app, "wrong answer with zcoll", MPI_Allreduce, MPI_Allgather,
		  MPI_Alltoall, .calls = 0 },
		{ app, "wrong answer without zcoll", PMPI_Allreduce,
		  PMPI_Allgather, PMPI_Alltoall, .calls = 0 },
	};
	struct zcoll_comm *comm = adapters_comm(MPI_COMM_WORLD);
	uint64_t before = stats_of(comm).calls;
	double with, without;
	struct pairing p;

	for (struct side *side = sides; side < sides + 2; side++) {
		while (seconds > 0 && side->calls < WARM_UP_CALLS)
			run_batch(side, 1);
		side->in_collectives = 0;
		side->in_runs = 0;
	}
	p = pair_sides(run_batch, &sides[0], &sides[1], seconds);
	if (stats_of(comm).calls - before != sides[0].calls)
		die(app->name, "zcoll counted other calls than were made");
	with = share(&sides[0]);
	without = share(&sides[1]);
	if (rank)
		return;
	printf("{\"name\": \"%s\", \"seconds\": %.6g, \"peer_seconds\": %.6g, ",
	       app->name, p.seconds[0], p.seconds[1]);
	printf("\"ratio\": %.5g, \"ratio_low\": %.5g, \"ratio_high\": %.5g, \"pairs\": %d, ",
	       p.ratio, p.ratio_low, p.ratio_high, p.pairs);
	printf("\"share\": %.4g, \"peer_share\": %.4g}\n", with, without);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static const struct app *const apps[] = { &cg_app, &fft_app,
						  &decode_app, NULL };
	int rank, ranks;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc != 3)
		die("usage", "SECONDS PROGRAM,...");
	for (const struct app *const *app = apps; *app; app++) {
		const char *why_not;

		if (!listed(argv[2], (*app)->name))
			continue;
		why_not = (*app)->set_up(rank, ranks);
		if (!why_not)
			compare(*app, strtod(argv[1], NULL), rank);
		else if (!rank)
			fprintf(stderr, "Left out %s: %s.\n", (*app)->name,
				why_not);
	}
	MPI_Finalize();
	return EXIT_SUCCESS;
}
