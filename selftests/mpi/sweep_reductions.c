// SPDX-License-Identifier: MIT
/* The sweep's reductions. Each rank knows all inputs, and combines them by zcoll's tree. */
#include "forms.h"

#define UNTOUCHED 0x5a

enum kind {
	ALLREDUCE,
	REDUCE,
	SCAN,
	EXSCAN,
	BLOCK,
	UNEVEN,
	NR_KINDS
};

struct located {
	double value;
	int index;
};

/* An affine map. Composing them does not commute. A @gap is not part of the datatype. */
struct map {
	uint32_t factor, gap, offset;
};

union element {
	float single;
	struct located located;
	struct map map;
};

/* A sum of floats, MPI_MINLOC, and a user's operation on a dense and on a sparse datatype. */
enum arithmetic {
	FLOATS,
	PAIRS,
	DENSE_MAPS,
	SPARSE_MAPS,
	NR_ARITHMETICS
};

struct trial {
	enum kind kind;
	enum mode mode;
	enum arithmetic arithmetic;
	int count, root, salt, counts[MAX_RANKS], total;
	bool in_place;
	size_t extent;
	MPI_Datatype type;
	MPI_Op op;
	char *in, *out;
};

static union element input(const struct trial *t, int giver, int index)
{
	uint32_t noise =
		(giver * 7919U + index * 104729U + t->salt) * 2654435761U;
	union element element;

	memset(&element, UNTOUCHED, sizeof(element));
	if (t->arithmetic == FLOATS) {
		element.single = (float)(int32_t)noise /
				 (float)(1U << (noise >> 8) % 16);
	} else if (t->arithmetic == PAIRS) {
		element.located.value = noise >> 30;
		element.located.index = (int)(noise >> 8) % 1000;
	} else {
		element.map.factor = noise | 1;
		element.map.offset = noise >> 7;
	}
	return element;
}

static void compose(const struct map *left, struct map *right)
{
	right->offset += left->offset * right->factor;
	right->factor *= left->factor;
}

static void compose_all(void *in, void *inout, int *count, MPI_Datatype *type)
{
	(void)type;
	for (int i = 0; i < *count; i++)
		compose((struct map *)in + i, (struct map *)inout + i);
}

static union element combine(const struct trial *t, union element left,
			     union element right)
{
	if (t->arithmetic == FLOATS)
		right.single += left.single;
	else if (t->arithmetic != PAIRS)
		compose(&left.map, &right.map);
	else if (left.located.value < right.located.value ||
		 (left.located.value == right.located.value &&
		  left.located.index < right.located.index))
		return left;
	return right;
}

static union element tree(const struct trial *t, const union element *leaves,
			  int nr)
{
	int left = 1;

	while (2 * left < nr)
		left *= 2;
	return nr == 1 ? *leaves :
			 combine(t, tree(t, leaves, left),
				 tree(t, leaves + left, nr - left));
}

/* Of the first @nr ranks: node by node, unless the operation does not commute. */
static union element result(const struct trial *t, int nr, int index)
{
	union element leaves[MAX_RANKS], totals[MAX_RANKS];
	bool done[MAX_RANKS] = { false };
	int nr_totals = 0;

	for (int first = 0; first < nr; first++) {
		int nr_leaves = 0;

		for (int i = first; i < nr; i++) {
			if (done[i] || (t->arithmetic == FLOATS &&
					sweep_nodes[i] != sweep_nodes[first]))
				continue;
			leaves[nr_leaves++] = input(t, i, index);
			done[i] = true;
		}
		if (nr_leaves)
			totals[nr_totals++] = tree(t, leaves, nr_leaves);
	}
	return tree(t, totals, nr_totals);
}

static bool takes(const struct trial *t)
{
	return t->kind == REDUCE ? sweep_rank == t->root :
				   t->kind != EXSCAN || sweep_rank;
}

static bool is_in_place(const struct trial *t)
{
	return t->in_place && (t->kind != REDUCE || takes(t));
}

static void fill(const struct trial *t)
{
	memset(t->out, UNTOUCHED, (t->total + 1) * t->extent);
	for (int i = 0; i < t->total; i++) {
		union element element = input(t, sweep_rank, i);

		memcpy((is_in_place(t) ? t->out : t->in) + i * t->extent,
		       &element, t->extent);
	}
}

/* Only the result is written. */
static void check(const struct trial *t)
{
	int nr = t->kind == SCAN   ? sweep_rank + 1 :
		 t->kind == EXSCAN ? sweep_rank :
				     size;
	int count = !takes(t) ? 0 : t->counts[sweep_rank], first = 0;

	for (int i = 0; t->kind >= BLOCK && i < sweep_rank; i++)
		first += t->counts[i];
	for (int i = 0; i <= t->total; i++) {
		union element due;

		if (i < count)
			due = result(t, nr, first + i);
		else if (is_in_place(t) && i < t->total)
			due = input(t, sweep_rank, i);
		else
			memset(&due, UNTOUCHED, sizeof(due));
		CHECK(!memcmp(t->out + i * t->extent, &due,
			      t->arithmetic == PAIRS && i < count ? 12 :
								    t->extent));
	}
}

/* clang-format off */
#define CALL(name, lower, count, ...) \
	(CHECK(!ISSUE(t->mode, request, name, lower, in, t->out, count, t->type, t->op, \
		      ##__VA_ARGS__, sweep_comm)), #lower)

static const char *issue(const struct trial *t, MPI_Request *request)
{
	const void *in = is_in_place(t) ? MPI_IN_PLACE : t->in;

	switch (t->kind) {
	case ALLREDUCE: return CALL(Allreduce, allreduce, t->count);
	case REDUCE: return CALL(Reduce, reduce, t->count, t->root);
	case SCAN: return CALL(Scan, scan, t->count);
	case EXSCAN: return CALL(Exscan, exscan, t->count);
	case BLOCK: return CALL(Reduce_scatter_block, reduce_scatter_block, t->counts[0]);
	default: return CALL(Reduce_scatter, reduce_scatter, t->counts);
	}
}
/* clang-format on */

static void make_arithmetic(struct trial *t)
{
	t->type = t->arithmetic == FLOATS ? MPI_FLOAT : MPI_DOUBLE_INT;
	t->op = t->arithmetic == FLOATS ? MPI_SUM : MPI_MINLOC;
	t->extent = t->arithmetic == FLOATS ? sizeof(float) :
					      sizeof(struct located);
	if (t->arithmetic < DENSE_MAPS)
		return;
	if (t->arithmetic == DENSE_MAPS)
		MPI_Type_contiguous(3, MPI_UINT32_T, &t->type);
	else
		MPI_Type_vector(2, 1, 2, MPI_UINT32_T, &t->type);
	MPI_Type_commit(&t->type);
	MPI_Op_create(compose_all, 0, &t->op);
	t->extent = sizeof(struct map);
}

/* The datatype and the operation are freed before the call has ended. */
static void try(struct trial *t)
{
	MPI_Request request;
	const char *name;

	snprintf(context, sizeof(context),
		 "reduction %d by %d, mode %d, of %d, root %d, in place %d",
		 t->kind, t->arithmetic, t->mode, t->count, t->root,
		 t->in_place);
	t->total = 0;
	for (int i = 0; i < size; i++) {
		t->counts[i] = t->kind < BLOCK ? t->count :
						 (t->count + size - 1) / size;
		if (t->kind == UNEVEN)
			t->counts[i] = i == 1 ? 0 : t->counts[i] + i;
		t->total = t->counts[i] + (t->kind < BLOCK ? 0 : t->total);
	}
	make_arithmetic(t);
	t->in = malloc((t->total + 1) * t->extent);
	t->out = malloc((t->total + 1) * t->extent);
	CHECK(t->in && t->out);
	t->salt = 0;
	fill(t);
	sweep_meet(t->mode);
	name = issue(t, &request);
	if (t->arithmetic >= DENSE_MAPS)
		CHECK(!MPI_Type_free(&t->type) && !MPI_Op_free(&t->op) &&
		      t->op == MPI_OP_NULL);
	complete(t->mode, &request, name, "");
	check(t);
	if (t->mode == PERSISTENT) {
		t->salt = 1;
		fill(t);
		complete(t->mode, &request, name, "");
		check(t);
		CHECK(!MPI_Request_free(&request));
	}
	free(t->in);
	free(t->out);
}

void sweep_reductions(enum mode mode, int count)
{
	static int turn;
	struct trial t = { .mode = mode, .count = count };

	for (t.kind = 0; t.kind < NR_KINDS; t.kind++) {
		for (t.arithmetic = 0; t.arithmetic < NR_ARITHMETICS;
		     t.arithmetic++) {
			t.in_place = (turn + mode) % 2;
			t.root = turn++ % size;
			try(&t);
		}
		turn++;
	}
	turn++;
}
