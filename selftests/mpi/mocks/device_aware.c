// SPDX-License-Identifier: MIT
/* Preloaded after the adapter, this makes a few calls of the host take a device's memory. */
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>

#include <mpi.h>

#include "device.h"

#define HOST(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

char *device_memory(void)
{
	static char *memory;

	if (!memory)
		memory = mmap(NULL, DEVICE_BYTES, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return memory;
}

void *device_view(const void *ptr)
{
	static _Alignas(64) char view[DEVICE_BYTES];
	uintptr_t offset = (uintptr_t)ptr - (uintptr_t)device_memory();

	return offset < DEVICE_BYTES ? view + offset : (void *)ptr;
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type,
		  MPI_Op op, MPI_Comm comm)
{
	return PMPI_Allreduce(device_view(in), device_view(out), count, type,
			      op, comm);
}

int MPI_Iallreduce(const void *in, void *out, int count, MPI_Datatype type,
		   MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
	return PMPI_Iallreduce(device_view(in), device_view(out), count, type,
			       op, comm, request);
}

int MPI_Reduce(const void *in, void *out, int count, MPI_Datatype type,
	       MPI_Op op, int root, MPI_Comm comm)
{
	return PMPI_Reduce(device_view(in), device_view(out), count, type, op,
			   root, comm);
}

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root,
	      MPI_Comm comm)
{
	return PMPI_Bcast(device_view(buffer), count, type, root, comm);
}

int PMPI_Pack(const void *in, int count, MPI_Datatype type, void *out, int room,
	      int *position, MPI_Comm comm)
{
	return HOST(PMPI_Pack)(device_view(in), count, type, out, room,
			       position, comm);
}

int PMPI_Unpack(const void *in, int bytes, int *position, void *out, int count,
		MPI_Datatype type, MPI_Comm comm)
{
	return HOST(PMPI_Unpack)(in, bytes, position, device_view(out), count,
				 type, comm);
}
