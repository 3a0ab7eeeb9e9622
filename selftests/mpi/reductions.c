// SPDX-License-Identifier: MIT
/* Reductions, against the host's own. Values are small, so all are exact. */
#include "forms.h"

#define MOST 5000
#define ROOM (MAX_RANKS * (MOST + MAX_RANKS) * 16 + 16)

/* In ops[]: where each group starts. */
enum {
	ORDER = 0,
	SUM = 2,
	BITWISE = 4,
	LOGICAL = 7,
	NR_OPS = 10
};

static _Alignas(16) char input[ROOM], ours[ROOM], theirs[ROOM];

/* @values: f is floating, s signed, u unsigned, b Boolean. @part is in bytes. */
static void fill(char *to, int count, char values, int part)
{
	for (int i = 0; i < count; i++, to += part) {
		int64_t value = (i * (rank + 2) + i / 5 + rank) % 5;
		union {
			int64_t whole;
			float single;
			double twice;
		} as = { values == 'b' ? value & 1 :
					 value - 2 * (values == 's') };

		if (values == 'f' && part == 4)
			as.single = value + 0.5;
		else if (values == 'f')
			as.twice = value + 0.5;
		memcpy(to, &as, part);
	}
}

void case_reductions(void)
{
	const MPI_Op ops[NR_OPS] = { MPI_MAX,  MPI_MIN, MPI_SUM,  MPI_PROD,
				     MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND,
				     MPI_LOR,  MPI_LXOR };
	const struct {
		MPI_Datatype type;
		char values;
		int first, end, parts;
	} types[] = {
		{ MPI_INT, 's', ORDER, NR_OPS, 1 },
		{ MPI_LONG, 's', ORDER, NR_OPS, 1 },
		{ MPI_SHORT, 's', ORDER, NR_OPS, 1 },
		{ MPI_INT8_T, 's', ORDER, NR_OPS, 1 },
		{ MPI_UNSIGNED, 'u', ORDER, NR_OPS, 1 },
		{ MPI_UINT64_T, 'u', ORDER, NR_OPS, 1 },
		{ MPI_INTEGER, 's', ORDER, LOGICAL, 1 },
		{ MPI_FLOAT, 'f', ORDER, BITWISE, 1 },
		{ MPI_DOUBLE, 'f', ORDER, BITWISE, 1 },
		{ MPI_BYTE, 'u', BITWISE, LOGICAL, 1 },
		{ MPI_C_BOOL, 'b', LOGICAL, NR_OPS, 1 },
		{ MPI_LOGICAL, 'b', LOGICAL, NR_OPS, 1 },
		{ MPI_C_FLOAT_COMPLEX, 'f', SUM, SUM + 1, 2 },
		{ MPI_DOUBLE_COMPLEX, 'f', SUM, SUM + 1, 2 },
	};
	unsigned int top = rank ? 1 : ~0U;
	const int count = 25;

	for (int t = 0; t < LENGTH(types); t++) {
		MPI_Datatype type = types[t].type;
		int bytes, parts = types[t].parts;

		MPI_Type_size(type, &bytes);
		fill(input, count * parts, types[t].values, bytes / parts);
		for (int op = types[t].first; op < types[t].end; op++) {
			snprintf(context, sizeof(context), "type %d, op %d", t,
				 op);
			PMPI_Allreduce(input, theirs, count, type, ops[op],
				       WORLD);
			MPI_Allreduce(input, ours, count, type, ops[op], WORLD);
			CHECK(!memcmp(ours, theirs, count * bytes));
			expect("allreduce");
		}
	}
	MPI_Allreduce(MPI_IN_PLACE, &top, 1, MPI_UNSIGNED, MPI_MAX, WORLD);
	CHECK(top == ~0U);
	expect("allreduce");
}

enum form {
	ALLREDUCE,
	REDUCE,
	SCAN,
	EXSCAN,
	BLOCK,
	UNEVEN,
	NR_FORMS
};

/* Rank 1 takes nothing from an uneven call. */
static int share_of(int taker, int count)
{
	return taker == 1 || !count ? 0 : count + taker;
}

/* clang-format off */
#define DEFINE_RUN(function, P, C, count_t) \
static int function(enum form form, const void *in, void *out, int count, \
		    MPI_Datatype type) \
{ \
	count_t counts[MAX_RANKS]; \
 \
	for (int i = 0; i < size; i++) \
		counts[i] = share_of(i, count); \
	switch (form) { \
	case ALLREDUCE: \
		return P##Allreduce##C(in, out, count, type, MPI_SUM, WORLD); \
	case REDUCE: \
		return P##Reduce##C(in, rank == 1 ? out : NULL, count, type, \
				    MPI_SUM, 1, WORLD); \
	case SCAN: \
		return P##Scan##C(in, out, count, type, MPI_SUM, WORLD); \
	case EXSCAN: \
		return P##Exscan##C(in, out, count, type, MPI_SUM, WORLD); \
	case BLOCK: \
		return P##Reduce_scatter_block##C(in, out, count, type, MPI_SUM, \
						  WORLD); \
	default: \
		return P##Reduce_scatter##C(in, out, counts, type, MPI_SUM, WORLD); \
	} \
}

DEFINE_RUN(run_host, PMPI_, , int)
DEFINE_RUN(run_plain, MPI_, , int)
#ifndef OPEN_MPI
DEFINE_RUN(run_large, MPI_, _c, MPI_Count)
#else
#define run_large run_plain
#endif
/* clang-format on */

static void compare_form(enum form form, int count, int parts)
{
	static const char *const names[] = { "allreduce",
					     "reduce",
					     "scan",
					     "exscan",
					     "reduce_scatter_block",
					     "reduce_scatter" };
	MPI_Datatype type = parts == 2 ? MPI_C_DOUBLE_COMPLEX : MPI_DOUBLE;
	int given = (count + MAX_RANKS) * size * parts;
	int taken = form == UNEVEN ? share_of(rank, count) : count;

	if ((form == REDUCE && rank != 1) || (form == EXSCAN && !rank))
		taken = 0;
	fill(input, given, 'f', 8);
	CHECK(!run_host(form, input, theirs, count, type));
	for (int way = 0; way < 4; way++) {
		bool in_place = way & 1 && (form != REDUCE || rank == 1);
		char *out = ours + (way & 2 && rank == 1);

		snprintf(context, sizeof(context), "%s of %d, way %d",
			 names[form], count, way);
		memset(ours, 0, sizeof(ours));
		if (in_place)
			memcpy(out, input, given * 8);
		CHECK(!(rank % 2 ? run_large : run_plain)(
			form, in_place ? MPI_IN_PLACE : input, out, count,
			type));
		CHECK(!memcmp(out, theirs, taken * parts * 8));
		if (in_place)
			CHECK(!memcmp(out + taken * parts * 8,
				      input + taken * parts * 8,
				      (given - taken * parts) * 8));
		else
			CHECK(!out[taken * parts * 8 + 7]);
		expect(names[form]);
	}
}

/* Each form: apart and in place, and with one rank's buffer misaligned. */
void case_forms(void)
{
	for (enum form form = 0; form < NR_FORMS; form++) {
		compare_form(form, 0, 1);
		compare_form(form, 3, 2);
		compare_form(form, MOST, 1);
	}
}

static void keep_left(void *in, void *inout, int *count, MPI_Datatype *type)
{
	(void)type;
	memcpy(inout, in, *count * sizeof(int));
}

/* Arithmetic that zcoll has no kernel for, and some that MPI does not define. */
void case_others(void)
{
	long double _Complex wide_product = 2;
	double _Complex product = __builtin_complex(0.0, 2.0), due = 1;
	long double wide = 1 + 0x1p-60L;
	int value = rank + 5;
	char letter = 1;
	MPI_Op op;

	MPI_Op_create(keep_left, 0, &op);
	MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, WORLD);
	MPI_Op_free(&op);
	CHECK(value == 5);
	MPI_Allreduce(MPI_IN_PLACE, &wide, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
	CHECK(wide == size + size * 0x1p-60L);
	for (int i = 0; i < size; i++)
		due *= product;
	MPI_Allreduce(MPI_IN_PLACE, &product, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD,
		      WORLD);
	CHECK(product == due);
	MPI_Allreduce(MPI_IN_PLACE, &wide_product, 1, MPI_C_LONG_DOUBLE_COMPLEX,
		      MPI_PROD, WORLD);
	CHECK(wide_product == 1 << size);
	for (int i = 0; i < 4; i++)
		expect("allreduce");
	MPI_Scan(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_LOR, WORLD);
	CHECK(value == (rank ? 1 : 5));
	expect("scan");
	MPI_Allreduce(MPI_IN_PLACE, &letter, 1, MPI_CHAR, MPI_SUM, WORLD);
	CHECK(letter == size);
	expect("allreduce.type");
}

/* clang-format off */
/* The buffer ends with the last index. All ranks but the first tie for the greatest. */
#define CHECK_PAIR(type, value_t, index_t) \
	for (int greatest = 0; greatest < 2; greatest++) { \
		struct { value_t value; index_t index; } pairs[2] = { \
			{ rank > 0, size - rank }, { -rank, rank } }; \
		char *end = (char *)(&pairs[1].index + 1); \
		size_t spare = (char *)(pairs + 2) - end; \
 \
		memset(end, rank, spare); \
		MPI_Allreduce(MPI_IN_PLACE, pairs, 2, type, \
			      greatest ? MPI_MAXLOC : MPI_MINLOC, WORLD); \
		CHECK(pairs[0].value == greatest); \
		CHECK(pairs[0].index == (greatest ? 1 : size)); \
		CHECK(pairs[1].index == (greatest ? 0 : size - 1)); \
		CHECK(!spare || *end == rank); \
		expect("allreduce"); \
	}
/* clang-format on */

void case_pairs(void)
{
	CHECK_PAIR(MPI_FLOAT_INT, float, int)
	CHECK_PAIR(MPI_DOUBLE_INT, double, int)
	CHECK_PAIR(MPI_LONG_INT, long, int)
	CHECK_PAIR(MPI_SHORT_INT, short, int)
	CHECK_PAIR(MPI_LONG_DOUBLE_INT, long double, int)
	CHECK_PAIR(MPI_2INT, int, int)
	CHECK_PAIR(MPI_2INTEGER, int, int)
	CHECK_PAIR(MPI_2REAL, float, float)
	CHECK_PAIR(MPI_2DOUBLE_PRECISION, double, double)
}

/*
 * The first rank gives the number from which on adding 1 is lost in rounding, and the
 * others 1. The sum is rounded only once, to even.
 */
static void check_half(MPI_Datatype type, uint16_t one, uint16_t large)
{
	uint16_t value = rank ? one : large;
	int steps = (size - 1) / 2;

	MPI_Allreduce(MPI_IN_PLACE, &value, 1, type, MPI_SUM, WORLD);
	CHECK(value == large + steps + (size % 2 == 0 && steps % 2));
	expect("allreduce");
}

/* Intel MPI is run with MPICH's header. TEST_BFLOAT16 then has its handle. */
void case_halves(void)
{
#ifdef MPIX_C_FLOAT16
	check_half(MPIX_C_FLOAT16, 0x3c00, 0x6800);
#endif
#ifdef MPI_ABI_VERSION
	check_half(MPI_REAL2, 0x3c00, 0x6800);
#endif
#ifdef MPIX_BFLOAT16
	check_half(getenv("TEST_BFLOAT16") ?
			   (int)strtol(getenv("TEST_BFLOAT16"), NULL, 16) :
			   MPIX_BFLOAT16,
		   0x3f80, 0x4380);
#endif
	(void)check_half;
}

/* With false_sums.c the sum is wrong, and the statistics must say so. */
void case_miscounted(void)
{
	double terms[] = { 1e20, 1, -1e20, 1 }, sums[2] = { terms[rank], 1 };
	float one = 1;

	MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, WORLD);
	MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_FLOAT, MPI_SUM, WORLD);
	expect("allreduce");
	expect("allreduce");
}

/* On nodes with two ranks, one and one, and only TCP between them. */
void case_nodes(void)
{
	static int large[100000];
	MPI_Comm part;

	case_reductions();
	compare_form(ALLREDUCE, 0, 1);
	compare_form(ALLREDUCE, MOST, 1);
	MPI_Barrier(WORLD);
	expect("barrier");
	large[0] = 1;
	MPI_Allreduce(MPI_IN_PLACE, large, LENGTH(large), MPI_INT, MPI_SUM,
		      WORLD);
	CHECK(large[0] == size);
	expect("allreduce");
	large[0] = rank;
	MPI_Bcast(large, 1, MPI_INT, 2, WORLD);
	CHECK(large[0] == 2);
	expect("bcast");
	MPI_Comm_split(WORLD, rank < 2, 0, &part);
	check_sum(part, rank < 2 ? "allreduce" : "allreduce.network");
	MPI_Comm_free(&part);
	/* A node's ranks need not be neighbours. */
	MPI_Comm_split(WORLD, 0, rank % 2, &part);
	check_sum(part, "allreduce");
	MPI_Comm_free(&part);
}
