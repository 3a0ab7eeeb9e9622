// SPDX-License-Identifier: MIT
/* Requests of the adapter's, among the host's and on their own. */
#include <unistd.h>

#include "forms.h"

/* gcc takes MPICH's MPI_STATUSES_IGNORE for an array of no elements. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#endif

#define LONG_COUNT (1 << 20)
/* More than the adapter sorts on its stack. */
#define NR_REQUESTS 21

enum way {
	WAIT,
	WAITALL,
	WAITANY,
	WAITSOME,
	TEST,
	TESTALL,
	TESTANY,
	TESTSOME,
	NR_WAYS
};

static void hold_others(void)
{
	if (rank)
		MPI_Recv(NULL, 0, MPI_BYTE, 0, 99, WORLD, MPI_STATUS_IGNORE);
}

static void release_others(void)
{
	for (int other = 1; !rank && other < size; other++)
		MPI_Send(NULL, 0, MPI_BYTE, other, 99, WORLD);
}

/* Returns how many have completed, or MPI_UNDEFINED if none was active. */
static int complete_some(enum way way, MPI_Request *requests, int *indices,
			 MPI_Status *statuses)
{
	int nr = MPI_UNDEFINED, flag = 1;

	if (way == WAITSOME || way == TESTSOME) {
		CHECK(!(way == WAITSOME ? MPI_Waitsome : MPI_Testsome)(
			NR_REQUESTS, requests, &nr, indices, statuses));
		return nr;
	}
	if (way == WAITANY)
		CHECK(!MPI_Waitany(NR_REQUESTS, requests, indices, statuses));
	else
		CHECK(!MPI_Testany(NR_REQUESTS, requests, indices, &flag,
				   statuses));
	return !flag ? 0 : *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
}

/* Each active request is reported once. Returns how many were. */
static int complete_all(enum way way, MPI_Request *requests,
			MPI_Status *statuses)
{
	int indices[NR_REQUESTS], total = 0, flag = 0, nr;
	MPI_Status some[NR_REQUESTS];

	if (way == WAITALL)
		CHECK(!MPI_Waitall(NR_REQUESTS, requests, statuses));
	while (way == TESTALL && !flag)
		CHECK(!MPI_Testall(NR_REQUESTS, requests, &flag, statuses));
	for (int i = 0; way == WAIT && i < NR_REQUESTS; i++)
		CHECK(!MPI_Wait(&requests[i], &statuses[i]));
	for (int i = 0; way == TEST && i < NR_REQUESTS; i += flag)
		CHECK(!MPI_Test(&requests[i], &flag, &statuses[i]));
	if (way % 4 < WAITANY)
		return NR_REQUESTS - 1;
	while ((nr = complete_some(way, requests, indices, some)) !=
	       MPI_UNDEFINED)
		for (int i = 0; i < nr; i++, total++)
			statuses[indices[i]] = some[i];
	return total;
}

/* While the other ranks are held up, no test finds one of ours complete. */
static void check_pending(MPI_Request *ours)
{
	MPI_Request pair[] = { MPI_REQUEST_NULL, *ours };
	int flag = 1, index, nr;

	CHECK(!MPI_Request_get_status(*ours, &flag, MPI_STATUS_IGNORE) &&
	      !flag);
	CHECK(!MPI_Test(ours, &flag, MPI_STATUS_IGNORE) && !flag);
	CHECK(!MPI_Testall(2, pair, &flag, MPI_STATUSES_IGNORE) && !flag);
	CHECK(!MPI_Testany(2, pair, &index, &flag, MPI_STATUS_IGNORE) && !flag);
	CHECK(!MPI_Testsome(2, pair, &nr, &index, MPI_STATUSES_IGNORE) && !nr);
#if MPI_VERSION >= 5
	CHECK(!MPI_Request_get_status_all(2, pair, &flag,
					  MPI_STATUSES_IGNORE) &&
	      !flag);
	CHECK(!MPI_Request_get_status_any(2, pair, &index, &flag,
					  MPI_STATUS_IGNORE) &&
	      !flag);
	CHECK(!MPI_Request_get_status_some(2, pair, &nr, &index,
					   MPI_STATUSES_IGNORE) &&
	      !nr);
#endif
	CHECK(pair[1] == *ours);
}

/* In fours: a sum, a persistent one, a persistent receive and a send. The last is null. */
static void mix(enum way way)
{
	int values[NR_REQUESTS], from = (rank + size - 1) % size, flag = 0;
	MPI_Request requests[NR_REQUESTS];
	MPI_Status statuses[NR_REQUESTS];

	snprintf(context, sizeof(context), "way %d", way);
	for (int i = 0; i < NR_REQUESTS - 1; i += 4) {
		INIT(Allreduce)
		(MPI_IN_PLACE, &values[i + 1], 1, MPI_INT, MPI_SUM, WORLD,
		 MPI_INFO_NULL, &requests[i + 1]);
		MPI_Recv_init(&values[i + 2], 1, MPI_INT, from, i, WORLD,
			      &requests[i + 2]);
	}
	hold_others();
	for (int i = 0; i < NR_REQUESTS - 1; i += 4) {
		values[i] = values[i + 1] = values[i + 3] = i + 1;
		MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM,
			       WORLD, &requests[i]);
		expect("iallreduce");
		CHECK(!MPI_Startall(2, &requests[i + 1]));
		expect("allreduce_init");
		MPI_Isend(&values[i + 3], 1, MPI_INT, (rank + 1) % size, i,
			  WORLD, &requests[i + 3]);
	}
	requests[NR_REQUESTS - 1] = MPI_REQUEST_NULL;
	for (int i = 0; !rank && i < 2; i++)
		check_pending(&requests[i]);
	release_others();
	while (way == WAIT && !flag)
		CHECK(!MPI_Request_get_status(requests[0], &flag,
					      MPI_STATUS_IGNORE));
	CHECK(!flag || values[0] == size);
	CHECK(complete_all(way, requests, statuses) == NR_REQUESTS - 1);
	for (int i = 0; i < NR_REQUESTS - 1; i += 4) {
		CHECK(values[i] == size * (i + 1) &&
		      values[i + 1] == values[i] && values[i + 2] == i + 1);
		CHECK(requests[i] == MPI_REQUEST_NULL &&
		      requests[i + 3] == MPI_REQUEST_NULL);
		CHECK(statuses[i + 2].MPI_SOURCE == from &&
		      statuses[i + 2].MPI_TAG == i);
		CHECK(statuses[i].MPI_SOURCE == MPI_ANY_SOURCE);
		CHECK(!MPI_Wait(&requests[i + 1], MPI_STATUS_IGNORE));
		CHECK(!MPI_Request_free(&requests[i + 1]) &&
		      !MPI_Request_free(&requests[i + 2]));
		CHECK(requests[i + 1] == MPI_REQUEST_NULL);
	}
}

void case_mixed(void)
{
	check_sum(WORLD, "allreduce");
	for (enum way way = 0; way < NR_WAYS; way++)
		mix(way);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
	(void)type;
	for (int i = 0; i < *count; i++)
		((int *)inout)[i] += ((int *)in)[i];
}

/* Rank 0 is in the host's receive while the others need its part in long operations. */
void case_unattended(void)
{
	static int sums[2][LONG_COUNT];
	MPI_Request requests[3];
	MPI_Op op;

	check_sum(WORLD, "allreduce");
	MPI_Op_create(add, 1, &op);
	for (int i = 0; i < LONG_COUNT; i++)
		sums[0][i] = sums[1][i] = i;
	hold_others();
	MPI_Iallreduce(MPI_IN_PLACE, sums[0], LONG_COUNT, MPI_INT, op, WORLD,
		       &requests[0]);
	MPI_Iallreduce(MPI_IN_PLACE, sums[1], LONG_COUNT, MPI_INT, MPI_SUM,
		       WORLD, &requests[1]);
	MPI_Ibarrier(WORLD, &requests[2]);
	release_others();
	for (int other = 1; !rank && other < size; other++)
		MPI_Recv(NULL, 0, MPI_BYTE, other, 0, WORLD, MPI_STATUS_IGNORE);
	MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
	if (rank)
		MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
	for (int i = 0; i < LONG_COUNT; i++)
		CHECK(sums[0][i] == i * size && sums[1][i] == i * size);
	expect("iallreduce");
	expect("iallreduce");
	expect("ibarrier");
	MPI_Op_free(&op);
}

/* Operations of one communicator, of two, and persistent ones, in different orders. */
void case_orders(void)
{
	int values[5] = { 1, 2, 3, 4, 5 }, odd = rank % 2;
	MPI_Request requests[5];
	MPI_Comm comms[2];

	check_sum(WORLD, "allreduce");
	for (int i = 0; i < 2; i++) {
		MPI_Comm_dup(WORLD, &comms[i]);
		INIT(Allreduce)
		(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comms[0],
		 MPI_INFO_NULL, &requests[i]);
		check_sum(comms[i], "allreduce");
	}
	for (int i = 0; i < 2; i++) {
		MPI_Start(&requests[i ^ odd]);
		expect("allreduce_init");
		MPI_Iallreduce(MPI_IN_PLACE, &values[2 + (i ^ odd)], 1, MPI_INT,
			       MPI_SUM, comms[i ^ odd], &requests[2 + i]);
		expect("iallreduce");
	}
	check_sum(comms[1], "allreduce");
	hold_others();
	MPI_Iallreduce(MPI_IN_PLACE, &values[4], 1, MPI_INT, MPI_SUM, comms[0],
		       &requests[4]);
	expect("iallreduce");
	release_others();
	/* Requests outlive their communicators. */
	MPI_Comm_free(&comms[0]);
	MPI_Comm_free(&comms[1]);
	MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
	for (int i = 0; i < 5; i++)
		CHECK(values[i] == (i + 1) * size);
	complete(PERSISTENT, &requests[0], "allreduce", "");
	CHECK(values[0] == size * size);
	MPI_Request_free(&requests[0]);
	MPI_Request_free(&requests[1]);
}

/* First calls return though the others are late, and a sum has zcoll's bits. */
void case_first_request(void)
{
	static const float terms[MAX_RANKS] = { 1e8F, 1, -1e8F, 1 };
	MPI_Request requests[3];
	MPI_Comm comms[2];
	float sum;

	check_sum(WORLD, "allreduce");
	MPI_Comm_dup(WORLD, &comms[0]);
	MPI_Comm_dup(WORLD, &comms[1]);
	hold_others();
	MPI_Iallreduce(&terms[rank], &sum, 1, MPI_FLOAT, MPI_SUM, comms[0],
		       &requests[0]);
	MPI_Ibarrier(comms[1], &requests[1]);
	INIT(Barrier)(WORLD, MPI_INFO_NULL, &requests[2]);
	release_others();
	complete(PERSISTENT, &requests[2], "barrier", ".late");
	MPI_Request_free(&requests[2]);
	complete(NONBLOCKING, &requests[0], "allreduce", ".late");
	complete(NONBLOCKING, &requests[1], "barrier", ".late");
	CHECK(sum == (size == 2 ? 1e8F : 0));
	MPI_Comm_free(&comms[0]);
	MPI_Comm_free(&comms[1]);
}

static int class_of(int code)
{
	int class;

	MPI_Error_class(code, &class);
	return class;
}

void case_request_errors(void)
{
	const int places[MAX_RANKS] = { 0, 2, 4, 6 };
	int ones[MAX_RANKS], twos[MAX_RANKS], in[2 * MAX_RANKS],
		out[2 * MAX_RANKS];
	MPI_Request requests[2];
	MPI_Status statuses[2];
	MPI_Comm comm;
	int err;

	MPI_Comm_dup(WORLD, &comm);
	MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
	check_sum(comm, "allreduce");
	for (int i = 0; i < 2 * MAX_RANKS; i++) {
		ones[i / 2] = 1;
		twos[i / 2] = 2;
		in[i] = rank;
		out[i] = -1;
	}
	/* More room than data is no error. Less is one, and the communicator goes on. */
	MPI_Ialltoallv(in, ones, places, MPI_INT, out, twos, places, MPI_INT,
		       comm, requests);
	complete(NONBLOCKING, requests, "alltoallv", "");
	for (int i = 0; i < 2 * size; i++)
		CHECK(out[i] == (i % 2 ? -1 : i / 2));
	MPI_Ialltoallv(in, twos, places, MPI_INT, out, ones, places, MPI_INT,
		       comm, requests);
	CHECK(class_of(MPI_Wait(requests, MPI_STATUS_IGNORE)) ==
		      MPI_ERR_TRUNCATE &&
	      out[1] == -1);
	expect("ialltoallv");
	INIT(Barrier)(comm, MPI_INFO_NULL, &requests[0]);
	hold_others();
	MPI_Start(&requests[0]);
	expect("barrier_init");
	CHECK(rank ||
	      class_of(MPI_Request_free(&requests[0])) == MPI_ERR_REQUEST);
	CHECK(class_of(MPI_Start(&requests[0])) == MPI_ERR_REQUEST);
	err = MPI_Iallreduce(in, out, rank + 1, MPI_INT, MPI_SUM, comm,
			     &requests[1]);
	expect("iallreduce");
	release_others();
	/* Only a rank that comes after another can learn of the error at once. */
	CHECK(!err || (rank && class_of(err) == MPI_ERR_NOT_SAME &&
		       requests[1] == MPI_REQUEST_NULL));
	CHECK(class_of(MPI_Waitall(2, requests, statuses)) ==
	      (err ? MPI_SUCCESS : MPI_ERR_IN_STATUS));
	CHECK(err || (!statuses[0].MPI_ERROR &&
		      class_of(statuses[1].MPI_ERROR) == MPI_ERR_NOT_SAME));
	MPI_Request_free(&requests[0]);
	MPI_Comm_free(&comm);
}

/* These are the host's, but are counted. */
void case_neighbours(void)
{
	int got[2], one = 1;
	MPI_Request request;
	MPI_Comm ring;

	MPI_Cart_create(WORLD, 1, &size, &one, 0, &ring);
	for (enum mode mode = 0; mode < NR_MODES; mode++) {
		got[0] = -1;
		CHECK(!ISSUE(mode, &request, Neighbor_allgather,
			     neighbor_allgather, &rank, 1, MPI_INT, got, 1,
			     MPI_INT, ring));
		complete(mode, &request, "neighbor_allgather", ".topology");
		CHECK(got[0] == (rank + size - 1) % size);
	}
	MPI_Request_free(&request);
	MPI_Comm_free(&ring);
}

void case_each_form(void)
{
	MPI_Request request;

	for (enum mode mode = 0; mode < NR_MODES; mode++) {
		int one = 1;

		CHECK(!ISSUE(mode, &request, Allreduce, allreduce, MPI_IN_PLACE,
			     &one, 1, MPI_INT, MPI_SUM, WORLD));
		complete(mode, &request, "allreduce", "");
		CHECK(one == size);
	}
	MPI_Request_free(&request);
	MPI_Ibarrier(WORLD, &request);
	complete(NONBLOCKING, &request, "barrier", "");
}

/* The others come 0.3 s after rank 0 has let them go, to a blocking call and to a request. */
void case_slow_peer(void)
{
	MPI_Request request;
	int one = 1;

	for (enum mode mode = BLOCKING; mode <= NONBLOCKING; mode++) {
		hold_others();
		release_others();
		usleep(rank ? 300000 : 0);
		CHECK(!ISSUE(mode, &request, Allreduce, allreduce, MPI_IN_PLACE,
			     &one, 1, MPI_INT, MPI_SUM, WORLD));
		complete(mode, &request, "allreduce", "");
	}
}

static int sum_at_end;
static MPI_Request request_at_end;

static int on_finalize(MPI_Comm comm, int keyval, void *value, void *extra)
{
	(void)comm, (void)keyval, (void)value, (void)extra;
	CHECK(!MPI_Wait(&request_at_end, MPI_STATUS_IGNORE) &&
	      sum_at_end == size);
	release_others();
	return MPI_SUCCESS;
}

/* The others reach MPI_Finalize only when rank 0 is inside it. A barrier is never matched. */
void case_at_the_end(void)
{
	MPI_Request unmatched;
	MPI_Comm comm;
	int keyval;

	MPI_Comm_dup(WORLD, &comm);
	check_sum(comm, "allreduce");
	check_sum(WORLD, "allreduce");
	sum_at_end = 1;
	MPI_Iallreduce(MPI_IN_PLACE, &sum_at_end, 1, MPI_INT, MPI_SUM, WORLD,
		       &request_at_end);
	expect("iallreduce");
	MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &keyval,
			       NULL);
	MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
	if (!rank) {
		MPI_Ibarrier(comm, &unmatched);
		expect("ibarrier");
	}
	hold_others();
}

void case_many_requests(void)
{
	static MPI_Request requests[20000];
	static int sums[LENGTH(requests)];

	check_sum(WORLD, "allreduce");
	for (int i = 0; i < LENGTH(requests); i++) {
		sums[i] = i;
		MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM,
			       WORLD, &requests[i]);
		expect("iallreduce");
	}
	MPI_Waitall(LENGTH(requests), requests, MPI_STATUSES_IGNORE);
	for (int i = 0; i < LENGTH(requests); i++)
		CHECK(sums[i] == i * size);
}
