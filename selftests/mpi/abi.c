// SPDX-License-Identifier: MIT
/* The adapter's description of this family, against the real header. */
#include <dlfcn.h>

#include "cases.h"

#ifdef MPICH
#define FAMILY_MPICH
#endif
#include "mpi/abi.h"

#define CHECK_CONSTANT(name) \
	CHECK(same((intptr_t)ABI_##name, (intptr_t)MPI_##name))
#define CHECK_HANDLE(name, word, constant, use) \
	CHECK((handle)MPI_##name ==             \
	      PICK((handle)dlsym(RTLD_DEFAULT, "ompi_mpi_" #word), constant));

static bool same(intptr_t ours, intptr_t theirs)
{
	return ours == theirs;
}

void case_abi(void)
{
	CHECK(sizeof(handle) == sizeof(MPI_Comm));
	CHECK(sizeof(handle) == sizeof(MPI_Datatype));
	CHECK(sizeof(MPI_Count) == sizeof(int64_t));
	CHECK(sizeof(MPI_Aint) == sizeof(int64_t));
	CHECK(sizeof(MPI_Fint) == sizeof(int));
	CHECK(dlsym(RTLD_DEFAULT, ABI_LANDMARK));
	CHECK(!MPI_BOTTOM && !MPI_SUCCESS);
	CHECK(ABI_MAX_ERROR_STRING <= MPI_MAX_ERROR_STRING);
	CHECK_CONSTANT(IN_PLACE);
	CHECK_CONSTANT(STATUS_IGNORE);
	CHECK_CONSTANT(UNDEFINED);
	CHECK_CONSTANT(THREAD_MULTIPLE);
	CHECK_CONSTANT(COMBINER_NAMED);
	CHECK_CONSTANT(COMBINER_DUP);
	CHECK_CONSTANT(COMBINER_CONTIGUOUS);
	CHECK_CONSTANT(COMBINER_F90_REAL);
	CHECK_CONSTANT(COMBINER_F90_INTEGER);
	CHECK(MPI_COMBINER_F90_COMPLEX == MPI_COMBINER_F90_REAL + 1);
	CHECK_CONSTANT(ERR_OTHER);
	ABI_OBJECTS(CHECK_HANDLE)
	ABI_OPS(CHECK_HANDLE)
	ABI_TYPES(CHECK_HANDLE)
}
