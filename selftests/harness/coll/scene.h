/* SPDX-License-Identifier: MIT */
/*
 * One seeded call and its reference. Every buffer has a shadow that holds what
 * it should be afterwards, so inputs and gaps are checked along with results.
 */
#ifndef SELFTESTS_HARNESS_COLL_SCENE_H
#define SELFTESTS_HARNESS_COLL_SCENE_H

#include "../buffer.h"
#include "../job.h"
#include "reference.h"
#include "trial.h"

#define MAX_ITEMS 1500

/* The plain reductions are here for ZCOLL_USER. */
enum form {
	ALLGATHERV,
	GATHERV,
	SCATTERV,
	ALLTOALLV,
	REDUCE_SCATTERV,
	ALLREDUCE_COALESCED,
	ALLGATHER_COALESCED,
	REDUCE_SCATTER_COALESCED,
	SCAN,
	EXSCAN,
	ALLREDUCE,
	REDUCE,
	REDUCE_SCATTER,
	NR_FORMS
};

/**
 * struct script - the same on all ranks
 * @form: of the call; each rank draws whether to use a list
 * @type: of the elements
 * @reduction: if the form has one
 * @bytes: the most in one block, over all items
 * @items: of a coalesced call
 * @seed: for all else
 * @paths: PATH_BIT()s by which data that need not be staged may come
 * @kind: of the buffers
 * @any_kind: or draw one for each buffer
 */
struct script {
	enum form form;
	enum zcoll_type type;
	enum zcoll_reduction reduction;
	size_t bytes;
	size_t items;
	uint64_t seed;
	unsigned int paths;
	enum mem_kind kind;
	bool any_kind;
};

/* An address in a buffer, and the same in its shadow. */
struct spot {
	char *data;
	char *shadow;
};

/**
 * struct scene - one rank's part
 * @script: as given
 * @r: the rank
 * @width: of an element
 * @root: of a rooted form
 * @common: a generator that all ranks draw alike from
 * @own: and this rank's
 * @opts: for the call
 * @request: if it does not block
 * @scale: ours
 * @mark: from before the call
 * @taken: the bytes that the result needs of other ranks
 * @sliced: so that the bytes moved may differ from those
 * @staged: whatever the script's paths, all must come by shm
 * @may_stage: or some may
 * @buffers: all that was allocated
 * @shadows: theirs
 * @nr_buffers: how many
 */
struct scene {
	const struct script *script;
	struct rank *r;
	size_t width;
	int root;
	uint64_t common;
	uint64_t own;
	struct zcoll_opts opts;
	struct zcoll_request *request;
	uint64_t scale;
	struct path_mark mark;
	uint64_t taken;
	bool sliced;
	bool staged;
	bool may_stage;
	struct buffer buffers[2 * MAX_ITEMS];
	char *shadows[2 * MAX_ITEMS];
	size_t nr_buffers;
};

bool form_reduces(enum form form);

/* Makes the call, and fails the rank unless all is as the reference says. */
void script_run(struct rank *r, const struct script *script);

void run_uneven(struct scene *s);
void run_even(struct scene *s);

static inline struct spot spot_at(const struct scene *s, struct spot spot,
				  size_t index)
{
	return (struct spot){ spot.data + index * s->width,
			      spot.shadow + index * s->width };
}

struct spot scene_alloc(struct scene *s, size_t count);

/* @key names a block of a rank's input. This fills in one of ours. */
void scene_give(struct scene *s, struct spot spot, size_t count, uint64_t key);

/* Expects that block of @giver, or its reduction over the first @ranks. */
void scene_expect(struct scene *s, struct spot spot, size_t count, int giver,
		  uint64_t key);
void scene_expect_reduced(struct scene *s, struct spot spot, size_t count,
			  int ranks, uint64_t key);

/* Takes the call's result, and waits for it if it did not block. */
void scene_await(struct scene *s, int err);

#endif /* SELFTESTS_HARNESS_COLL_SCENE_H */
