// SPDX-License-Identifier: MIT
/* The adapter's description of this family, against the real header. */
#include <dlfcn.h>
#include <stddef.h>

#include "cases.h"

#if defined(MPI_ABI_VERSION)
#define FAMILY_STANDARD
#elif defined(MPICH)
#define FAMILY_MPICH
#else
#include <mpi-ext.h>
#endif
#include "mpi/abi.h"

#define CHECK_CONSTANT(name) \
	CHECK(same((intptr_t)ABI_##name, (intptr_t)MPI_##name))
#define CHECK_HANDLE(name, word, mpich, standard, use)                \
	CHECK((handle)MPI_##name ==                                   \
	      PICK((handle)dlsym(RTLD_DEFAULT, "ompi_" #word), mpich, \
		   standard));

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
	CHECK(sizeof(MPI_Status) == ABI_STATUS_BYTES);
	CHECK(offsetof(MPI_Status, MPI_ERROR) == ABI_STATUS_ERROR_OFFSET);
	CHECK(dlsym(RTLD_DEFAULT, ABI_SYMBOL));
	CHECK(!MPI_BOTTOM && !MPI_SUCCESS);
	CHECK(ABI_MAX_ERROR_STRING <= MPI_MAX_ERROR_STRING);
	CHECK_CONSTANT(IN_PLACE);
	CHECK_CONSTANT(STATUS_IGNORE);
	CHECK_CONSTANT(UNDEFINED);
	CHECK_CONSTANT(COMBINER_NAMED);
	CHECK_CONSTANT(COMBINER_DUP);
	CHECK_CONSTANT(COMBINER_CONTIGUOUS);
	CHECK_CONSTANT(COMBINER_F90_REAL);
	CHECK_CONSTANT(COMBINER_F90_INTEGER);
	CHECK(MPI_COMBINER_F90_COMPLEX == MPI_COMBINER_F90_REAL + 1);
	CHECK_CONSTANT(ERR_TRUNCATE);
	CHECK_CONSTANT(ERR_OTHER);
	CHECK_CONSTANT(ERR_REQUEST);
	CHECK_CONSTANT(ERR_IN_STATUS);
	CHECK_CONSTANT(THREAD_MULTIPLE);
	CHECK_CONSTANT(ERR_NO_MEM);
	CHECK_CONSTANT(ERR_NOT_SAME);
#ifdef MPIX_ERR_PROC_FAILED
	CHECK(ABI_ERR_PROC_FAILED == MPIX_ERR_PROC_FAILED);
#endif
	CHECK(ABI_MAX_OBJECT_NAME >= MPI_MAX_OBJECT_NAME);
	CHECK(same((intptr_t)ABI_STATUS_IGNORE, (intptr_t)MPI_STATUSES_IGNORE));
	CHECK(sizeof(handle) == sizeof(MPI_Request));
	CHECK(sizeof(handle) == sizeof(MPI_Group));
	ABI_OBJECTS(CHECK_HANDLE)
	ABI_OPS(CHECK_HANDLE)
	ABI_TYPES(CHECK_HANDLE)
}
