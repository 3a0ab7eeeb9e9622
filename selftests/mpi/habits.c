// SPDX-License-Identifier: MIT
/* What MPI does not promise, but every host does, and so programs count on. */
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

#define UNTOUCHED (-1)
#define LARGE 50000
/* Open MPI queues a message of so many floats, but not one of twice as many. */
#define ONE_MESSAGE 900
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SMALL_STACK (1024 * 1024)
#else
#define SMALL_STACK (128 * 1024)
#endif

static MPI_Comm used_duplicate(void)
{
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
	check_sum(comm, "allreduce");
	return comm;
}

void case_crossed(void)
{
	MPI_Comm comms[2] = { used_duplicate(), used_duplicate() };
	int values[2] = { rank ? 0 : 111, rank ? 0 : 222 };

	for (int i = 0; i < 2; i++) {
		int which = rank ? !i : i;

		MPI_Bcast(&values[which], 1, MPI_INT, 0, comms[which]);
		expect("bcast");
	}
	CHECK(values[0] == 111 && values[1] == 222);
	MPI_Comm_free(&comms[0]);
	MPI_Comm_free(&comms[1]);
}

/* Until rank 0 has called release_others(), the other ranks do not go on. */
static void hold_others(void)
{
	if (rank)
		MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void release_others(void)
{
	for (int other = 1; !rank && other < size; other++)
		MPI_Send(NULL, 0, MPI_BYTE, other, 0, WORLD);
}

static void give_in_every_way(int salt)
{
	const int ones[] = { 1, 1, 1, 1 }, places[] = { 0, 1, 2, 3 };
	int mine = salt + rank, got = rank ? 0 : salt, all[MAX_RANKS];

	MPI_Bcast(&got, 1, MPI_INT, 0, WORLD);
	CHECK(got == salt);
	for (int i = 0; i < size; i++)
		all[i] = rank ? 0 : salt + i;
	MPI_Scatter(all, 1, MPI_INT, &got, 1, MPI_INT, 0, WORLD);
	CHECK(got == mine);
	got = UNTOUCHED;
	MPI_Scatterv(all, ones, places, MPI_INT, &got, 1, MPI_INT, 0, WORLD);
	CHECK(got == mine);
	MPI_Gather(&mine, 1, MPI_INT, all, 1, MPI_INT, 1, WORLD);
	CHECK(rank != 1 || (all[0] == salt && all[1] == mine));
	all[0] = UNTOUCHED;
	MPI_Gatherv(&mine, 1, MPI_INT, all, ones, places, MPI_INT, 1, WORLD);
	CHECK(rank != 1 || all[0] == salt);
	MPI_Reduce(&mine, &got, 1, MPI_INT, MPI_MIN, 1, WORLD);
	CHECK(rank != 1 || got == salt);
	MPI_Scan(&mine, &got, 1, MPI_INT, MPI_MIN, WORLD);
	CHECK(got == salt);
}

/* Rank 0 takes nothing, and so does not wait for the givers. */
static void take_nothing(void)
{
	int in = 0, out = 0;

	MPI_Bcast(&out, 0, MPI_INT, 1, WORLD);
	expect("bcast");
	MPI_Scatter(&in, 0, MPI_INT, &out, 0, MPI_INT, 1, WORLD);
	expect("scatter");
	MPI_Gather(&in, 0, MPI_INT, &out, 0, MPI_INT, 0, WORLD);
	expect("gather");
}

void case_early(void)
{
	static const char *const calls[] = { "bcast",  "scatter", "scatterv",
					     "gather", "gatherv", "reduce",
					     "scan" };

	check_sum(WORLD, "allreduce");
	hold_others();
	take_nothing();
	for (int salt = 1; salt <= 100; salt++) {
		give_in_every_way(salt);
		for (int i = 0; i < LENGTH(calls); i++)
			expect(calls[i]);
	}
	release_others();
}

/* Nor does a call wait for an earlier request, which cannot end before the last rank comes. */
void case_behind_request(void)
{
	MPI_Request request;
	int value = rank ? 0 : 7;

	MPI_Ibarrier(WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	check_sum(WORLD, "allreduce");
	if (rank)
		MPI_Recv(NULL, 0, MPI_BYTE, rank - 1, 0, WORLD,
			 MPI_STATUS_IGNORE);
	MPI_Ibarrier(WORLD, &request);
	MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
	if (rank < size - 1)
		MPI_Send(NULL, 0, MPI_BYTE, rank + 1, 0, WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	CHECK(value == 7);
	expect("ibarrier");
	expect("ibarrier");
	expect("bcast");
}

/* Each giver comes only when the one before it has returned. */
void case_gatherv_in_turn(void)
{
	const int ones[] = { 1, 1, 1, 1 }, places[] = { 0, 1, 2, 3 };
	int all[MAX_RANKS];

	check_sum(WORLD, "allreduce");
	if (rank > 1)
		MPI_Recv(NULL, 0, MPI_BYTE, rank - 1, 0, WORLD,
			 MPI_STATUS_IGNORE);
	MPI_Gatherv(&rank, 1, MPI_INT, all, ones, places, MPI_INT, 0, WORLD);
	expect("gatherv");
	if (rank && rank < size - 1)
		MPI_Send(NULL, 0, MPI_BYTE, rank + 1, 0, WORLD);
	CHECK(rank || all[size - 1] == size - 1);
}

/* In zcoll's order the sum of four is 0, and in that of the ranks it is 1. */
static void check_bits(MPI_Comm comm, const char *key)
{
	static const float terms[] = { 1e8F, 1, -1e8F, 1 };
	float sum = UNTOUCHED;

	MPI_Reduce(&terms[rank], &sum, 1, MPI_FLOAT, MPI_SUM, 1, comm);
	CHECK(rank != 1 || sum == (size == 2 ? 1e8F : 0));
	expect(key);
}

/* Rank 0 finishes a communicator's first calls before the others know of them. */
void case_early_first(void)
{
	int value = rank ? 0 : 7;
	MPI_Comm comm, freed;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_dup(WORLD, &freed);
	hold_others();
	check_bits(comm, "reduce.late");
	MPI_Bcast(&value, 1, MPI_INT, 0, freed);
	expect("bcast.late");
	MPI_Comm_free(&freed);
	release_others();
	CHECK(value == 7);
	check_sum(comm, "allreduce");
	check_bits(comm, "reduce");
	MPI_Comm_free(&comm);
}

void check_late_root(MPI_Comm comm, int count)
{
	static float terms[ONE_MESSAGE], sums[ONE_MESSAGE];

	for (int i = 0; i < count; i++)
		terms[i] = (float)(i + rank);
	for (int other = 1; !rank && other < size; other++)
		MPI_Recv(NULL, 0, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
	MPI_Reduce(terms, sums, count, MPI_FLOAT, MPI_SUM, 0, comm);
	expect("reduce.late");
	if (rank)
		MPI_Send(NULL, 0, MPI_BYTE, 0, 0, comm);
	for (int i = 0; !rank && i < count; i++)
		CHECK(2 * (int)sums[i] == size * (2 * i + size - 1));
}

void case_late_root(void)
{
	check_late_root(WORLD, ONE_MESSAGE);
}

static int data[MAX_RANKS * 4 * LARGE], source[MAX_RANKS * LARGE];

static void clear(void)
{
	memset(data, UNTOUCHED, sizeof(data));
	for (int i = 0; i < LENGTH(source); i++)
		source[i] = i;
}

/* Block @block of @room ints, each @stride apart, starts with @count from @first on. */
static void check_block(int block, int room, int stride, int first, int count)
{
	for (int i = 0; i < room * stride; i++)
		CHECK(data[block * room * stride + i] ==
		      (i % stride || i / stride >= count ? UNTOUCHED :
							   first + i / stride));
}

/* Every taker has twice the room that it needs, with gaps in it or without. */
static void take_less(int count, MPI_Datatype type, int stride)
{
	int room = 2 * count, counts[MAX_RANKS], rooms[MAX_RANKS];
	int from[MAX_RANKS], to[MAX_RANKS];

	snprintf(context, sizeof(context), "%d, stride %d", count, stride);
	for (int i = 0; i < size; i++) {
		counts[i] = count;
		rooms[i] = room;
		from[i] = i * count;
		to[i] = i * room;
	}
	clear();
	if (rank)
		CHECK(!MPI_Bcast(data, room, type, 0, WORLD));
	else
		CHECK(!MPI_Bcast(source, count, MPI_INT, 0, WORLD));
	check_block(0, room, stride, 0, rank ? count : 0);
	expect("bcast");
	for (int uneven = 0; uneven < 2; uneven++) {
		clear();
		CHECK(!(uneven ? MPI_Scatterv(source, counts, from, MPI_INT,
					      data, room, type, 0, WORLD) :
				 MPI_Scatter(source, count, MPI_INT, data, room,
					     type, 0, WORLD)));
		check_block(0, room, stride, from[rank], count);
		expect(uneven ? "scatterv" : "scatter");
		clear();
		CHECK(!(uneven ? MPI_Gatherv(source + rank, count, MPI_INT,
					     data, rooms, to, type, 0, WORLD) :
				 MPI_Gather(source + rank, count, MPI_INT, data,
					    room, type, 0, WORLD)));
		for (int i = 0; !rank && i < size; i++)
			check_block(i, room, stride, i, count);
		expect(uneven ? "gatherv" : "gather");
	}
}

/* Without a root, hosts differ. So on one node the host does these, and then zcoll goes on. */
static void take_less_from_all(void)
{
	const int ones[] = { 1, 1, 1, 1 }, places[] = { 0, 2, 4, 6 };
	MPI_Comm comm = used_duplicate();
	int twos[] = { 2, 2, 2, 2 };

	/* Open MPI checks the block that a rank gives itself. */
	twos[rank] = 1;
	clear();
	CHECK(!MPI_Alltoallv(source + rank, ones, places, MPI_INT, data, twos,
			     places, MPI_INT, comm));
	for (int i = 0; i < size; i++)
		CHECK(data[2 * i] == i + 2 * rank);
	expect(getenv("TEST_NODES") ? "alltoallv" : "alltoallv.length");
	check_sum(comm, "allreduce");
	clear();
	CHECK(!MPI_Allgather(source + rank, 1, MPI_INT, data, 2, MPI_INT,
			     comm));
	for (int i = 0; i < size; i++)
		CHECK(data[2 * i] == i);
	expect(getenv("TEST_NODES") ? "allgather" : "allgather.length");
	check_sum(comm, "allreduce");
	MPI_Comm_free(&comm);
}

void case_longer(void)
{
	MPI_Datatype spaced;

	MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
	MPI_Type_commit(&spaced);
	take_less(5, MPI_INT, 1);
	take_less(5, spaced, 2);
	take_less(LARGE, MPI_INT, 1);
	take_less(LARGE, spaced, 2);
	MPI_Type_free(&spaced);
	take_less_from_all();
}

static int class_of(int code)
{
	int class;

	MPI_Error_class(code, &class);
	return class;
}

/* A block that is too long fails only its taker's call, and a mismatch only its own. */
void case_recover(void)
{
	MPI_Comm comm = used_duplicate(), other = used_duplicate();

	for (int giver = 0; giver < 2; giver++) {
		clear();
		CHECK(class_of(MPI_Gather(source, 1 + (rank == giver), MPI_INT,
					  data, 1, MPI_INT, 0, comm)) ==
		      (rank ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
		CHECK(data[size] == UNTOUCHED);
		expect("gather");
		check_sum(comm, "allreduce");
	}
	CHECK(class_of(MPI_Allreduce(source, data, rank + 1, MPI_INT, MPI_SUM,
				     comm)) == MPI_ERR_NOT_SAME);
	expect("allreduce");
	check_sum(other, "allreduce");
	check_sum(WORLD, "allreduce");
	MPI_Comm_free(&comm);
	MPI_Comm_free(&other);
}

void case_forked(void)
{
	volatile int *value;
	int status;

	MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &value);
	expect("alloc_mem");
	*value = 1;
	if (!fork())
		_exit((*value)++ != 1);
	CHECK(wait(&status) > 0 && !status && *value == 1);
	MPI_Free_mem((void *)value);
}

static void *use_little_stack(void *arg)
{
	const int ones[] = { 1, 1, 1, 1 }, places[] = { 0, 1, 2, 3 };
	int value = rank;
	MPI_Comm comm = *(MPI_Comm *)arg;

	MPI_Bcast(&value, 1, MPI_INT, 0, comm);
	CHECK(value == size - 1);
	expect("bcast");
	MPI_Allgatherv(&rank, 1, MPI_INT, data, ones, places, MPI_INT, comm);
	CHECK(data[0] == size - 1);
	expect("allgatherv");
	return NULL;
}

void case_small_stack(void)
{
	pthread_attr_t attr;
	pthread_t thread;
	MPI_Comm comm;

	MPI_Comm_split(WORLD, 0, -rank, &comm);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, SMALL_STACK);
	CHECK(!pthread_create(&thread, &attr, use_little_stack, &comm));
	pthread_join(thread, NULL);
	MPI_Comm_free(&comm);
}

/* The host's transfers to a rank move only while it polls, so it must not sleep. */
void case_awake(void)
{
	struct rusage before, after;

	check_sum(WORLD, "allreduce");
	if (rank)
		usleep(200000);
	getrusage(RUSAGE_THREAD, &before);
	check_sum(WORLD, "allreduce");
	getrusage(RUSAGE_THREAD, &after);
	CHECK(after.ru_nvcsw - before.ru_nvcsw < 10);
}
