// SPDX-License-Identifier: MIT
/*
 * Element i of rank r's input is weight(r) * factor(i). Both are whole numbers,
 * small enough that any sum is exact, so a rank can tell what a sum must be
 * without visiting every term.
 */
#include <string.h>

#include "../harness/job.h"
#include "calls.h"

#define LARGE_COUNT (LARGE_BYTES / sizeof(double))
/* Uneven blocks may add up to one block more than even ones. */
#define CAPACITY (LARGE_COUNT * 3 / 2 + 1)
#define UNWRITTEN (-1.0)

const char *const collective_names[NR_COLLECTIVES] = {
	"allreduce",	  "reduce",	     "broadcast",  "scan",
	"exscan",	  "allgather",	     "gather",	   "scatter",
	"reduce_scatter", "alltoall",	     "allgatherv", "gatherv",
	"scatterv",	  "reduce_scatterv", "alltoallv",
};

static double in[CAPACITY], out[CAPACITY];
static size_t counts[JOB_CAPACITY];

/* The present call. Ranks make the same calls, so they agree on @serial. */
static struct {
	uint64_t serial;
	int rank, size, root;
	size_t unit;
	bool uneven;
	size_t checked;
} call;

static double scramble(uint64_t value)
{
	value = (value + (call.serial << 32)) * UINT64_C(0x9e3779b97f4a7c15);
	value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
	return (double)(value >> 44) + 1;
}

static double weight(int rank)
{
	return scramble(CAPACITY + rank);
}

static double factor(size_t index)
{
	return scramble(index);
}

static double weight_below(int end)
{
	double sum = 0;

	for (int rank = 0; rank < end; rank++)
		sum += weight(rank);
	return sum;
}

/* Block @nr of a buffer; in an alltoall, that of two ranks whose sum is @nr. */
static size_t block(int nr)
{
	return call.unit * (call.uneven ? (nr + 1) % 3 : 1);
}

/* The elements in @nr blocks from @first on. Any three in a row are equal. */
static size_t blocks(int first, int nr)
{
	size_t sum = call.unit * (nr - nr % 3);

	for (int i = 0; i < nr % 3; i++)
		sum += block(first + i);
	return sum;
}

/* The next @count of the output stem from the inputs at @index on. */
static void expect(size_t count, double weights, size_t index)
{
	for (size_t i = 0; i < count; i++, call.checked++)
		if (out[call.checked] != weights * factor(index + i))
			FAIL_RANK("element %zu is %.17g, expected %.0f",
				  call.checked, out[call.checked],
				  weights * factor(index + i));
}

static int make_call(struct zcoll_comm *comm, enum collective collective)
{
	const enum zcoll_type type = ZCOLL_F64;
	size_t count = block(call.rank);
	int root = call.root;

	switch (collective) {
	case ALLREDUCE:
		return zcoll_allreduce(comm, in, out, count, type, ZCOLL_SUM,
				       NULL);
	case REDUCE:
		return zcoll_reduce(comm, in, out, count, type, ZCOLL_SUM, root,
				    NULL);
	case BROADCAST:
		return zcoll_broadcast(comm, in, out, count, type, root, NULL);
	case SCAN:
		return zcoll_scan(comm, in, out, count, type, ZCOLL_SUM, NULL);
	case EXSCAN:
		return zcoll_exscan(comm, in, out, count, type, ZCOLL_SUM,
				    NULL);
	case ALLGATHER:
		return zcoll_allgather(comm, in, out, count, type, NULL);
	case GATHER:
		return zcoll_gather(comm, in, out, count, type, root, NULL);
	case SCATTER:
		return zcoll_scatter(comm, in, out, count, type, root, NULL);
	case REDUCE_SCATTER:
		return zcoll_reduce_scatter(comm, in, out, count, type,
					    ZCOLL_SUM, NULL);
	case ALLTOALL:
		return zcoll_alltoall(comm, in, out, count, type, NULL);
	case ALLGATHERV:
		return zcoll_allgatherv(comm, in, count, out, counts, NULL,
					type, NULL);
	case GATHERV:
		return zcoll_gatherv(comm, in, count, out, counts, NULL, type,
				     root, NULL);
	case SCATTERV:
		return zcoll_scatterv(comm, in, counts, NULL, out, count, type,
				      root, NULL);
	case REDUCE_SCATTERV:
		return zcoll_reduce_scatterv(comm, in, out, counts, type,
					     ZCOLL_SUM, NULL);
	default:
		return zcoll_alltoallv(comm, in, counts, NULL, out, counts,
				       NULL, type, NULL);
	}
}

static void check_output(enum collective collective)
{
	int me = call.rank;

	switch (collective) {
	case ALLREDUCE:
	case REDUCE:
		expect(call.unit, weight_below(call.size), 0);
		break;
	case BROADCAST:
		expect(call.unit, weight(call.root), 0);
		break;
	case SCAN:
	case EXSCAN:
		expect(call.unit, weight_below(me + (collective == SCAN)), 0);
		break;
	case ALLGATHER:
	case ALLGATHERV:
	case GATHER:
	case GATHERV:
		for (int from = 0; from < call.size; from++)
			expect(block(from), weight(from), 0);
		break;
	case SCATTER:
	case SCATTERV:
		expect(block(me), weight(call.root), blocks(0, me));
		break;
	case REDUCE_SCATTER:
	case REDUCE_SCATTERV:
		expect(block(me), weight_below(call.size), blocks(0, me));
		break;
	default:
		for (int from = 0; from < call.size; from++)
			expect(block(from + me), weight(from),
			       blocks(from, me));
	}
}

static bool has_output(enum collective collective)
{
	if (collective == REDUCE || collective == GATHER ||
	    collective == GATHERV)
		return call.rank == call.root;
	return collective != EXSCAN || call.rank;
}

void calls_prepare(void)
{
	memset(in, 0, sizeof(in));
	memset(out, 0, sizeof(out));
	memset(counts, 0, sizeof(counts));
}

int call_and_check(struct zcoll_comm *comm, enum collective collective,
		   bool large)
{
	size_t nr_blocks, used;
	double mine;
	int err;

	call.serial++;
	call.rank = zcoll_rank(comm);
	call.size = zcoll_size(comm);
	/* The last rank leads no node, and so makes the longest way. */
	call.root = call.size - 1;
	call.uneven = collective >= ALLGATHERV;
	call.checked = 0;
	nr_blocks = collective >= ALLGATHER ? call.size : 1;
	call.unit = large ? LARGE_COUNT / nr_blocks : 1;
	used = call.unit * (nr_blocks + call.uneven) + 1;
	CHECK_LE(used, CAPACITY);

	mine = weight(call.rank);
	for (size_t i = 0; i < used; i++) {
		in[i] = mine * factor(i);
		out[i] = UNWRITTEN;
	}
	for (int i = 0; i < call.size; i++)
		counts[i] =
			block(i + (collective == ALLTOALLV ? call.rank : 0));
	err = make_call(comm, collective);
	if (err)
		return err;
	if (has_output(collective))
		check_output(collective);
	for (size_t i = call.checked; i < used; i++)
		CHECK(out[i] == UNWRITTEN);
	return 0;
}
