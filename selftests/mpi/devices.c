// SPDX-License-Identifier: MIT
/* Buffers on a GPU, on no rank, on one and on all. TEST_DRIVER is loaded by rank 1 alone. */
#include <dlfcn.h>

#include "forms.h"
#include "mocks/device.h"

#define LONG_COUNT 100000

static int ordinary[LONG_COUNT];
static int *view;

static void load_driver(bool here)
{
	CHECK(!here || dlopen(getenv("TEST_DRIVER"), RTLD_NOW));
}

/* Returns the buffer, which @view shows, filled with our rank plus one. */
static int *fill(bool on_device)
{
	__typeof__(&device_memory) memory =
		dlsym(RTLD_DEFAULT, "device_memory");
	__typeof__(&device_view) view_of = dlsym(RTLD_DEFAULT, "device_view");
	int *buffer = on_device ? (int *)memory() : ordinary;

	view = view_of(buffer);
	for (int i = 0; i < LONG_COUNT; i++)
		view[i] = rank + 1;
	return buffer;
}

static void sum(MPI_Comm comm, enum mode mode, int count, bool on_device,
		const char *reason)
{
	int *buffer = fill(on_device);
	MPI_Request request;

	CHECK(!ISSUE(mode, &request, Allreduce, allreduce, MPI_IN_PLACE, buffer,
		     count, MPI_INT, MPI_SUM, comm));
	complete(mode, &request, "allreduce", reason);
	CHECK(view[count - 1] == size * (size + 1) / 2);
	if (mode == PERSISTENT)
		MPI_Request_free(&request);
}

static void bcast(int count, int root, bool on_device, const char *key)
{
	MPI_Bcast(fill(on_device), count, MPI_INT, root, WORLD);
	CHECK(view[count - 1] == root + 1);
	expect(key);
}

static void reduce(int count, bool on_device, const char *key)
{
	int *buffer = fill(on_device);

	MPI_Reduce(rank ? buffer : MPI_IN_PLACE, rank ? NULL : buffer, count,
		   MPI_INT, MPI_MAX, 0, WORLD);
	CHECK(rank || view[count - 1] == size);
	expect(key);
}

/* The pair has a gap inside, which packing would close. */
static void locate(bool on_device)
{
	struct {
		short value;
		int index;
	} * pairs;
	int *buffer = fill(on_device);
	MPI_Request request;

	pairs = (void *)view;
	for (int i = 0; i < 4; i++) {
		pairs[i].value = (short)(rank != i % 2);
		pairs[i].index = rank;
	}
	MPI_Iallreduce(MPI_IN_PLACE, buffer, 4, MPI_SHORT_INT, MPI_MINLOC,
		       WORLD, &request);
	complete(NONBLOCKING, &request, "allreduce", "");
	for (int i = 0; i < 4; i++)
		CHECK(!pairs[i].value && pairs[i].index == i % 2);
}

void case_devices(void)
{
	bool one = rank == 1;

	load_driver(one);
	for (enum mode mode = 0; mode < NR_MODES; mode++)
		sum(WORLD, mode, 1, false, "");
	sum(WORLD, BLOCKING, LONG_COUNT, false, "");
	sum(WORLD, PERSISTENT, LONG_COUNT, false, "");
	sum(WORLD, BLOCKING, 1, one, ".gpu");
	sum(WORLD, NONBLOCKING, LONG_COUNT, one, ".gpu");
	bcast(LONG_COUNT, 1, false, "bcast");
	bcast(1, 1, one, "bcast.gpu");
	bcast(LONG_COUNT, 0, one, "bcast.gpu");
	reduce(LONG_COUNT, one, "reduce.gpu");
	/* In these no rank may wait for another's answer, so the host copies the buffer. */
	sum(WORLD, NONBLOCKING, 1, one, "");
	bcast(1, 0, one, "bcast");
	reduce(1, one, "reduce");
	locate(one);
}

/* The driver comes after the communicators' first calls. */
void case_late_driver(void)
{
	MPI_Comm comm;

	MPI_Comm_dup(WORLD, &comm);
	sum(WORLD, BLOCKING, 1, false, "");
	sum(comm, BLOCKING, 1, false, "");
	load_driver(true);
	bcast(1, 0, true, "bcast");
	for (int i = 0; i < 2; i++) {
		sum(WORLD, BLOCKING, 1, true, ".gpu");
		sum(comm, BLOCKING, 1, rank == 1, ".gpu");
		sum(WORLD, BLOCKING, 1, false, "");
		sum(comm, BLOCKING, 1, false, "");
	}
	MPI_Comm_free(&comm);
}
