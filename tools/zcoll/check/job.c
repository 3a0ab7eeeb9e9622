// SPDX-License-Identifier: MIT
/* zcoll check: what the supervisors learn from each other, and agree on. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../common/util.h"
#include "check.h"

#define DEFAULT_MAX_BYTES (4 * MIB)
#define LEAST_FITTING_BYTES (256 * KIB)
/* Up to three workers live at once, each with two buffers. */
#define BUFFERS_A_RANK 6
/* The buffers take at most one part in this many of a node's memory. */
#define MEMORY_PARTS 16
/* And of the memlock limit, of which half is for connections and registered buffers. */
#define MEMLOCK_PARTS 2

/* Keeps the first error of the supervisors' own calls. */
bool job_ok(struct check *check, int err)
{
	if (err && !*check->error)
		set_text(check->error, "%s", zcoll_last_error());
	return !*check->error;
}

struct member {
	uint64_t node;
	int rank;
};

static int by_node(const void *a, const void *b)
{
	const struct member *x = a, *y = b;

	return COMPARE(x->node, y->node) ?: COMPARE(x->rank, y->rank);
}

/* @members are those of one node, in order. */
static void place_node(struct layout *all, const struct member *members, int nr)
{
	for (int i = 0; i < nr; i++) {
		struct layout *layout = &all[members[i].rank];

		layout->first = members->rank;
		layout->in_node = (struct place){ i, nr, (i + 1) % nr,
						  (i + nr - 1) % nr };
	}
}

/* Between nodes, each rank sends to the one that is a largest node further on. */
static struct layout *place_ranks(const struct identity *identities, int ranks)
{
	struct member *members = zeroed(ranks, sizeof(*members));
	struct layout *all = zeroed(ranks, sizeof(*all));
	int nodes = 0, most = 0;

	for (int rank = 0; rank < ranks; rank++)
		members[rank] = (struct member){ identities[rank].node, rank };
	qsort(members, ranks, sizeof(*members), by_node);
	for (int start = 0, end = 0; start < ranks; start = end, nodes++) {
		while (end < ranks && members[end].node == members[start].node)
			end++;
		place_node(all, &members[start], end - start);
		most = MAX(most, end - start);
	}
	for (int i = 0; i < ranks; i++) {
		const struct member *from =
			&members[(i + ranks - most) % ranks];
		struct layout *layout = &all[members[i].rank];

		layout->in_job =
			(struct place){ members[i].rank, ranks,
					members[(i + most) % ranks].rank,
					from->rank };
		layout->from_other_node = from->node != members[i].node;
		layout->nodes = nodes;
		layout->most_ranks = most;
	}
	free(members);
	return all;
}

static uint64_t fitting_bytes(const struct facts *facts, int ranks)
{
	uint64_t room = facts->numbers[FACT_MEMORY] * KIB * MIB / MEMORY_PARTS;
	uint64_t bytes = DEFAULT_MAX_BYTES;

	if (*facts->texts[FACT_MODULE] || *facts->texts[FACT_ADAPTERS])
		room = MIN(room, facts->numbers[FACT_MEMLOCK] / MEMLOCK_PARTS);
	while (bytes > LEAST_FITTING_BYTES &&
	       bytes * BUFFERS_A_RANK * ranks > room)
		bytes /= 2;
	return bytes;
}

/* The first rank of each node describes it to rank 0. */
static bool survey_nodes(struct check *check, const struct layout *all)
{
	struct layout *layout = &check->layout;
	int ranks = layout->in_job.ranks, err;
	uint64_t bytes = UINT64_MAX;
	struct facts mine = { 0 }, *nodes = NULL;
	size_t *counts = NULL;

	if (!layout->in_node.rank) {
		read_facts(&mine, layout->in_node.ranks);
		bytes = check->options.max_bytes ?:
				fitting_bytes(&mine, layout->in_node.ranks);
	}
	if (all) {
		nodes = zeroed(layout->nodes, sizeof(*nodes));
		counts = zeroed(ranks, sizeof(*counts));
		for (int rank = 0; rank < ranks; rank++)
			counts[rank] = all[rank].in_node.rank ? 0 :
								sizeof(mine);
	}
	err = zcoll_gatherv(check->comm, &mine,
			    layout->in_node.rank ? 0 : sizeof(mine), nodes,
			    counts, NULL, ZCOLL_U8, 0, NULL);
	if (!err)
		err = zcoll_allreduce(check->comm, &bytes, &bytes, 1, ZCOLL_U64,
				      ZCOLL_MIN, NULL);
	layout->max_bytes = bytes;
	if (!err && all)
		group_nodes(&check->survey, nodes, layout->nodes);
	free(nodes);
	free(counts);
	return job_ok(check, err);
}

bool job_lay_out(struct check *check)
{
	int rank = zcoll_rank(check->comm), ranks = zcoll_size(check->comm);
	struct survey *survey = &check->survey;
	struct layout *all = NULL;
	struct identity mine;

	read_identity(&mine);
	if (!rank)
		survey->identities = zeroed(ranks, sizeof(mine));
	if (!job_ok(check, zcoll_gather(check->comm, &mine, survey->identities,
					sizeof(mine), ZCOLL_U8, 0, NULL)))
		return false;
	if (!rank)
		all = place_ranks(survey->identities, ranks);
	if (job_ok(check, zcoll_scatter(check->comm, all, &check->layout,
					sizeof(*all), ZCOLL_U8, 0, NULL)) &&
	    survey_nodes(check, all))
		job_ok(check, zcoll_split(check->comm, check->layout.first,
					  rank, &check->node, NULL));
	free(all);
	return !*check->error;
}

static bool take_maxima(struct check *check, void *values, size_t bytes)
{
	return !*check->error &&
	       job_ok(check, zcoll_allreduce(check->comm, values, values,
					     bytes / sizeof(uint64_t),
					     ZCOLL_U64, ZCOLL_MAX, NULL));
}

static bool copy_from(struct check *check, int rank, void *data, size_t bytes)
{
	return job_ok(check, zcoll_broadcast(check->comm, data, data, bytes,
					     ZCOLL_U8, rank, NULL));
}

/* The greatest claim is that of the highest @level, and then of the lowest rank. */
static uint64_t claim(const struct check *check, unsigned int level)
{
	return (uint64_t)level << 32 | (INT32_MAX - zcoll_rank(check->comm));
}

static int claimant(uint64_t claim)
{
	return INT32_MAX - (int)(claim & INT32_MAX);
}

/*
 * Makes @outcome the worst of any rank, and the time and the bytes in @most the
 * greatest of any. Returns whether the request has passed on all.
 */
bool job_agree(struct check *check, struct outcome *outcome, struct reply *most)
{
	struct {
		uint64_t claim, elapsed_ns, call_ps;
		uint64_t bytes[ZCOLL_MAX_PATHS];
	} all = {
		.claim = claim(check, outcome->verdict),
		.elapsed_ns =
			(uint64_t)((now_seconds() - check->started) * 1e9),
		.call_ps = (uint64_t)(most->seconds * 1e12),
	};
	double before = check->elapsed;

	memcpy(all.bytes, most->bytes, sizeof(all.bytes));
	outcome->rank = zcoll_rank(check->comm);
	if (!take_maxima(check, &all, sizeof(all)) ||
	    (all.claim >> 32 && !copy_from(check, claimant(all.claim), outcome,
					   sizeof(*outcome)))) {
		*outcome = (struct outcome){ VERDICT_UNFINISHED, -1,
					     "the run was cut short", "" };
		return false;
	}
	memcpy(most->bytes, all.bytes, sizeof(all.bytes));
	most->seconds = (double)all.call_ps / 1e12;
	check->elapsed = (double)all.elapsed_ns / 1e9;
	/* A path that hangs must not use up the time of the others. */
	if (outcome->verdict && outcome->verdict != VERDICT_ABSENT)
		check->excused += check->elapsed - before;
	return !outcome->verdict;
}

/* Makes @text that of the lowest rank that has any. */
void job_pick_text(struct check *check, char text[TEXT_SIZE])
{
	uint64_t best = claim(check, !!*text);

	if (take_maxima(check, &best, sizeof(best)) && best >> 32)
		copy_from(check, claimant(best), text, TEXT_SIZE);
}

void job_sum(struct check *check, uint64_t *values, size_t count)
{
	if (!*check->error)
		job_ok(check,
		       zcoll_allreduce(check->comm, values, values, count,
				       ZCOLL_U64, ZCOLL_SUM, NULL));
}
