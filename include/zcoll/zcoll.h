/* SPDX-License-Identifier: MIT */
/*
 * zcoll: zero-copy collective communication.
 *
 * Every function that can fail returns 0 or a negative errno, and leaves a
 * message for zcoll_last_error():
 *
 *   -EINVAL      a bad argument; nothing was sent and the communicator is fine
 *   -EPROTO      the ranks disagree about the call
 *   -ECONNRESET  a rank died, or destroyed its communicator
 *   -ETIMEDOUT   a rank was late
 *   -ECANCELED   a rank called zcoll_abort()
 *
 * After any of the last four the communicator has failed on every rank: later
 * calls return the same error at once. When a call has returned, with success
 * or not, nothing writes to its buffers.
 *
 * Structures that start with @size grow at the end. Zero them, set @size to
 * their sizeof, and fill in what you need: ZCOLL_OPTS() does all three.
 */
#ifndef ZCOLL_ZCOLL_H
#define ZCOLL_ZCOLL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ZCOLL_API __attribute__((visibility("default")))

#define ZCOLL_VERSION_MAJOR 0
#define ZCOLL_VERSION_MINOR 1
#define ZCOLL_VERSION_PATCH 0

/* A timeout_ms that never expires. */
#define ZCOLL_FOREVER UINT64_MAX

struct zcoll_comm;

enum zcoll_type {
	ZCOLL_I8,
	ZCOLL_U8,
	ZCOLL_I16,
	ZCOLL_U16,
	ZCOLL_I32,
	ZCOLL_U32,
	ZCOLL_I64,
	ZCOLL_U64,
	ZCOLL_F64,
	ZCOLL_F32,
	ZCOLL_F16,
	ZCOLL_BF16,
	ZCOLL_F8_E4M3,
	ZCOLL_F8_E5M2,
};

enum zcoll_reduction {
	ZCOLL_SUM,
	ZCOLL_PROD,
	ZCOLL_MIN,
	ZCOLL_MAX,
	ZCOLL_AVG,
	ZCOLL_PREMUL_SUM, /* the sum of each rank's input times its own scale */
	ZCOLL_AND, /* AND, OR and XOR are bitwise, for integers only */
	ZCOLL_OR,
	ZCOLL_XOR,
};

enum zcoll_path {
	ZCOLL_PATH_SHM, /* staged through shared memory */
	ZCOLL_PATH_CMA, /* process_vm_readv() */
	ZCOLL_PATH_MAP, /* zcoll_alloc() memory, read in place */
	ZCOLL_PATH_PIN, /* any memory, read in place through the module */
	ZCOLL_PATH_DMA,
	ZCOLL_PATH_RDMA,
	ZCOLL_PATH_VERBS,
	ZCOLL_PATH_TCP,
};

/* Room for paths in arrays that enum zcoll_path indexes. */
#define ZCOLL_MAX_PATHS 16

/**
 * struct zcoll_init_opts - options for making a communicator
 * @size: sizeof(struct zcoll_init_opts)
 * @timeout_ms: deadline for init and default for each call; 0: ZCOLL_TIMEOUT
 * @paths: the data paths to use, spelt like ZCOLL_PATHS; NULL: that variable
 * @name: names the communicator in messages; copied, up to 63 bytes
 */
struct zcoll_init_opts {
	size_t size;
	uint64_t timeout_ms;
	const char *paths;
	const char *name;
};

/**
 * struct zcoll_opts - options for one operation; NULL means all defaults
 * @size: sizeof(struct zcoll_opts)
 * @timeout_ms: longest wait for another rank; 0: the communicator's
 * @label: names the call in messages
 * @scale: this rank's factor for ZCOLL_PREMUL_SUM: a float for the 8- and
 *         16-bit floating types, else one element of the call's type
 */
struct zcoll_opts {
	size_t size;
	uint64_t timeout_ms;
	const char *label;
	const void *scale;
};

/* For C callers: zcoll_barrier(comm, ZCOLL_OPTS(.timeout_ms = 500)). */
#define ZCOLL_OPTS(...) \
	(&(struct zcoll_opts){ .size = sizeof(struct zcoll_opts), __VA_ARGS__ })
#define ZCOLL_INIT_OPTS(...)                                                \
	(&(struct zcoll_init_opts){ .size = sizeof(struct zcoll_init_opts), \
				    __VA_ARGS__ })

/**
 * zcoll_init() - join the job that the launcher started
 * @comm: receives the communicator of all the job's ranks
 * @opts: options, or NULL
 *
 * Collective. Rank and size come from ZCOLL_RANK and ZCOLL_SIZE, or from
 * torchrun, Open MPI, Hydra or Slurm. With none of them the caller is rank 0
 * of 1. Calling it again, on all ranks, makes another communicator.
 */
ZCOLL_API int zcoll_init(struct zcoll_comm **comm,
			 const struct zcoll_init_opts *opts);

/**
 * zcoll_destroy() - free a communicator, without waiting for other ranks
 * @comm: a communicator, failed or not, that no thread is using; or NULL
 */
ZCOLL_API int zcoll_destroy(struct zcoll_comm *comm);

/**
 * zcoll_abort() - fail a communicator on every rank with -ECANCELED
 * @comm: the communicator; other threads may be inside calls on it
 */
ZCOLL_API int zcoll_abort(struct zcoll_comm *comm);

/** zcoll_rank() - the caller's rank in @comm, from 0 */
ZCOLL_API int zcoll_rank(const struct zcoll_comm *comm);

/** zcoll_size() - the number of ranks in @comm */
ZCOLL_API int zcoll_size(const struct zcoll_comm *comm);

/** zcoll_last_error() - why this thread's last failed call failed; never NULL */
ZCOLL_API const char *zcoll_last_error(void);

/*
 * Collectives. Every rank calls the same ones in the same order. Counts are in
 * elements, and buffers are aligned to an element. A buffer that is empty, or
 * that only the root uses, may be NULL elsewhere.
 *
 * in == out means in place. Where one buffer is a block and the other holds a
 * block for each rank, the smaller may also be the caller's own block of the
 * larger. Any other overlap is -EINVAL.
 */

/** zcoll_barrier() - return once every rank has called it */
ZCOLL_API int zcoll_barrier(struct zcoll_comm *comm,
			    const struct zcoll_opts *opts);

/** zcoll_allreduce() - combine all ranks' @in, element-wise, into every @out */
ZCOLL_API int zcoll_allreduce(struct zcoll_comm *comm, const void *in,
			      void *out, size_t count, enum zcoll_type type,
			      enum zcoll_reduction reduction,
			      const struct zcoll_opts *opts);

/** zcoll_reduce() - as zcoll_allreduce(), but only @root has an @out */
ZCOLL_API int zcoll_reduce(struct zcoll_comm *comm, const void *in, void *out,
			   size_t count, enum zcoll_type type,
			   enum zcoll_reduction reduction, int root,
			   const struct zcoll_opts *opts);

/**
 * zcoll_reduce_scatter() - combine block r of every @in into rank r's @out
 *
 * @in holds a block of @count elements for each rank. With in == out the result
 * is left in the first block, and the other blocks are unspecified.
 */
ZCOLL_API int zcoll_reduce_scatter(struct zcoll_comm *comm, const void *in,
				   void *out, size_t count,
				   enum zcoll_type type,
				   enum zcoll_reduction reduction,
				   const struct zcoll_opts *opts);

/** zcoll_broadcast() - copy @root's @in to every @out, the root's included */
ZCOLL_API int zcoll_broadcast(struct zcoll_comm *comm, const void *in,
			      void *out, size_t count, enum zcoll_type type,
			      int root, const struct zcoll_opts *opts);

/**
 * zcoll_allgather() - copy rank r's @in to block r of every @out
 *
 * A block is @count elements. With in == out the caller's input is its own
 * block of @out.
 */
ZCOLL_API int zcoll_allgather(struct zcoll_comm *comm, const void *in,
			      void *out, size_t count, enum zcoll_type type,
			      const struct zcoll_opts *opts);

/** zcoll_gather() - as zcoll_allgather(), but only @root has an @out */
ZCOLL_API int zcoll_gather(struct zcoll_comm *comm, const void *in, void *out,
			   size_t count, enum zcoll_type type, int root,
			   const struct zcoll_opts *opts);

/**
 * zcoll_scatter() - copy block r of @root's @in to rank r's @out
 *
 * A block is @count elements. With in == out the root's block stays where it is.
 */
ZCOLL_API int zcoll_scatter(struct zcoll_comm *comm, const void *in, void *out,
			    size_t count, enum zcoll_type type, int root,
			    const struct zcoll_opts *opts);

/**
 * zcoll_alltoall() - copy block d of rank s's @in to block s of rank d's @out
 *
 * A block is @count elements.
 */
ZCOLL_API int zcoll_alltoall(struct zcoll_comm *comm, const void *in, void *out,
			     size_t count, enum zcoll_type type,
			     const struct zcoll_opts *opts);

/**
 * zcoll_alloc() - allocate memory that peers read in place, with no module
 * @ptr: receives the memory, aligned to 64 bytes and not cleared
 * @bytes: its size; 0 gives NULL
 *
 * It serves every communicator and needs none. A forked child shares it with
 * its parent instead of getting a copy.
 */
ZCOLL_API int zcoll_alloc(void **ptr, size_t bytes);

/**
 * zcoll_free() - free memory from zcoll_alloc()
 * @ptr: what zcoll_alloc() gave, or NULL; anything else is -EINVAL
 */
ZCOLL_API int zcoll_free(void *ptr);

/**
 * zcoll_register() - pin a buffer now, and keep it out of cache eviction
 * @comm: the communicator that will use it
 * @ptr: start of the buffer
 * @bytes: its size
 *
 * Local, and only ever a hint: it also succeeds where the buffer cannot be
 * pinned, and calls then move it another way.
 */
ZCOLL_API int zcoll_register(struct zcoll_comm *comm, const void *ptr,
			     size_t bytes);

/**
 * zcoll_deregister() - undo one zcoll_register() and unpin the buffer
 * @comm: the communicator that it was registered with
 * @ptr: the pointer that was registered; anything else is -EINVAL
 */
ZCOLL_API int zcoll_deregister(struct zcoll_comm *comm, const void *ptr);

/**
 * struct zcoll_stats - what one rank of a communicator has done
 * @size: sizeof(struct zcoll_stats), set by the caller
 * @calls: operations run
 * @bytes: payload bytes that this rank took from other ranks, by path
 */
struct zcoll_stats {
	size_t size;
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
};

/** zcoll_get_stats() - fill @stats for the caller's rank of @comm */
ZCOLL_API int zcoll_get_stats(const struct zcoll_comm *comm,
			      struct zcoll_stats *stats);

/**
 * struct zcoll_path_info - whether this process could use a data path
 * @size: sizeof(struct zcoll_path_info), set by the caller
 * @usable: non-zero if it could
 * @detail: what the path does here, or why it is not usable
 * @remedy: how to make it usable; empty if it is
 */
struct zcoll_path_info {
	size_t size;
	uint64_t usable;
	char detail[256];
	char remedy[256];
};

/** zcoll_probe_path() - fill @info for @path; needs no communicator */
ZCOLL_API int zcoll_probe_path(enum zcoll_path path,
			       struct zcoll_path_info *info);

/** zcoll_path_name() - "shm", "cma" and so on; NULL past the last path */
ZCOLL_API const char *zcoll_path_name(enum zcoll_path path);

/** zcoll_type_name() - "i8", "bf16", "f8e4m3" and so on; NULL past the last */
ZCOLL_API const char *zcoll_type_name(enum zcoll_type type);

/** zcoll_type_size() - bytes in one element; 0 if @type is not a type */
ZCOLL_API size_t zcoll_type_size(enum zcoll_type type);

/** zcoll_reduction_name() - "sum", "premul_sum" and so on; NULL past the last */
ZCOLL_API const char *zcoll_reduction_name(enum zcoll_reduction reduction);

/** zcoll_simd_name() - the arithmetic in use: scalar, avx2, avx512 or neon */
ZCOLL_API const char *zcoll_simd_name(void);

/** zcoll_version() - the library's version, as "major.minor.patch" */
ZCOLL_API const char *zcoll_version(void);

#ifdef __cplusplus
}
#endif

#endif /* ZCOLL_ZCOLL_H */
