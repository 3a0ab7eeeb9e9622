// SPDX-License-Identifier: MIT
/*
 * Every collective in every form, against values that each rank works out for itself.
 * TEST_NODES has a digit for each rank, and makes the adapter see those nodes.
 * TEST_COUNTS lists the lengths of blocks.
 */
#include <dlfcn.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "forms.h"

MPI_Comm sweep_comm;
int sweep_rank, sweep_nodes[MAX_RANKS];

static long sent_bytes, sent_messages;

static int node_of(int world_rank)
{
	const char *nodes = getenv("TEST_NODES");

	return nodes ? nodes[world_rank] - '0' : 0;
}

/* The host has learnt the true name by the time that @size is set. */
int gethostname(char *name, size_t len)
{
	struct utsname system;

	uname(&system);
	if (size && getenv("TEST_NODES"))
		snprintf(name, len, "node%d", node_of(rank));
	else
		snprintf(name, len, "%s", system.nodename);
	return 0;
}

/* The adapter's messages between nodes. */
int PMPI_Isend(const void *buffer, int count, MPI_Datatype type, int peer,
	       int tag, MPI_Comm comm, MPI_Request *request)
{
	static __typeof__(&PMPI_Isend) next;

	if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
		__atomic_store_n(&next, dlsym(RTLD_NEXT, "PMPI_Isend"),
				 __ATOMIC_RELAXED);
	if (node_of(peer) != node_of(rank)) {
		__atomic_fetch_add(&sent_bytes, count, __ATOMIC_RELAXED);
		__atomic_fetch_add(&sent_messages, 1, __ATOMIC_RELAXED);
	}
	return __atomic_load_n(&next, __ATOMIC_RELAXED)(
		buffer, count, type, peer, tag, comm, request);
}

void complete(enum mode mode, MPI_Request *request, const char *name,
	      const char *reason)
{
	char key[64];

	if (mode == PERSISTENT)
		CHECK(!MPI_Start(request));
	if (mode != BLOCKING)
		CHECK(!MPI_Wait(request, MPI_STATUS_IGNORE));
	snprintf(key, sizeof(key), "%s%s%s%s", mode == NONBLOCKING ? "i" : "",
		 name, mode == PERSISTENT ? "_init" : "", reason);
	expect(key);
}

const char *sweep_reason(enum mode mode)
{
#ifndef OPEN_MPI
	int level;

	MPI_Query_thread(&level);
	if (mode != BLOCKING && getenv("TEST_NODES") &&
	    level < MPI_THREAD_MULTIPLE)
		return ".network";
#endif
	(void)mode;
	return "";
}

static void sweep(int key)
{
	const char *at = getenv("TEST_COUNTS") ?: "3";
	int node = node_of(rank);
	char *end;

	MPI_Comm_split(WORLD, 0, key, &sweep_comm);
	MPI_Comm_rank(sweep_comm, &sweep_rank);
	MPI_Allgather(&node, 1, MPI_INT, sweep_nodes, 1, MPI_INT, sweep_comm);
	expect("allgather");
	for (int count; count = (int)strtol(at, &end, 10), end != at;
	     at = end) {
		for (enum mode mode = 0; mode < NR_MODES; mode++) {
			if (*sweep_reason(mode))
				continue;
			sweep_copies(mode, count);
			sweep_reductions(mode, count);
		}
	}
	MPI_Comm_free(&sweep_comm);
}

void case_sweep(void)
{
	MPI_Request request;

	sweep(rank);
	check_sum(WORLD, "allreduce");
	MPI_Ibarrier(WORLD, &request);
	complete(NONBLOCKING, &request, "barrier", sweep_reason(NONBLOCKING));
	INIT(Barrier)(WORLD, MPI_INFO_NULL, &request);
	complete(PERSISTENT, &request, "barrier", sweep_reason(PERSISTENT));
	MPI_Request_free(&request);
}

/* The ranks of the nodes interleave. */
void case_shuffled(void)
{
	sweep(rank % 2 * size + size - rank);
}

static void check_sent(long messages, long least_bytes, long most_bytes)
{
	snprintf(context, sizeof(context), "%ld messages, %ld bytes",
		 sent_messages, sent_bytes);
	CHECK(sent_messages <= messages && sent_bytes >= least_bytes &&
	      sent_bytes <= most_bytes);
	sent_messages = sent_bytes = 0;
}

/* On consecutive nodes of two ranks: who sends how much to other nodes. */
void case_traffic(void)
{
	static char data[MAX_RANKS << 17], out[MAX_RANKS << 17];
	long nodes = size / 2, bytes = size << 17, leads = rank % 2 == 0;
	long levels = 0, slices = 2 * bytes * nodes / size;

	while (1 << levels < nodes)
		levels++;
	check_sum(WORLD, "allreduce");
	check_sent(2 * leads * levels, leads * 4, leads * levels * 8);
	MPI_Allreduce(data, out, (int)bytes / 4, MPI_FLOAT, MPI_SUM, WORLD);
	expect("allreduce");
	check_sent(2 * nodes, bytes / 2, slices);
	MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, WORLD);
	expect("bcast");
	check_sent(8, rank < 2 ? bytes / 2 : 0, bytes + 16);
	MPI_Allgather(data, 1 << 17, MPI_BYTE, out, 1 << 17, MPI_BYTE, WORLD);
	expect("allgather");
	check_sent(nodes - 1, (nodes - 1) << 17, (nodes - 1) << 17);
	MPI_Alltoall(data, 8, MPI_BYTE, out, 8, MPI_BYTE, WORLD);
	expect("alltoall");
	check_sent(nodes, 0, 16 * nodes);
	MPI_Gather(data, 8, MPI_BYTE, out, 8, MPI_BYTE, 0, WORLD);
	expect("gather");
	check_sent(leads, 0, 32);
}
