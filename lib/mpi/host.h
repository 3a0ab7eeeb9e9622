/* SPDX-License-Identifier: MIT */
/*
 * The host: the MPI library that the program uses, and that the adapter is
 * loaded in front of. It is looked up at the first call.
 */
#ifndef ZCOLL_MPI_HOST_H
#define ZCOLL_MPI_HOST_H

#include "mpi/abi.h"
#include "base/util.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))

typedef int (*attr_copy_fn)(handle, int, void *, void *, void *, int *);
typedef int (*attr_delete_fn)(handle, int, void *, void *);

/* clang-format off */
#define HOST_FUNCTIONS(X) \
	X(Abort, handle, int) \
	X(Add_error_code, int, int *) \
	X(Add_error_string, int, const char *) \
	X(Allgather, const void *, int, handle, void *, int, handle, handle) \
	X(Allreduce, const void *, void *, int, handle, handle, handle) \
	X(Alltoallv, const void *, const int *, const int *, handle, void *, \
	  const int *, const int *, handle, handle) \
	X(Bcast, void *, int, handle, int, handle) \
	X(Cancel, handle *) \
	X(Comm_call_errhandler, handle, int) \
	X(Comm_create_keyval, attr_copy_fn, attr_delete_fn, int *, void *) \
	X(Comm_free, handle *) \
	X(Comm_free_keyval, int *) \
	X(Comm_get_errhandler, handle, handle *) \
	X(Comm_get_name, handle, char *, int *) \
	X(Comm_group, handle, handle *) \
	X(Comm_rank, handle, int *) \
	X(Comm_set_attr, handle, int, void *) \
	X(Comm_set_errhandler, handle, handle) \
	X(Comm_size, handle, int *) \
	X(Comm_split, handle, int, int, handle *) \
	X(Comm_test_inter, handle, int *) \
	X(Errhandler_free, handle *) \
	X(Error_class, int, int *) \
	X(Finalized, int *) \
	X(Gatherv, const void *, int, handle, void *, const int *, const int *, \
	  handle, int, handle) \
	X(Get_elements_x, const void *, handle, int64_t *) \
	X(Grequest_complete, handle) \
	X(Grequest_start, int (*)(void *, void *), int (*)(void *), \
	  int (*)(void *, int), void *, handle *) \
	X(Group_free, handle *) \
	X(Group_rank, handle, int *) \
	X(Group_size, handle, int *) \
	X(Group_translate_ranks, handle, int, const int *, handle, int *) \
	X(Iallgather, const void *, int, handle, void *, int, handle, handle, \
	  handle *) \
	X(Ibarrier, handle, handle *) \
	X(Initialized, int *) \
	X(Iprobe, int, int, handle, int *, void *) \
	X(Irecv, void *, int, handle, int, int, handle, handle *) \
	X(Isend, const void *, int, handle, int, int, handle, handle *) \
	X(Op_commutative, handle, int *) \
	X(Op_free, handle *) \
	X(Pack, const void *, int, handle, void *, int, int *, handle) \
	X(Query_thread, int *) \
	X(Recv, void *, int, handle, int, int, handle, void *) \
	X(Reduce, const void *, void *, int, handle, handle, int, handle) \
	X(Reduce_local, const void *, void *, int, handle, handle) \
	X(Request_free, handle *) \
	X(Send, const void *, int, handle, int, int, handle) \
	X(Start, handle *) \
	X(Test, handle *, int *, void *) \
	X(Testall, int, handle *, int *, void *) \
	X(Testany, int, handle *, int *, int *, void *) \
	X(Testsome, int, handle *, int *, int *, void *) \
	X(Type_commit, handle *) \
	X(Type_contiguous, int, handle, handle *) \
	X(Type_create_struct, int, const int *, const intptr_t *, \
	  const handle *, handle *) \
	X(Type_free, handle *) \
	X(Type_get_extent_x, handle, int64_t *, int64_t *) \
	X(Type_get_name, handle, char *, int *) \
	X(Type_get_true_extent_x, handle, int64_t *, int64_t *) \
	X(Type_size_x, handle, int64_t *) \
	X(Unpack, const void *, int, int *, void *, int, handle, handle) \
	X(Wait, handle *, void *) \
	X(Waitall, int, handle *, void *) \
	FAMILY_FUNCTIONS(X)

/* NULL in a host that is older than MPI 4.0, or than 4.1. */
#define NEWER_FUNCTIONS(X) \
	X(Group_from_session_pset, handle, const char *, handle *) \
	X(Request_get_status_all, int, handle *, int *, void *) \
	X(Request_get_status_any, int, handle *, int *, int *, void *) \
	X(Request_get_status_some, int, handle *, int *, int *, void *) \
	X(Session_finalize, handle *) \
	X(Session_init, handle, handle, handle *)

#ifdef FAMILY_OPENMPI
#define FAMILY_FUNCTIONS(X) \
	X(Type_get_contents, handle, int, int, int, int *, intptr_t *, \
	  handle *) \
	X(Type_get_envelope, handle, int *, int *, int *, int *)
#else
#define FAMILY_FUNCTIONS(X) \
	X(Type_get_contents_c, handle, int64_t, int64_t, int64_t, int64_t, \
	  int *, intptr_t *, int64_t *, handle *) \
	X(Type_get_envelope_c, handle, int64_t *, int64_t *, int64_t *, \
	  int64_t *, int *)
#endif
/* clang-format on */

#define DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__);
#define DECLARE_OBJECT(name, word, mpich, standard, field) handle field;

/*
 * The host's PMPI_ functions and handles, valid once host_usable() is true.
 * @tolerates_faults is the switch of an Open MPI that has ULFM, or else NULL.
 */
extern HIDDEN struct host {
	HOST_FUNCTIONS(DECLARE_FUNCTION)
	NEWER_FUNCTIONS(DECLARE_FUNCTION)
	ABI_OBJECTS(DECLARE_OBJECT)
	const bool *tolerates_faults;
} host;

/* Whether this build supports the host. Needs no MPI_Init. */
bool host_usable(void);

/* @name as the library that defines @neighbour sees it, or NULL. */
void *host_symbol(const char *neighbour, const char *name);

/* The host's function @name, even if we define it too; or NULL. */
void *host_function(const char *name);

#define HOST_HANDLE(word, mpich, standard)                              \
	PICK((handle)host_symbol("PMPI_Barrier", "ompi_" #word), mpich, \
	     standard)

void *host_find_next(const char *name, void **cache);

/* The definition that ours of @name hides: the host's, or another tool's. */
#define NEXT(name)                                                          \
	({                                                                  \
		static void *next_;                                         \
		(__typeof__(&name))(load_acquire(&next_) ?:                 \
					    host_find_next(#name, &next_)); \
	})

/* MPI_Init has been called, and MPI_Finalize has not finished. */
bool host_has_world(void);

/* Whether a thread of ours may call the host while the program's do. */
bool host_is_threaded(void);

/* An error code of @class for @comm's handler. Its text, or a notice, is @message. */
int host_error_code(handle comm, int class, const char *message);

/* The copy callback of an attribute that duplicates do not get. */
int host_copy_nothing(handle key, int keyval, void *extra, void *value,
		      void *copy, int *copied);

/* Allocates zeroed memory, or aborts the job: other ranks cannot be told. */
void *host_must_alloc(handle comm, size_t bytes);

#endif /* ZCOLL_MPI_HOST_H */
