// SPDX-License-Identifier: MIT
/* Scenes of the coalesced forms, and of those that are a single item. */
#include <string.h>

#include "scene.h"

static struct zcoll_item items[MAX_ITEMS];

/* The ranks that our result is reduced from. */
static int ranks_in_result(const struct scene *s)
{
	enum form form = s->script->form;

	if (form == SCAN || form == EXSCAN)
		return s->r->rank + (form == SCAN);
	return form == REDUCE && s->r->rank != s->root ? 0 : s->r->size;
}

static bool scatters(enum form form)
{
	return form == REDUCE_SCATTER || form == REDUCE_SCATTER_COALESCED;
}

static void set_item(struct scene *s, size_t index, size_t count, bool in_place)
{
	bool gathers = s->script->form == ALLGATHER_COALESCED;
	bool wide_in = scatters(s->script->form);
	bool same = in_place && random_below(&s->own, 2);
	int rank = s->r->rank, size = s->r->size;
	uint64_t key = index * JOB_MAX_RANKS;
	struct spot in, out, *large = gathers ? &out : &in;
	size_t blocks = gathers || wide_in ? size : 1;

	*large = scene_alloc(s, blocks * count);
	*(gathers ? &in : &out) =
		in_place ? spot_at(s, *large, blocks > 1 ? rank * count : 0) :
			   scene_alloc(s, count);
	if (same && wide_in)
		out = in;
	items[index] = (struct zcoll_item){ same ? large->data : in.data,
					    out.data, count };
	if (!count && random_below(&s->own, 2))
		items[index] = (struct zcoll_item){};

	for (int block = 0; block < (wide_in ? size : 1); block++)
		scene_give(s, spot_at(s, in, block * count), count,
			   key + block);
	for (int giver = 0; gathers && giver < size; giver++)
		scene_expect(s, spot_at(s, out, giver * count), count, giver,
			     key);
	if (!gathers && ranks_in_result(s))
		scene_expect_reduced(s, out, count, ranks_in_result(s),
				     key + (wide_in ? rank : 0));
}

static int call(struct scene *s, size_t nr)
{
	enum zcoll_reduction reduction = s->script->reduction;
	enum zcoll_type type = s->script->type;
	const struct zcoll_opts *opts = &s->opts;
	struct zcoll_comm *comm = s->r->comm;
	const void *in = items->in;
	size_t count = items->count;
	void *out = items->out;

	switch (s->script->form) {
	case ALLREDUCE_COALESCED:
		return zcoll_allreduce_coalesced(comm, items, nr, type,
						 reduction, opts);
	case ALLGATHER_COALESCED:
		return zcoll_allgather_coalesced(comm, items, nr, type, opts);
	case REDUCE_SCATTER_COALESCED:
		return zcoll_reduce_scatter_coalesced(comm, items, nr, type,
						      reduction, opts);
	case SCAN:
		return zcoll_scan(comm, in, out, count, type, reduction, opts);
	case EXSCAN:
		return zcoll_exscan(comm, in, out, count, type, reduction,
				    opts);
	case ALLREDUCE:
		return zcoll_allreduce(comm, in, out, count, type, reduction,
				       opts);
	case REDUCE:
		return zcoll_reduce(comm, in, out, count, type, reduction,
				    s->root, opts);
	default:
		return zcoll_reduce_scatter(comm, in, out, count, type,
					    reduction, opts);
	}
}

void run_even(struct scene *s)
{
	enum form form = s->script->form;
	size_t nr = form < SCAN ? s->script->items : 1, total = 0;
	size_t most = s->script->bytes / s->width / (nr ?: 1);
	/* No rank works in place; or each draws for all its items, or for each. */
	unsigned int placing = random_below(&s->common, 3);
	bool in_place = placing && random_below(&s->own, 2);
	int err;

	for (size_t i = 0; i < nr; i++) {
		size_t count = most;

		if (form < SCAN && random_below(&s->common, 2))
			count = random_below(&s->common, 4) ?
					random_below(&s->common, most + 2) :
					0;
		if (placing == 2)
			in_place = random_below(&s->own, 2);
		set_item(s, i, count, in_place);
		total += count * s->width;
	}
	s->staged = total * (scatters(form) ? s->r->size : 1) <= SMALL_BYTES;
	s->may_stage = form == REDUCE ||
		       (placing && (form == SCAN || form == EXSCAN));
	s->sliced = form == ALLREDUCE_COALESCED || form == ALLREDUCE ||
		    form == REDUCE;
	err = call(s, nr);
	memset(items, 0xff, nr * sizeof(*items));
	scene_await(s, err);
}
