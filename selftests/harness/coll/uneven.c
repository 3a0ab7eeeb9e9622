// SPDX-License-Identifier: MIT
/* Scenes of the v-forms and the list forms. */
#include <string.h>

#include "scene.h"

/* The arrays of a side with a block for each rank, and where the blocks are. */
struct side {
	void *base;
	size_t counts[JOB_MAX_RANKS];
	size_t starts[JOB_MAX_RANKS];
	const size_t *offsets;
	struct zcoll_span spans[JOB_MAX_RANKS];
	struct spot whole;
	struct spot spots[JOB_MAX_RANKS];
};

/**
 * struct uneven
 * @s: the scene
 * @idle: a rank that gives and takes nothing, or none if it is not a rank
 * @symmetric: any two ranks exchange equal counts, as in-place alltoallv needs
 * @list: we call the list form
 * @in_place: we work in place
 * @in: if it has a block for each rank
 * @out: likewise
 * @one: else that side's single block
 * @count: its elements
 * @ptr: what we pass for it
 */
struct uneven {
	struct scene *s;
	int idle;
	bool symmetric;
	bool list;
	bool in_place;
	struct side in;
	struct side out;
	struct spot one;
	size_t count;
	void *ptr;
};

static size_t count_of(const struct uneven *u, int giver, int taker)
{
	const struct script *script = u->s->script;
	size_t most = script->bytes / u->s->width;
	int a = giver, b = taker;
	uint64_t random;

	if (script->form == ALLGATHERV || script->form == GATHERV) {
		b = giver;
	} else if (script->form != ALLTOALLV) {
		a = taker;
	} else if (u->symmetric && giver > taker) {
		a = taker;
		b = giver;
	}
	random = mix64(script->seed ^ (a * JOB_MAX_RANKS + b));
	if (a == u->idle || b == u->idle || !random_below(&random, 6))
		return 0;
	if (!random_below(&random, 4))
		return most;
	return random_below(&random, (most >> random_below(&random, 4)) + 1);
}

/* Separate buffers for a list; else packed, or rotated and with gaps. */
static void lay_out(struct uneven *u, struct side *side, bool input)
{
	struct scene *s = u->s;
	int rank = s->r->rank, size = s->r->size;
	bool packed = s->script->form == REDUCE_SCATTERV ||
		      !random_below(&s->own, 3);
	int first = packed ? 0 : random_below(&s->own, size);
	size_t end = 0;

	for (int i = 0; i < size; i++) {
		int peer = (first + i) % size;

		side->counts[peer] = input ? count_of(u, rank, peer) :
					     count_of(u, peer, rank);
		side->starts[peer] =
			end + (packed ? 0 : random_below(&s->own, 4));
		end = side->starts[peer] + side->counts[peer];
	}
	side->offsets = packed ? NULL : side->starts;
	if (!u->list)
		side->whole = scene_alloc(s, end);
	side->base = end ? side->whole.data : NULL;
	for (int peer = 0; peer < size; peer++) {
		size_t count = side->counts[peer];

		side->spots[peer] =
			u->list ? scene_alloc(s, count) :
				  spot_at(s, side->whole, side->starts[peer]);
		side->spans[peer] = (struct zcoll_span){
			count ? side->spots[peer].data : NULL, count
		};
	}
}

/* The single block: apart, or our own of @side if we have that. */
static void place_one(struct uneven *u, const struct side *side, size_t count)
{
	struct scene *s = u->s;
	bool within = side && u->in_place;

	u->count = count;
	u->one = within ? side->spots[s->r->rank] : scene_alloc(s, count);
	u->ptr = count ? u->one.data : NULL;
	if (within && !u->list && random_below(&s->own, 2))
		u->ptr = side->base;
}

static void give_blocks(struct uneven *u)
{
	lay_out(u, &u->in, true);
	for (int peer = 0; peer < u->s->r->size; peer++)
		scene_give(u->s, u->in.spots[peer], u->in.counts[peer], peer);
}

static void expect_blocks(struct uneven *u, uint64_t key)
{
	for (int peer = 0; peer < u->s->r->size; peer++)
		scene_expect(u->s, u->out.spots[peer], u->out.counts[peer],
			     peer, key);
}

static int gather(struct uneven *u)
{
	struct scene *s = u->s;
	struct zcoll_comm *comm = s->r->comm;
	enum zcoll_type type = s->script->type;
	bool all = s->script->form == ALLGATHERV;
	bool takes = all || s->r->rank == s->root;
	struct side *out = &u->out;

	if (takes)
		lay_out(u, out, false);
	place_one(u, takes ? out : NULL, count_of(u, s->r->rank, s->root));
	scene_give(s, u->one, u->count, 0);
	if (takes)
		expect_blocks(u, 0);
	if (all && u->list)
		return zcoll_allgather_list(comm, u->ptr, u->count, out->spans,
					    type, &s->opts);
	if (all)
		return zcoll_allgatherv(comm, u->ptr, u->count, out->base,
					out->counts, out->offsets, type,
					&s->opts);
	if (u->list)
		return zcoll_gather_list(comm, u->ptr, u->count,
					 takes ? out->spans : NULL, type,
					 s->root, &s->opts);
	return zcoll_gatherv(comm, u->ptr, u->count, out->base,
			     takes ? out->counts : NULL, out->offsets, type,
			     s->root, &s->opts);
}

static int scatter(struct uneven *u)
{
	struct scene *s = u->s;
	bool gives = s->r->rank == s->root;
	struct side *in = &u->in;

	if (gives)
		give_blocks(u);
	place_one(u, gives ? in : NULL, count_of(u, s->root, s->r->rank));
	scene_expect(s, u->one, u->count, s->root, s->r->rank);
	if (u->list)
		return zcoll_scatter_list(s->r->comm, gives ? in->spans : NULL,
					  u->ptr, u->count, s->script->type,
					  s->root, &s->opts);
	return zcoll_scatterv(s->r->comm, in->base, gives ? in->counts : NULL,
			      in->offsets, u->ptr, u->count, s->script->type,
			      s->root, &s->opts);
}

static int alltoall(struct uneven *u)
{
	struct scene *s = u->s;
	struct side *in = &u->in, *out = &u->out;

	give_blocks(u);
	if (u->symmetric && u->in_place)
		*out = *in;
	else
		lay_out(u, out, false);
	s->may_stage = u->symmetric;
	expect_blocks(u, s->r->rank);
	if (u->list)
		return zcoll_alltoall_list(s->r->comm, in->spans, out->spans,
					   s->script->type, &s->opts);
	return zcoll_alltoallv(s->r->comm, in->base, in->counts, in->offsets,
			       out->base, out->counts, out->offsets,
			       s->script->type, &s->opts);
}

static int reduce_scatter(struct uneven *u)
{
	struct scene *s = u->s;
	const struct script *script = s->script;
	struct side *in = &u->in;

	give_blocks(u);
	place_one(u, in, in->counts[s->r->rank]);
	scene_expect_reduced(s, u->ptr == in->base ? in->whole : u->one,
			     u->count, s->r->size, s->r->rank);
	if (u->list)
		return zcoll_reduce_scatter_list(s->r->comm, in->spans, u->ptr,
						 script->type,
						 script->reduction, &s->opts);
	return zcoll_reduce_scatterv(s->r->comm, in->base, u->ptr, in->counts,
				     script->type, script->reduction, &s->opts);
}

void run_uneven(struct scene *s)
{
	static int (*const calls[])(struct uneven * u) = {
		[ALLGATHERV] = gather,
		[GATHERV] = gather,
		[SCATTERV] = scatter,
		[ALLTOALLV] = alltoall,
		[REDUCE_SCATTERV] = reduce_scatter,
	};
	struct uneven u = { .s = s };
	int err;

	u.idle = random_below(&s->common, 3 * (size_t)s->r->size);
	u.symmetric = !random_below(&s->common, 3);
	u.list = random_below(&s->own, 2);
	u.in_place = random_below(&s->own, 2);
	err = calls[s->script->form](&u);

	explicit_bzero(&u.in, sizeof(u.in));
	explicit_bzero(&u.out, sizeof(u.out));
	scene_await(s, err);
}
