// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "scene.h"

/* Blocks repeat after a prime number of elements, to keep the reference cheap. */
#define PERIOD 61

bool form_reduces(enum form form)
{
	return form >= REDUCE_SCATTERV && form != ALLGATHER_COALESCED;
}

/* Neither commutative nor associative, so only the right tree gives it. */
static uint64_t mingle(uint64_t left, uint64_t right, size_t width)
{
	return (left * 3 + (right ^ right >> 3) + 1) &
	       UINT64_MAX >> (64 - 8 * width);
}

static void combine(void *out, const void *left, const void *right,
		    size_t count, enum zcoll_type type, void *arg)
{
	const struct scene *s = arg;

	CHECK_EQ(type, s->script->type);
	for (size_t i = 0; i < count; i++)
		ref_store(type, out, i,
			  mingle(ref_load(type, left, i),
				 ref_load(type, right, i), s->width));
}

static uint64_t mingle_all(uint64_t *terms, int nr, size_t width)
{
	for (int step = 1; step < nr; step *= 2)
		for (int i = 0; i + step < nr; i += 2 * step)
			terms[i] = mingle(terms[i], terms[i + step], width);
	return terms[0];
}

static bool is_interleaved(int size)
{
	for (int rank = 1; rank < size; rank++)
		for (int before = 0; before < rank - 1; before++)
			if (ref_node(before) == ref_node(rank) &&
			    ref_node(rank - 1) != ref_node(rank))
				return true;
	return false;
}

/* Each node's tree and then the nodes', unless that would reorder the ranks. */
static uint64_t mingle_by_nodes(const struct scene *s, uint64_t *terms, int nr)
{
	int nr_nodes = 0;

	if (is_interleaved(s->r->size))
		return mingle_all(terms, nr, s->width);
	for (int first = 0, end = 0; first < nr; first = end) {
		while (end < nr && ref_node(end) == ref_node(first))
			end++;
		terms[nr_nodes++] =
			mingle_all(terms + first, end - first, s->width);
	}
	return mingle_all(terms, nr_nodes, s->width);
}

static uint64_t element(const struct scene *s, int rank, uint64_t key,
			size_t index)
{
	uint64_t block = mix64(mix64(s->script->seed + key) + rank);

	return ref_random(s->script->type, FLAVOUR_TAME, mix64(block + index));
}

static uint64_t scale_of(const struct scene *s, int rank)
{
	return ref_random(ref_scale_type(s->script->type), FLAVOUR_TAME,
			  mix64(~s->script->seed + rank));
}

static void repeat(const struct scene *s, char *data, size_t count)
{
	size_t len = count * s->width;

	for (size_t done = PERIOD * s->width; done < len; done *= 2)
		memcpy(data + done, data,
		       done < len - done ? done : len - done);
}

struct spot scene_alloc(struct scene *s, size_t count)
{
	enum mem_kind kind = s->script->any_kind ? random_below(&s->own, 2) :
						   s->script->kind;
	size_t bytes = count * s->width, nr = s->nr_buffers++;

	CHECK(nr < ARRAY_SIZE(s->buffers));
	s->buffers[nr] =
		buffer_alloc(kind, bytes, random_below(&s->own, 8) * s->width);
	s->shadows[nr] = malloc(bytes + 1);
	CHECK(s->shadows[nr]);
	memset(s->shadows[nr], BUFFER_POISON, bytes);
	return (struct spot){ s->buffers[nr].data, s->shadows[nr] };
}

static void fill(const struct scene *s, char *data, size_t count, int rank,
		 uint64_t key)
{
	for (size_t i = 0; i < count && i < PERIOD; i++)
		ref_store(s->script->type, data, i, element(s, rank, key, i));
	repeat(s, data, count);
}

void scene_give(struct scene *s, struct spot spot, size_t count, uint64_t key)
{
	fill(s, spot.data, count, s->r->rank, key);
	fill(s, spot.shadow, count, s->r->rank, key);
}

void scene_expect(struct scene *s, struct spot spot, size_t count, int giver,
		  uint64_t key)
{
	fill(s, spot.shadow, count, giver, key);
	if (giver != s->r->rank)
		s->taken += count * s->width;
}

void scene_expect_reduced(struct scene *s, struct spot spot, size_t count,
			  int ranks, uint64_t key)
{
	uint64_t terms[JOB_MAX_RANKS] = {}, scales[JOB_MAX_RANKS];
	const struct script *script = s->script;

	for (int rank = 0; rank < ranks; rank++)
		scales[rank] = scale_of(s, rank);
	for (size_t i = 0; i < count && i < PERIOD; i++) {
		for (int rank = 0; rank < ranks; rank++)
			terms[rank] = element(s, rank, key, i);
		ref_store(script->type, spot.shadow, i,
			  script->reduction == ZCOLL_USER ?
				  mingle_by_nodes(s, terms, ranks) :
				  ref_reduce(script->type, script->reduction,
					     terms, scales, ranks));
	}
	repeat(s, spot.shadow, count);
	s->taken += (ranks - (s->r->rank < ranks)) * count * s->width;
}

void scene_await(struct scene *s, int err)
{
	CHECK_OK(err);
	if (!s->opts.request)
		return;
	CHECK_OK(zcoll_wait(s->request, ZCOLL_FOREVER));
	CHECK_OK(zcoll_request_free(s->request));
}

static void check_buffers(struct scene *s)
{
	for (size_t i = 0; i < s->nr_buffers; i++) {
		const char *data = s->buffers[i].data, *shadow = s->shadows[i];
		size_t bytes = s->buffers[i].bytes, at = 0;

		if (memcmp(data, shadow, bytes) != 0) {
			while (data[at] == shadow[at])
				at++;
			FAIL_RANK("buffer %zu differs at byte %zu of %zu", i,
				  at, bytes);
		}
		buffer_free(&s->buffers[i]);
		free(s->shadows[i]);
	}
}

static void check_paths(const struct scene *s)
{
	struct zcoll_stats delta = path_delta(&s->mark);
	bool relayed = s->script->paths & ACROSS_NODES;
	unsigned int paths = s->staged && !relayed ? 0 : s->script->paths;
	uint64_t total = 0;

	if (s->staged || s->may_stage)
		paths |= PATH_BIT(ZCOLL_PATH_SHM);
	for (int path = 0; zcoll_path_name(path); path++) {
		if (delta.bytes[path] && !(paths & PATH_BIT(path)))
			FAIL_RANK("%" PRIu64 " bytes came by %s",
				  delta.bytes[path], zcoll_path_name(path));
		total += delta.bytes[path];
	}
	CHECK_EQ(delta.calls, 1);
	if (relayed)
		return;
	if (s->sliced)
		CHECK_GE(total, s->taken / s->r->size);
	else
		CHECK_EQ(total, s->taken);
}

void script_run(struct rank *r, const struct script *script)
{
	static struct scene scene;
	struct scene *s = &scene;

	memset(s, 0, offsetof(struct scene, buffers));
	s->nr_buffers = 0;
	s->script = script;
	s->r = r;
	s->width = ref_size(script->type);
	s->common = script->seed;
	s->own = mix64(script->seed) + r->rank;
	s->root = random_below(&s->common, r->size);
	s->scale = scale_of(s, r->rank);
	s->opts = *ZCOLL_OPTS(.scale = &s->scale, .combine = combine,
			      .combine_arg = s);
	if (!random_below(&s->own, 4))
		s->opts.request = &s->request;
	s->mark = path_mark(r->comm);
	check_context("form %d, %s, %s, %zu bytes, %zu items, seed %#" PRIx64,
		      script->form, zcoll_type_name(script->type),
		      zcoll_reduction_name(script->reduction), script->bytes,
		      script->items, script->seed);

	if (script->form <= REDUCE_SCATTERV)
		run_uneven(s);
	else
		run_even(s);
	check_buffers(s);
	check_paths(s);
}
