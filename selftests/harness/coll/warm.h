/* SPDX-License-Identifier: MIT */
/* Repeats every collective, and counts the allocations and the plans that are made. */
#ifndef SELFTESTS_HARNESS_COLL_WARM_H
#define SELFTESTS_HARNESS_COLL_WARM_H

#include "core/comm.h"

#undef KIB
#undef MIB
#include "../allocations.h"
#include "../buffer.h"
#include "../job.h"
#include "call.h"

/* Free lists reach their length in the first passes, at times that vary. */
#define WARM_MAX_PASSES 12
#ifndef WARM_BYTES
#define WARM_BYTES (3 * MIB)
#endif
/* So many that their description fits neither on the stack nor in a request. */
#define WARM_ITEMS 1400

enum warm_form {
	WARM_SCAN = NR_OPS,
	WARM_EXSCAN,
	WARM_ALLTOALL_IN_PLACE,
	WARM_ALLGATHERV,
	WARM_GATHERV,
	WARM_SCATTERV,
	WARM_ALLTOALLV,
	WARM_REDUCE_SCATTERV,
	WARM_ALLTOALL_LIST,
	WARM_ALLREDUCE_COALESCED,
	WARM_ALLGATHER_COALESCED,
	NR_WARM_FORMS
};

/* @count is a block's, such that a buffer with one for each rank has room. */
struct warm_call {
	struct rank *r;
	float *in, *out;
	size_t count;
	const struct zcoll_opts *opts;
};

static int warm_uneven(const struct warm_call *c, int form)
{
	struct zcoll_span ins[JOB_MAX_RANKS], outs[JOB_MAX_RANKS];
	size_t counts[JOB_MAX_RANKS], pairs[JOB_MAX_RANKS];
	struct zcoll_comm *comm = c->r->comm;
	int rank = c->r->rank, size = c->r->size;

	for (int i = 0; i < size; i++) {
		size_t offset = (size - 1 - i) * c->count;

		counts[i] = c->count >> i % 3;
		pairs[i] = c->count >> (i + rank) % 3 * 4;
		ins[i] = (struct zcoll_span){ c->in + offset, pairs[i] };
		outs[i] = (struct zcoll_span){ c->out + offset, pairs[i] };
	}
	switch (form) {
	case WARM_ALLGATHERV:
		return zcoll_allgatherv(comm, c->in, counts[rank], c->out,
					counts, NULL, ZCOLL_F32, c->opts);
	case WARM_GATHERV:
		return zcoll_gatherv(comm, c->in, counts[rank], c->out, counts,
				     NULL, ZCOLL_F32, 1, c->opts);
	case WARM_SCATTERV:
		return zcoll_scatterv(comm, c->in, counts, NULL, c->out,
				      counts[rank], ZCOLL_F32, 1, c->opts);
	case WARM_ALLTOALLV:
		return zcoll_alltoallv(comm, c->in, pairs, NULL, c->out, pairs,
				       NULL, ZCOLL_F32, c->opts);
	case WARM_REDUCE_SCATTERV:
		return zcoll_reduce_scatterv(comm, c->in, c->out, counts,
					     ZCOLL_F32, ZCOLL_SUM, c->opts);
	default:
		return zcoll_alltoall_list(comm, ins, outs, ZCOLL_F32, c->opts);
	}
}

static int warm_coalesced(const struct warm_call *c, int form)
{
	static struct zcoll_item items[WARM_ITEMS];
	size_t room = c->count / WARM_ITEMS;

	for (size_t i = 0; i < WARM_ITEMS; i++) {
		size_t offset = i * room * c->r->size;

		items[i] = (struct zcoll_item){ c->in + offset, c->out + offset,
						room / 2 };
	}
	if (form == WARM_ALLGATHER_COALESCED)
		return zcoll_allgather_coalesced(c->r->comm, items, WARM_ITEMS,
						 ZCOLL_F32, c->opts);
	return zcoll_allreduce_coalesced(c->r->comm, items, WARM_ITEMS,
					 ZCOLL_F32, ZCOLL_SUM, c->opts);
}

static int warm_start(const struct warm_call *c, int form)
{
	struct call call = { form, c->count, ZCOLL_F32, ZCOLL_SUM, 1 };
	struct zcoll_comm *comm = c->r->comm;

	if (form < NR_OPS) {
		if (!op_shapes[form].wide_in && !op_shapes[form].wide_out)
			call.count *= c->r->size;
		return call_run(comm, &call, c->in, c->out, c->opts);
	}
	if (form == WARM_SCAN || form == WARM_EXSCAN)
		return (form == WARM_SCAN ? zcoll_scan : zcoll_exscan)(
			comm, c->in, c->out, c->count, ZCOLL_F32, ZCOLL_SUM,
			c->opts);
	if (form == WARM_ALLTOALL_IN_PLACE)
		return zcoll_alltoall(comm, c->out, c->out, c->count, ZCOLL_F32,
				      c->opts);
	return form < WARM_ALLREDUCE_COALESCED ? warm_uneven(c, form) :
						 warm_coalesced(c, form);
}

/* Blocks or not by turns, so that each form is called in both ways. */
static void warm_pass(struct warm_call c, const char *algorithm)
{
	const size_t counts[] = { 0, 2, 300, 3000,
				  WARM_BYTES / sizeof(float) / c.r->size };
	extern char __executable_start; /* NOLINT(bugprone-reserved-identifier) */

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		for (int form = 0; form < NR_WARM_FORMS; form++) {
			struct zcoll_request *request = NULL;
			struct zcoll_opts opts = { .size = sizeof(opts),
						   .algorithm = algorithm };
			long before = nr_allocations;

			if ((i + form) % 2)
				opts.request = &request;
			c.opts = algorithm || opts.request ? &opts : NULL;
			c.count = counts[i];
			CHECK_OK(warm_start(&c, form));
			if (request) {
				CHECK_OK(zcoll_wait(request, ZCOLL_FOREVER));
				CHECK_OK(zcoll_request_free(request));
			}
			if (nr_allocations != before)
				check_context(
					"form %d of %zu elements allocated last, at %#tx",
					form, c.count,
					(char *)last_allocator -
						&__executable_start);
		}
	}
}

/*
 * No pass after the first may plan, and there must come a whole pass in which no
 * rank allocates. Returns how many plans this rank has made.
 */
static uint64_t warm_passes(struct rank *r, enum mem_kind kind,
			    const char *algorithm)
{
	struct buffer in = buffer_alloc(kind, WARM_BYTES, 0);
	struct buffer out = buffer_alloc(kind, WARM_BYTES, 0);
	const struct warm_call c = { .r = r, .in = in.data, .out = out.data };
	int64_t most = 1, ours = 0;
	uint64_t plans;

	values_fill(in.data, WARM_BYTES / sizeof(float), r->rank, 0);
	warm_pass(c, algorithm);
	CHECK(SANITIZED || nr_allocations);
	CHECK_OK(zcoll_allreduce(r->comm, &ours, &ours, 1, ZCOLL_I64, ZCOLL_MAX,
				 NULL));
	plans = r->comm->plans.nr_added;
	for (int pass = 0; most && pass < WARM_MAX_PASSES; pass++) {
		long before = nr_allocations;

		warm_pass(c, algorithm);
		ours = nr_allocations - before;
		CHECK_OK(zcoll_allreduce(r->comm, &ours, &most, 1, ZCOLL_I64,
					 ZCOLL_MAX, NULL));
		CHECK_EQ(r->comm->plans.nr_added, plans);
	}
	CHECK_EQ(ours, 0);
	buffer_free(&in);
	buffer_free(&out);
	return plans;
}

#endif /* SELFTESTS_HARNESS_COLL_WARM_H */
