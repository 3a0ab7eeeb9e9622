// SPDX-License-Identifier: MIT
/* Pairing the sends of all ranks' plans with their receives. */
#include <stdlib.h>

#include "base/error.h"
#include "plan/verify/proof.h"

/*
 * A rank's transfers, in a bucket for each peer and direction, sorted by tag and
 * then by step. An entry has the tag in its high half and the step in its low.
 */
struct transfer_table {
	const struct zcoll_steps *plan;
	uint32_t *starts;
	uint64_t *entries;
};

static size_t bucket(int peer, bool send)
{
	return 2 * (size_t)peer + send;
}

static size_t bucket_of(const struct zcoll_step *step)
{
	return bucket(step->peer, step->kind == ZCOLL_STEP_SEND);
}

static uint32_t tag_of(uint64_t entry)
{
	return entry >> 32;
}

static int compare_entries(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

static void sort_entries(uint64_t *entries, size_t nr)
{
	for (size_t i = 1; i < nr; i++) {
		if (entries[i] < entries[i - 1]) {
			qsort(entries, nr, sizeof(*entries), compare_entries);
			return;
		}
	}
}

static int fill_table(struct transfer_table *table,
		      const struct zcoll_steps *plan, int nr_ranks)
{
	size_t nr_buckets = bucket(nr_ranks, false);
	uint32_t *starts = calloc(nr_buckets + 1, sizeof(*starts));
	uint64_t *entries = calloc(plan->nr + 1, sizeof(*entries));

	*table = (struct transfer_table){ plan, starts, entries };
	if (!starts || !entries)
		return zcoll_no_memory();
	for (size_t i = 0; i < plan->nr; i++)
		if (zcoll_step_is_transfer(&plan->step[i]))
			starts[bucket_of(&plan->step[i])]++;
	for (size_t i = 0; i < nr_buckets; i++)
		starts[i + 1] += starts[i];
	for (size_t i = plan->nr; i-- > 0;)
		if (zcoll_step_is_transfer(&plan->step[i]))
			entries[--starts[bucket_of(&plan->step[i])]] =
				(uint64_t)plan->step[i].tag << 32 | i;
	for (size_t i = 0; i < nr_buckets; i++)
		sort_entries(entries + starts[i], starts[i + 1] - starts[i]);
	return 0;
}

static int unpaired(const struct transfer_table *tables, int rank,
		    uint32_t index)
{
	const struct zcoll_step *step = &tables[rank].plan->step[index];
	bool send = step->kind == ZCOLL_STEP_SEND;

	return zcoll_error(
		-EPROTO,
		"unpaired: rank %d step %u %s rank %d with tag %u, which has no %s for it",
		rank, index, send ? "sends to" : "receives from", step->peer,
		step->tag, send ? "receive" : "send");
}

/* @entry is not the first of its bucket. */
static int check_lane(const struct transfer_table *tables, int rank,
		      const uint64_t *entry)
{
	const struct zcoll_step *steps = tables[rank].plan->step;
	uint32_t a = entry[-1], b = entry[0];

	if (steps[a].tag != steps[b].tag || steps[a].lane == steps[b].lane)
		return 0;
	return zcoll_error(
		-EPROTO,
		"ambiguous: rank %d steps %u and %u have one peer and tag in two lanes",
		rank, a, b);
}

static int check_pair(const struct transfer_table *tables, int from, uint32_t i,
		      int to, uint32_t j)
{
	const struct zcoll_step *send = &tables[from].plan->step[i];
	const struct zcoll_step *recv = &tables[to].plan->step[j];

	if (send->count == recv->count && send->partial == recv->partial &&
	    send->rail == recv->rail)
		return 0;
	return zcoll_error(
		-EPROTO,
		"mismatch: rank %d step %u sends %zu %s on rail %d, but rank %d step %u receives %zu %s on rail %d",
		from, i, send->count, send->partial ? "partials" : "elements",
		send->rail, to, j, recv->count,
		recv->partial ? "partials" : "elements", recv->rail);
}

static int pair_ranks(const struct transfer_table *tables, int from, int to,
		      uint32_t *const *partners)
{
	const uint32_t *out = tables[from].starts + bucket(to, true);
	const uint32_t *in = tables[to].starts + bucket(from, false);
	const uint64_t *sends = tables[from].entries + out[0];
	const uint64_t *recvs = tables[to].entries + in[0];
	size_t nr_sends = out[1] - out[0], nr_recvs = in[1] - in[0];
	int err = 0;

	for (size_t i = 0; i < max_size(nr_sends, nr_recvs) && !err; i++) {
		if (i == nr_recvs ||
		    (i < nr_sends && tag_of(sends[i]) < tag_of(recvs[i])))
			return unpaired(tables, from, sends[i]);
		if (i == nr_sends || tag_of(sends[i]) != tag_of(recvs[i]))
			return unpaired(tables, to, recvs[i]);
		partners[from][(uint32_t)sends[i]] = recvs[i];
		partners[to][(uint32_t)recvs[i]] = sends[i];
		err = check_pair(tables, from, sends[i], to, recvs[i]);
		if (!err && i)
			err = check_lane(tables, from, sends + i);
		if (!err && i)
			err = check_lane(tables, to, recvs + i);
	}
	return err;
}

int zcoll_steps_pair(const struct zcoll_steps *plans, int nr_ranks,
		     uint32_t *const *partners)
{
	struct transfer_table *tables = calloc(nr_ranks, sizeof(*tables));
	int err = 0;

	if (!tables)
		return zcoll_no_memory();
	for (int rank = 0; rank < nr_ranks && !err; rank++)
		err = fill_table(&tables[rank], &plans[rank], nr_ranks);
	for (int from = 0; from < nr_ranks; from++)
		for (int to = 0; to < nr_ranks && !err; to++)
			err = pair_ranks(tables, from, to, partners);
	for (int rank = 0; rank < nr_ranks; rank++) {
		free(tables[rank].starts);
		free(tables[rank].entries);
	}
	free(tables);
	return err;
}
