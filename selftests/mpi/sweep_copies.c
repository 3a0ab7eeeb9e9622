// SPDX-License-Identifier: MIT
/* The sweep's calls that only copy. Odd ranks keep their ints with gaps between them. */
#include "forms.h"

#define UNTOUCHED (-1)

enum kind {
	BCAST,
	GATHER,
	SCATTER,
	ALLGATHER,
	ALLTOALL,
	NR_KINDS
};

/* One buffer: the block of rank r has @counts[r] ints, from place @places[r] on. */
struct buffer {
	int *data;
	int length;
	int counts[MAX_RANKS], places[MAX_RANKS], bytes[MAX_RANKS];
};

/* @uneven is 0, or 1 for the v-form, or 2 for the w-form. */
struct trial {
	enum kind kind;
	enum mode mode;
	int uneven, count, root, stride, salt;
	bool in_place;
	MPI_Datatype type, types[MAX_RANKS];
	struct buffer send, recv;
};

static bool has_block(const struct trial *t, int giver, int taker)
{
	if (t->kind == GATHER)
		return taker == t->root;
	return t->kind > SCATTER || giver == t->root;
}

static bool sends_many(const struct trial *t)
{
	return t->kind == SCATTER || t->kind == ALLTOALL;
}

static bool takes_many(const struct trial *t)
{
	return t->kind != BCAST && t->kind != SCATTER;
}

/* Uneven blocks are empty, short and long. */
static int count_of(const struct trial *t, int giver, int taker)
{
	int which = (takes_many(t) ? giver : 0) + (sends_many(t) ? taker : 0);

	if (!t->uneven)
		return t->count;
	return which % 4 == 2 ? 0 : which % 4 == 3 ? 1 : t->count + which;
}

static int value(const struct trial *t, int giver, int taker, int index)
{
	return index * 512 + giver * 32 + (sends_many(t) ? taker * 2 : 0) +
	       t->salt;
}

/* Uneven blocks lie in reverse order, with a gap before each; except on the first rank. */
static void lay_out(const struct trial *t, struct buffer *buffer, bool sends)
{
	bool many = sends ? sends_many(t) : takes_many(t),
	     scatters = t->uneven && many && sweep_rank;
	int nr = many ? size : 1, end = 0;

	for (int i = 0; i < nr; i++) {
		int peer = scatters ? nr - 1 - i : i;

		buffer->counts[peer] = sends ? count_of(t, sweep_rank, peer) :
					       count_of(t, peer, sweep_rank);
		buffer->places[peer] = end + scatters;
		buffer->bytes[peer] =
			buffer->places[peer] * t->stride * (int)sizeof(int);
		end += scatters + buffer->counts[peer];
	}
	buffer->length = (end + 1) * t->stride;
	buffer->data = malloc(buffer->length * sizeof(int));
	CHECK(buffer->data);
}

static void write_block(const struct trial *t, int *data, int place, int giver,
			int taker)
{
	for (int i = 0; i < count_of(t, giver, taker); i++)
		data[(size_t)(place + i) * t->stride] =
			value(t, giver, taker, i);
}

static bool is_in_place(const struct trial *t)
{
	return t->in_place && has_block(t, sweep_rank, sweep_rank);
}

static void fill(struct trial *t)
{
	int me = sweep_rank;

	memset(t->send.data, UNTOUCHED, t->send.length * sizeof(int));
	memset(t->recv.data, UNTOUCHED, t->recv.length * sizeof(int));
	for (int taker = 0; taker < (sends_many(t) ? size : 1); taker++) {
		if (t->kind == BCAST && me == t->root)
			write_block(t, t->recv.data, 0, me, 0);
		else if (is_in_place(t) && takes_many(t))
			write_block(t, t->recv.data,
				    t->recv.places[sends_many(t) ? taker : me],
				    me, taker);
		else
			write_block(t, t->send.data, t->send.places[taker], me,
				    taker);
	}
}

static void check(const struct trial *t)
{
	size_t bytes = t->recv.length * sizeof(int);
	int *due = malloc(bytes);

	CHECK(due);
	memset(due, UNTOUCHED, bytes);
	for (int giver = 0; giver < size; giver++)
		if (has_block(t, giver, sweep_rank) &&
		    !(t->kind == SCATTER && is_in_place(t)))
			write_block(t, due,
				    t->recv.places[takes_many(t) ? giver : 0],
				    giver, sweep_rank);
	CHECK(!memcmp(due, t->recv.data, bytes));
	free(due);
}

/* clang-format off */
#define CALL(name, lower, ...) \
	(CHECK(!ISSUE(t->mode, request, name, lower, __VA_ARGS__, sweep_comm)), #lower)
#define ONE(buffer, side) buffer, t->side.counts[0], t->type
#define MANY(buffer, side) buffer, t->side.counts, t->side.places, t->type
#define TYPED(buffer, side) buffer, t->side.counts, t->side.bytes, t->types

/* Returns the call's name. */
static const char *issue(const struct trial *t, MPI_Request *request)
{
	void *in = is_in_place(t) && takes_many(t) ? MPI_IN_PLACE : t->send.data;
	void *out = is_in_place(t) && t->kind == SCATTER ? MPI_IN_PLACE : t->recv.data;

	switch (t->kind) {
	case BCAST:
		return CALL(Bcast, bcast, ONE(out, recv), t->root);
	case GATHER:
		return t->uneven ? CALL(Gatherv, gatherv, ONE(in, send), MANY(out, recv), t->root) :
				   CALL(Gather, gather, ONE(in, send), ONE(out, recv), t->root);
	case SCATTER:
		return t->uneven ? CALL(Scatterv, scatterv, MANY(in, send), ONE(out, recv), t->root) :
				   CALL(Scatter, scatter, ONE(in, send), ONE(out, recv), t->root);
	case ALLGATHER:
		return t->uneven ? CALL(Allgatherv, allgatherv, ONE(in, send), MANY(out, recv)) :
				   CALL(Allgather, allgather, ONE(in, send), ONE(out, recv));
	default:
		if (t->uneven == 2)
			return CALL(Alltoallw, alltoallw, TYPED(in, send), TYPED(out, recv));
		return t->uneven ? CALL(Alltoallv, alltoallv, MANY(in, send), MANY(out, recv)) :
				   CALL(Alltoall, alltoall, ONE(in, send), ONE(out, recv));
	}
}
/* clang-format on */

/* The datatype is freed before the call has ended. */
static void try(struct trial *t)
{
	MPI_Request request;
	const char *name;

	snprintf(context, sizeof(context),
		 "kind %d, uneven %d, mode %d, %d ints, root %d, in place %d",
		 t->kind, t->uneven, t->mode, t->count, t->root, t->in_place);
	t->type = MPI_INT;
	if (t->stride > 1) {
		MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &t->type);
		MPI_Type_commit(&t->type);
	}
	for (int i = 0; i < size; i++)
		t->types[i] = t->type;
	lay_out(t, &t->send, true);
	lay_out(t, &t->recv, false);
	t->salt = 0;
	fill(t);
	sweep_meet(t->mode);
	name = issue(t, &request);
	if (t->stride > 1)
		MPI_Type_free(&t->type);
	complete(t->mode, &request, name, "");
	check(t);
	if (t->mode == PERSISTENT) {
		t->salt = 1;
		fill(t);
		complete(t->mode, &request, name, "");
		check(t);
		CHECK(!MPI_Request_free(&request));
	}
	free(t->send.data);
	free(t->recv.data);
}

void sweep_copies(enum mode mode, int count)
{
	static int turn;
	struct trial t = { .mode = mode, .count = count };

	for (t.kind = 0; t.kind < NR_KINDS; t.kind++) {
		int forms = t.kind == BCAST ? 1 : t.kind == ALLTOALL ? 3 : 2;

		for (int i = 0; i < 2 * forms; i++) {
			t.uneven = i / 2;
			t.in_place = i % 2 && t.kind != BCAST;
			t.root = turn++ % size;
			t.stride = 1 + (sweep_rank + turn / 7) % 2;
			try(&t);
		}
		turn++;
	}
}
