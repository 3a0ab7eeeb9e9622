// SPDX-License-Identifier: MIT
/*
 * Calls that move data, against the host's own. A unit is two ints, which each
 * rank and side describes in a way of its own.
 */
#include "cases.h"

enum call {
	BCAST,
	GATHER,
	SCATTER,
	ALLGATHER,
	ALLTOALL,
	GATHERV,
	SCATTERV,
	ALLGATHERV,
	ALLTOALLV,
	ALLTOALLW,
	NR_CALLS
};

static const char *const names[] = {
	"bcast",   "gather",   "scatter",    "allgather", "alltoall",
	"gatherv", "scatterv", "allgatherv", "alltoallv", "alltoallw",
};

#define NR_SHAPES 6
#define MOST_UNITS 3000
#define ROOM (MAX_RANKS * (MOST_UNITS + 8) * 12)

/* @per elements of @type make a unit. */
static struct shape {
	MPI_Datatype type;
	int per;
} shapes[NR_SHAPES];

struct side {
	void *buffer;
	MPI_Datatype type, types[MAX_RANKS];
	int count, counts[MAX_RANKS], places[MAX_RANKS];
	MPI_Count large_counts[MAX_RANKS];
	MPI_Aint large_places[MAX_RANKS];
};

static char memory[2][ROOM], wanted[2][ROOM];

static void make_shapes(void)
{
	shapes[0] = (struct shape){ MPI_INT, 2 };
	shapes[1] = (struct shape){ MPI_PACKED, 8 };
	MPI_Type_contiguous(2, MPI_INT, &shapes[2].type);
	MPI_Type_vector(2, 1, 2, MPI_INT, &shapes[3].type);
	/* No gaps, but not in order; and a plain repeat of that. */
	MPI_Type_create_indexed_block(2, 1, (int[]){ 1, 0 }, MPI_INT,
				      &shapes[4].type);
	MPI_Type_contiguous(1, shapes[4].type, &shapes[5].type);
	for (int i = 2; i < NR_SHAPES; i++) {
		MPI_Type_commit(&shapes[i].type);
		shapes[i].per = 1;
	}
}

/* The units between two ranks, in either direction. Some pairs have none. */
static int units_of(enum call call, int units, int a, int b)
{
	if (call < GATHERV || !units)
		return units;
	return (a + b) % 3 == 2 ? 0 : units + a + b;
}

/* Blocks lie in falling order, with gaps, and some before the buffer's address. */
static struct side make_side(enum call call, char *room, int shape, int units)
{
	const struct shape *of = &shapes[shape % NR_SHAPES];
	int stride = (units + 7) * of->per;
	struct side side = { .buffer = room, .type = of->type };
	MPI_Aint lower, extent;

	MPI_Type_get_extent(of->type, &lower, &extent);
	side.count = units_of(call, units, rank, 0) * of->per;
	if (call >= GATHERV)
		side.buffer = room + stride * extent;
	for (int i = 0; i < size; i++) {
		side.types[i] = of->type;
		side.counts[i] =
			of->per *
			units_of(call, units, i, call >= ALLTOALLV ? rank : 0);
		side.places[i] = (size - 2 - i) * stride *
				 (call == ALLTOALLW ? extent : 1);
		side.large_counts[i] = side.counts[i];
		side.large_places[i] = side.places[i];
	}
	if (!units && call < GATHERV)
		side.buffer = NULL;
	return side;
}

/* clang-format off */
#define DEFINE_RUN(function, P, C, counts, places) \
static int function(enum call call, struct side *s, struct side *r, int root) \
{ \
	switch (call) { \
	case BCAST: \
		return P##Bcast##C(r->buffer, r->count, r->type, root, WORLD); \
	case GATHER: \
		return P##Gather##C(s->buffer, s->count, s->type, r->buffer, \
				    r->count, r->type, root, WORLD); \
	case SCATTER: \
		return P##Scatter##C(s->buffer, s->count, s->type, r->buffer, \
				     r->count, r->type, root, WORLD); \
	case ALLGATHER: \
		return P##Allgather##C(s->buffer, s->count, s->type, r->buffer, \
				       r->count, r->type, WORLD); \
	case ALLTOALL: \
		return P##Alltoall##C(s->buffer, s->count, s->type, r->buffer, \
				      r->count, r->type, WORLD); \
	case GATHERV: \
		return P##Gatherv##C(s->buffer, s->count, s->type, r->buffer, \
				     r->counts, r->places, r->type, root, WORLD); \
	case SCATTERV: \
		return P##Scatterv##C(s->buffer, s->counts, s->places, s->type, \
				      r->buffer, r->count, r->type, root, WORLD); \
	case ALLGATHERV: \
		return P##Allgatherv##C(s->buffer, s->count, s->type, r->buffer, \
					r->counts, r->places, r->type, WORLD); \
	case ALLTOALLV: \
		return P##Alltoallv##C(s->buffer, s->counts, s->places, s->type, \
				       r->buffer, r->counts, r->places, r->type, \
				       WORLD); \
	default: \
		return P##Alltoallw##C(s->buffer, s->counts, s->places, s->types, \
				       r->buffer, r->counts, r->places, r->types, \
				       WORLD); \
	} \
}

DEFINE_RUN(run_host, PMPI_, , counts, places)
DEFINE_RUN(run_plain, MPI_, , counts, places)
#ifdef MPICH
DEFINE_RUN(run_large, MPI_, _c, large_counts, large_places)
#else
#define run_large run_plain
#endif
/* clang-format on */

static void fill(void)
{
	uint32_t state = rank + 1;

	for (int i = 0; i < 2 * ROOM; i += sizeof(state)) {
		state = state * 1664525 + 1013904223;
		memcpy((char *)memory + i, &state, sizeof(state));
	}
}

static void compare(enum call call, int trial, int units, bool in_place)
{
	const struct side ignored = { .type = MPI_DATATYPE_NULL, .count = -1 };
	bool scatters = call == SCATTER || call == SCATTERV;
	bool rooted = scatters || call == GATHER || call == GATHERV;
	struct side send =
		make_side(call, memory[0], trial + 2 * rank + 1, units);
	struct side recv = make_side(call, memory[1], trial + 3 * rank, units);
	int root = trial % size;

	snprintf(context, sizeof(context),
		 "%s, trial %d, %d units, in place %d", names[call], trial,
		 units, in_place);
	if (rooted && rank != root) {
		*(scatters ? &send : &recv) = ignored;
	} else if (in_place) {
		*(scatters ? &recv : &send) = ignored;
		(scatters ? &recv : &send)->buffer = MPI_IN_PLACE;
	}
	fill();
	CHECK(!run_host(call, &send, &recv, root));
	memcpy(wanted, memory, sizeof(memory));
	fill();
	CHECK(!((trial + rank) % 2 ? run_large : run_plain)(call, &send, &recv,
							    root));
	CHECK(!memcmp(wanted, memory, sizeof(memory)));
	expect(names[call]);
}

void case_movement(void)
{
	static const int units[] = { 3, MOST_UNITS, 1, 500, 40, 2, 0 };

	make_shapes();
	for (enum call call = 0; call < NR_CALLS; call++)
		for (int trial = 0; trial < 2 * LENGTH(units); trial++)
			compare(call, trial, units[trial % LENGTH(units)],
				trial >= LENGTH(units));
	for (int i = 2; i < NR_SHAPES; i++)
		MPI_Type_free(&shapes[i].type);
}

/* Rank 0 alone gives addresses, to send and then to receive. */
void case_absolute(void)
{
	int first = 0, second = 0, flat[2];
	MPI_Datatype type;
	MPI_Aint at[2];

	MPI_Get_address(&first, &at[0]);
	MPI_Get_address(&second, &at[1]);
	MPI_Type_create_hindexed_block(2, 1, at, MPI_INT, &type);
	MPI_Type_commit(&type);
	for (int root = 0; root < 2; root++) {
		first = flat[0] = rank == root ? 5 : 0;
		second = flat[1] = rank == root ? 7 : 0;
		if (rank)
			MPI_Bcast(flat, 2, MPI_INT, root, WORLD);
		else
			MPI_Bcast(MPI_BOTTOM, 1, type, root, WORLD);
		CHECK(rank ? flat[0] == 5 && flat[1] == 7 :
			     first == 5 && second == 7);
		expect("bcast");
	}
	MPI_Type_free(&type);
}

/* MPI forbids these, but programs that do it run on Open MPI. */
void case_aliases(void)
{
	int all[MAX_RANKS] = { rank + 1 }, ones[] = { 1, 1, 1, 1 };

	MPI_Allgather(all, 1, MPI_INT, all, 1, MPI_INT, WORLD);
	for (int i = 0; i < size; i++)
		CHECK(all[i] == i + 1);
	all[0] = -rank;
	MPI_Allgatherv(all, 1, MPI_INT, all, ones, (int[]){ 0, 1, 2, 3 },
		       MPI_INT, WORLD);
	for (int i = 0; i < size; i++)
		CHECK(all[i] == -i);
	expect("allgather");
	expect("allgatherv");
}

/* One element of more bytes than an int counts. It takes 8 GiB on two ranks. */
void case_huge(void)
{
	const size_t mib = 1 << 20, nr = 2049;
	char *buffer = calloc(nr, mib + 1);
	MPI_Datatype type;

	CHECK(buffer);
	MPI_Type_vector(nr, mib, mib + 1, MPI_BYTE, &type);
	MPI_Type_commit(&type);
	for (size_t i = 0; !rank && i < nr; i++)
		buffer[i * (mib + 1)] = buffer[i * (mib + 1) + mib] =
			i % 100 + 1;
	MPI_Bcast(buffer, 1, type, 0, WORLD);
	for (size_t i = 0; rank && i < nr; i++)
		CHECK(buffer[i * (mib + 1)] == (char)(i % 100 + 1) &&
		      !buffer[i * (mib + 1) + mib]);
	expect("bcast");
	MPI_Type_free(&type);
	free(buffer);
}
