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
 *   -EMSGSIZE    a message was longer than its receive buffer
 *   -EBADMSG     the ranks disagree about a call under ZCOLL_RETURN_EARLY
 *
 * After any but the first the communicator has failed on every rank, but see
 * zcoll_grow(): later calls return the same error at once. When an operation has
 * finished, with success or not, nothing writes to its buffers.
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

#define ZCOLL_ANY_SOURCE (-1)
#define ZCOLL_ANY_TAG (-1)
/* The color of a rank that joins no communicator in zcoll_split(). */
#define ZCOLL_NO_COLOR (-1)

struct zcoll_comm;
struct zcoll_event;
struct zcoll_request;
struct zcoll_stream;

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
	ZCOLL_USER, /* the function in &zcoll_opts.combine */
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
	ZCOLL_PATH_OFI, /* libfabric */
};

/* Room for paths in arrays that enum zcoll_path indexes. */
#define ZCOLL_MAX_PATHS 16

/* Names a communicator that is yet to be made. It holds a short string. */
struct zcoll_id {
	char text[256];
};

/* @count elements at @ptr. Only read if it is an input. */
struct zcoll_span {
	void *ptr;
	size_t count;
};

/* Text that an operation, or a step of a plan, carries to observers. */
struct zcoll_meta {
	const char *key;
	const char *value;
};

/* Copies each rank's @bytes at @mine to its block of @all. Returns 0 if so. */
typedef int (*zcoll_allgather_fn)(const void *mine, void *all, size_t bytes,
				  void *arg);

/*
 * A user's reduction: out[i] = left[i] op right[i], where @left stands for the
 * earlier ranks. @out may be either input. It must be associative, and must not
 * call zcoll. Elements keep the call's type throughout.
 */
typedef void (*zcoll_combine_fn)(void *out, const void *left, const void *right,
				 size_t count, enum zcoll_type type, void *arg);

/*
 * Told that an operation has finished, and how; zcoll_last_error() has the
 * message. It may start non-blocking operations, but must not wait.
 */
typedef void (*zcoll_done_fn)(int err, void *arg);

typedef void (*zcoll_task_fn)(size_t index, void *data);

/*
 * Calls @task once for each index below @nr, on any threads and in any order, and
 * returns when all have returned. A task never waits for another.
 */
typedef void (*zcoll_parallel_for_fn)(size_t nr, zcoll_task_fn task, void *data,
				      void *arg);

/* See zcoll_set_idle(). */
typedef int (*zcoll_idle_fn)(void *arg);

/*
 * Within a node, a rank that gives a block of up to 16 KiB to a rooted call or a
 * scan does not wait for its takers, nor does any rank wait in a call of no elements
 * but a barrier. Takers still check the call, so none gets wrong data. A giver that
 * was wrong gets -EBADMSG from a later call.
 */
#define ZCOLL_RETURN_EARLY (UINT64_C(1) << 0)
/*
 * With ZCOLL_RETURN_EARLY, the count of a taker in a broadcast, scatter or
 * gather within a node is its capacity. A shorter block leaves the rest as it
 * was. A longer one is cut, and that taker alone gets -EMSGSIZE, which does not
 * fail the communicator.
 */
#define ZCOLL_ANY_LENGTH (UINT64_C(1) << 1)
/* A blocking call keeps polling, and so keeps running its idle callback. */
#define ZCOLL_NEVER_SLEEP (UINT64_C(1) << 2)
/*
 * No thread starts a collective on the communicator, or destroys it, while another is
 * in such a call on it. That saves two atomic instructions a call.
 */
#define ZCOLL_SERIALIZED (UINT64_C(1) << 3)

/**
 * struct zcoll_init_opts - options for making a communicator
 * @size: sizeof(struct zcoll_init_opts)
 * @timeout_ms: deadline for init and default for each call; 0: ZCOLL_TIMEOUT
 * @paths: the data paths to use, spelt like ZCOLL_PATHS; NULL: that variable
 * @name: names the communicator in messages; copied, up to 63 bytes
 * @id: join the other holders of this id, and ask no launcher
 * @allgather: or find the other ranks through this, called once
 * @allgather_arg: passed to @allgather
 * @rank: the caller's, with @id or @allgather
 * @nr_ranks: the communicator's size, with @id or @allgather
 * @flags: any of ZCOLL_RETURN_EARLY, ZCOLL_ANY_LENGTH, ZCOLL_NEVER_SLEEP and
 *         ZCOLL_SERIALIZED; the same on all ranks
 * @parallel_for: blocking collectives, and those with ZCOLL_START_HERE, split
 *                large copies and sums over this. It is called by the thread
 *                that makes such a call, or init.
 * @parallel_arg: passed to @parallel_for
 * @nr_threads: how many threads @parallel_for has. They are not used unless the
 *              rank's CPUs suffice for them, and for the ranks that share those.
 *
 * Calls that make one communicator from another take only @timeout_ms, @name
 * and further @flags, and inherit the rest.
 */
struct zcoll_init_opts {
	size_t size;
	uint64_t timeout_ms;
	const char *paths;
	const char *name;
	const struct zcoll_id *id;
	zcoll_allgather_fn allgather;
	void *allgather_arg;
	int rank;
	int nr_ranks;
	uint64_t flags;
	zcoll_parallel_for_fn parallel_for;
	void *parallel_arg;
	size_t nr_threads;
};

/* Prepare the operation and its @request, but leave it to zcoll_start(). */
#define ZCOLL_PERSISTENT (UINT64_C(1) << 0)
/* Run a non-blocking collective on the calling thread, until it would sleep. */
#define ZCOLL_START_HERE (UINT64_C(1) << 1)

/**
 * struct zcoll_opts - options for one operation; NULL means all defaults
 * @size: sizeof(struct zcoll_opts)
 * @timeout_ms: longest wait for another rank; 0: the communicator's
 * @label: names the call in messages
 * @scale: this rank's factor for ZCOLL_PREMUL_SUM: a float for the 8- and
 *         16-bit floating types, else one element of the call's type
 * @flags: ZCOLL_PERSISTENT, ZCOLL_START_HERE, both or 0
 * @request: receives a handle, which zcoll_request_free() must be given
 * @stream: start after all that is on this stream, and hold up what follows
 * @event: record this event at the operation's end
 * @done: call this at the operation's end
 * @done_arg: passed to @done
 * @combine: the function of ZCOLL_USER
 * @combine_arg: passed to @combine
 * @algorithm: run by this plan; NULL: ZCOLL_ALGORITHM, or the library's choice
 * @meta: for observers
 * @nr_meta: its length
 * @taken: where ZCOLL_ANY_LENGTH applies, receives the elements taken from each
 *         giver: one count, or for the root of a gather one for each rank. Like
 *         a buffer, it must last until the operation has finished.
 *
 * With any of @request, @stream, @event and @done the call does not block, and
 * its buffers belong to the library until the operation has finished. All else
 * that it was given, arrays and strings too, is copied.
 */
struct zcoll_opts {
	size_t size;
	uint64_t timeout_ms;
	const char *label;
	const void *scale;
	uint64_t flags;
	struct zcoll_request **request;
	struct zcoll_stream *stream;
	struct zcoll_event *event;
	zcoll_done_fn done;
	void *done_arg;
	zcoll_combine_fn combine;
	void *combine_arg;
	const char *algorithm;
	const struct zcoll_meta *meta;
	size_t nr_meta;
	size_t *taken;
};

/* For C callers: zcoll_barrier(comm, ZCOLL_OPTS(.timeout_ms = 500)). */
#define ZCOLL_OPTS(...) \
	(&(struct zcoll_opts){ .size = sizeof(struct zcoll_opts), __VA_ARGS__ })
#define ZCOLL_INIT_OPTS(...)                                                \
	(&(struct zcoll_init_opts){ .size = sizeof(struct zcoll_init_opts), \
				    __VA_ARGS__ })

/**
 * zcoll_init() - join a job
 * @comm: receives the communicator of all the job's ranks
 * @opts: options, or NULL
 *
 * Collective. Unless @opts has an id or an allgather, rank and size come from
 * ZCOLL_RANK and ZCOLL_SIZE, or from torchrun, Open MPI, Hydra or Slurm. With
 * none of them the caller is rank 0 of 1. Calling it again, on all ranks, makes
 * another communicator.
 */
ZCOLL_API int zcoll_init(struct zcoll_comm **comm,
			 const struct zcoll_init_opts *opts);

/**
 * zcoll_id_create() - make a root id, for one of the future ranks to distribute
 * @id: receives it; it is a secret, and makes one communicator
 */
ZCOLL_API int zcoll_id_create(struct zcoll_id *id);

/** zcoll_dup() - collective: another communicator of the same ranks */
ZCOLL_API int zcoll_dup(struct zcoll_comm *comm, struct zcoll_comm **result,
			const struct zcoll_init_opts *opts);

/**
 * zcoll_split() - collective: a communicator for each color
 * @comm: the ranks to split
 * @color: 0 or more; ZCOLL_NO_COLOR gives a NULL @result
 * @key: orders the new ranks; ties keep their old order
 * @result: receives the communicator of the caller's color
 * @opts: options, or NULL
 */
ZCOLL_API int zcoll_split(struct zcoll_comm *comm, int color, int key,
			  struct zcoll_comm **result,
			  const struct zcoll_init_opts *opts);

/**
 * zcoll_shrink() - a communicator of the survivors, in their old order
 * @comm: usually a failed one; if not, it is aborted. It still needs destroying.
 * @result: receives the new one
 * @opts: its timeout is how long to wait for a rank that is alive but absent
 *
 * The survivors are the ranks that call this. One that comes after the others
 * have gone on gets -ETIMEDOUT.
 */
ZCOLL_API int zcoll_shrink(struct zcoll_comm *comm, struct zcoll_comm **result,
			   const struct zcoll_init_opts *opts);

/**
 * zcoll_grow_id_create() - make the id with which newcomers join a communicator
 * @comm: the communicator to grow; one of its ranks calls this
 * @id: receives it; it is a secret, and makes one communicator
 *
 * Each newcomer passes it to zcoll_init(), with its own rank and the new size.
 * It carries the paths, timeout and flags of @comm.
 */
ZCOLL_API int zcoll_grow_id_create(const struct zcoll_comm *comm,
				   struct zcoll_id *id);

/**
 * zcoll_grow() - collective: a communicator of the same ranks, and newcomers
 * @comm: one that has not failed; it stays usable, and still needs destroying
 * @id: from zcoll_grow_id_create(); all ranks but one may give NULL
 * @rank: the caller's in @result. The ranks of @comm must keep their order, and
 *        the numbers that they leave free are those of the newcomers.
 * @nr_ranks: the size of @result
 * @result: receives the new one
 * @opts: its timeout is how long to wait for newcomers; it takes no flags
 *
 * If a newcomer does not come, or dies, all ranks of @comm get the same error,
 * and @comm has not failed.
 */
ZCOLL_API int zcoll_grow(struct zcoll_comm *comm, const struct zcoll_id *id,
			 int rank, int nr_ranks, struct zcoll_comm **result,
			 const struct zcoll_init_opts *opts);

/**
 * zcoll_round_robin() - a communicator that takes several others in turn
 * @members: with the same rank and size, and in the same order on every rank
 * @nr: the number of @members
 * @result: receives the group
 *
 * Local. Each collective goes to the next member. Sends and receives all go to
 * the first, and do not count as turns. The group keeps its members alive, so
 * the caller may destroy its own handles at any time.
 */
ZCOLL_API int zcoll_round_robin(struct zcoll_comm *const *members, size_t nr,
				struct zcoll_comm **result);

/** zcoll_warm_up() - collective: connect, map and allocate ahead of any call */
ZCOLL_API int zcoll_warm_up(struct zcoll_comm *comm,
			    const struct zcoll_opts *opts);

/**
 * zcoll_async_error() - how @comm has failed, on any rank, or 0; never waits
 */
ZCOLL_API int zcoll_async_error(struct zcoll_comm *comm);

/**
 * zcoll_set_idle() - run a runtime's own progress function during waits
 * @comm: whose waits call it; one with no operation under way
 * @idle: or NULL; a non-zero result aborts @comm. It must not use @comm.
 * @arg: passed to @idle
 *
 * It runs on the waiting caller's thread, at least once a millisecond.
 */
ZCOLL_API int zcoll_set_idle(struct zcoll_comm *comm, zcoll_idle_fn idle,
			     void *arg);

/**
 * zcoll_set_name() - rename a communicator, on this rank only
 * @comm: the communicator; other threads may be inside calls on it
 * @name: for messages, the tools and traces from now on; NULL or empty for none
 *
 * The first 63 bytes are kept. A profiler plugin keeps the first name.
 */
ZCOLL_API int zcoll_set_name(struct zcoll_comm *comm, const char *name);

/**
 * zcoll_set_identity() - tell the tools which rank of which job this process is
 * @job: not 0; the same on all its ranks, and unlike that of any other job
 * @rank: in the job, from 0
 * @size: its ranks
 *
 * For a runtime, such as an MPI, that has ranks of its own. The tools see the
 * process at once, and its later communicators as parts of @job, whatever their
 * ranks. It has no effect on zcoll_init(). All three 0 undo it, and a child
 * does not inherit it.
 */
ZCOLL_API int zcoll_set_identity(uint64_t job, int rank, int size);

/**
 * zcoll_set_activity() - tell the tools that this thread waits outside zcoll
 * @what: in what, such as "MPI_Barrier on 'row'"; NULL when the wait is over
 *
 * zcoll why counts a long one as stuck. The first 127 bytes are kept, for up to 16
 * threads at once. Call it after zcoll_set_identity() or zcoll_init(), and with
 * NULL before the thread exits. It takes a lock and reads the clock.
 */
ZCOLL_API void zcoll_set_activity(const char *what);

/**
 * zcoll_shutdown() - collective: finish all operations, on all ranks
 * @comm: refuses further operations with -ESHUTDOWN; it still needs destroying
 * @opts: options, or NULL
 */
ZCOLL_API int zcoll_shutdown(struct zcoll_comm *comm,
			     const struct zcoll_opts *opts);

/**
 * zcoll_destroy() - free a communicator, without waiting for other ranks
 * @comm: a communicator, failed or not, that no thread is using; or NULL
 *
 * Operations that have not finished are aborted, and end before it returns.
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
 * is left in the first block, and the other blocks keep their input.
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
 * zcoll_scan() - combine the @in of ranks 0 to r into rank r's @out
 */
ZCOLL_API int zcoll_scan(struct zcoll_comm *comm, const void *in, void *out,
			 size_t count, enum zcoll_type type,
			 enum zcoll_reduction reduction,
			 const struct zcoll_opts *opts);

/** zcoll_exscan() - the same for ranks 0 to r - 1; rank 0 has no @out */
ZCOLL_API int zcoll_exscan(struct zcoll_comm *comm, const void *in, void *out,
			   size_t count, enum zcoll_type type,
			   enum zcoll_reduction reduction,
			   const struct zcoll_opts *opts);

/**
 * zcoll_reduce_local() - combine @nr local arrays, as a reduction would
 * @ins: in the order of ranks; up to 1,024
 * @nr: the number of @ins
 * @out: one of them, or apart from all
 * @count: elements in each
 * @type: of the elements
 * @reduction: any but ZCOLL_PREMUL_SUM and ZCOLL_USER
 *
 * The result has the bits that zcoll_allreduce() gives on @nr ranks of one
 * node.
 */
ZCOLL_API int zcoll_reduce_local(const void *const *ins, size_t nr, void *out,
				 size_t count, enum zcoll_type type,
				 enum zcoll_reduction reduction);

/*
 * Uneven blocks. Block r has @counts[r] elements, and starts @offsets[r]
 * elements into its buffer; NULL @offsets packs the blocks in order. In the list
 * forms, block r is span r instead. Ranks may mix a v-form with its list form.
 * A giver and a taker that disagree on a block's count get -EPROTO. Inputs may
 * overlap each other, and the block given to a rank may be the one taken from it.
 */

/** zcoll_allgatherv() - copy rank r's @in to block r of every @out */
ZCOLL_API int zcoll_allgatherv(struct zcoll_comm *comm, const void *in,
			       size_t count, void *out, const size_t *counts,
			       const size_t *offsets, enum zcoll_type type,
			       const struct zcoll_opts *opts);

/** zcoll_gatherv() - the same, but only @root has an @out and its arrays */
ZCOLL_API int zcoll_gatherv(struct zcoll_comm *comm, const void *in,
			    size_t count, void *out, const size_t *counts,
			    const size_t *offsets, enum zcoll_type type,
			    int root, const struct zcoll_opts *opts);

/** zcoll_scatterv() - copy block r of @root's @in to rank r's @out */
ZCOLL_API int zcoll_scatterv(struct zcoll_comm *comm, const void *in,
			     const size_t *counts, const size_t *offsets,
			     void *out, size_t count, enum zcoll_type type,
			     int root, const struct zcoll_opts *opts);

/** zcoll_alltoallv() - block d of rank s's @in to block s of rank d's @out */
ZCOLL_API int zcoll_alltoallv(struct zcoll_comm *comm, const void *in,
			      const size_t *in_counts, const size_t *in_offsets,
			      void *out, const size_t *out_counts,
			      const size_t *out_offsets, enum zcoll_type type,
			      const struct zcoll_opts *opts);

/** zcoll_reduce_scatterv() - combine block r of every @in into rank r's @out */
ZCOLL_API int zcoll_reduce_scatterv(struct zcoll_comm *comm, const void *in,
				    void *out, const size_t *counts,
				    enum zcoll_type type,
				    enum zcoll_reduction reduction,
				    const struct zcoll_opts *opts);

/** zcoll_allgather_into() - zcoll_allgather(), with rank r's block at @outs[r] */
ZCOLL_API int zcoll_allgather_into(struct zcoll_comm *comm, const void *in,
				   void *const *outs, size_t count,
				   enum zcoll_type type,
				   const struct zcoll_opts *opts);

/** zcoll_allgather_list() - zcoll_allgatherv() into separate buffers */
ZCOLL_API int zcoll_allgather_list(struct zcoll_comm *comm, const void *in,
				   size_t count, const struct zcoll_span *outs,
				   enum zcoll_type type,
				   const struct zcoll_opts *opts);

/** zcoll_gather_list() - zcoll_gatherv() into separate buffers */
ZCOLL_API int zcoll_gather_list(struct zcoll_comm *comm, const void *in,
				size_t count, const struct zcoll_span *outs,
				enum zcoll_type type, int root,
				const struct zcoll_opts *opts);

/** zcoll_scatter_list() - zcoll_scatterv() from separate buffers */
ZCOLL_API int zcoll_scatter_list(struct zcoll_comm *comm,
				 const struct zcoll_span *ins, void *out,
				 size_t count, enum zcoll_type type, int root,
				 const struct zcoll_opts *opts);

/** zcoll_alltoall_list() - zcoll_alltoallv() between separate buffers */
ZCOLL_API int zcoll_alltoall_list(struct zcoll_comm *comm,
				  const struct zcoll_span *ins,
				  const struct zcoll_span *outs,
				  enum zcoll_type type,
				  const struct zcoll_opts *opts);

/** zcoll_reduce_scatter_list() - zcoll_reduce_scatterv() from separate ones */
ZCOLL_API int zcoll_reduce_scatter_list(struct zcoll_comm *comm,
					const struct zcoll_span *ins, void *out,
					enum zcoll_type type,
					enum zcoll_reduction reduction,
					const struct zcoll_opts *opts);

/*
 * Coalesced calls do for each item what the plain call would do, all as one
 * operation and with no packing copy.
 */
struct zcoll_item {
	const void *in;
	void *out;
	size_t count;
};

/** zcoll_allreduce_coalesced() - zcoll_allreduce() of @nr items */
ZCOLL_API int zcoll_allreduce_coalesced(struct zcoll_comm *comm,
					const struct zcoll_item *items,
					size_t nr, enum zcoll_type type,
					enum zcoll_reduction reduction,
					const struct zcoll_opts *opts);

/** zcoll_allgather_coalesced() - zcoll_allgather() of @nr items */
ZCOLL_API int zcoll_allgather_coalesced(struct zcoll_comm *comm,
					const struct zcoll_item *items,
					size_t nr, enum zcoll_type type,
					const struct zcoll_opts *opts);

/** zcoll_reduce_scatter_coalesced() - zcoll_reduce_scatter() of @nr items */
ZCOLL_API int zcoll_reduce_scatter_coalesced(struct zcoll_comm *comm,
					     const struct zcoll_item *items,
					     size_t nr, enum zcoll_type type,
					     enum zcoll_reduction reduction,
					     const struct zcoll_opts *opts);

/*
 * Point-to-point. A receive takes the oldest message that has its peer and tag.
 * Tags are 0 or more. The message must have the receive's type, and may be
 * shorter than its buffer. A send may wait for its receive.
 */

/* What a receive got: from whom, with which tag, and how many elements. */
struct zcoll_envelope {
	int rank;
	int tag;
	size_t count;
};

enum zcoll_direction {
	ZCOLL_SEND,
	ZCOLL_RECV,
	ZCOLL_RECV_EXACT, /* a shorter message is -EPROTO */
};

/**
 * struct zcoll_message - one send or receive of a batch
 * @direction: whether it is a send or a receive
 * @peer: the other rank, or the caller's own; ZCOLL_ANY_SOURCE to receive
 * @tag: ZCOLL_ANY_TAG to receive
 * @type: of the elements
 * @ptr: the buffer
 * @count: its elements
 * @spans: or, if @nr_spans is not 0, the buffer in pieces; the other side may
 *         cut it differently
 * @nr_spans: the number of @spans
 * @envelope: filled in when a receive has finished; may be NULL
 */
struct zcoll_message {
	enum zcoll_direction direction;
	int peer;
	int tag;
	enum zcoll_type type;
	void *ptr;
	size_t count;
	const struct zcoll_span *spans;
	size_t nr_spans;
	struct zcoll_envelope *envelope;
};

/** zcoll_send() - send @count elements to rank @peer */
ZCOLL_API int zcoll_send(struct zcoll_comm *comm, const void *in, size_t count,
			 enum zcoll_type type, int peer, int tag,
			 const struct zcoll_opts *opts);

/** zcoll_recv() - receive up to @count elements; @envelope may be NULL */
ZCOLL_API int zcoll_recv(struct zcoll_comm *comm, void *out, size_t count,
			 enum zcoll_type type, int peer, int tag,
			 struct zcoll_envelope *envelope,
			 const struct zcoll_opts *opts);

/** zcoll_batch() - run @nr messages at once, so their order cannot deadlock */
ZCOLL_API int zcoll_batch(struct zcoll_comm *comm,
			  const struct zcoll_message *messages, size_t nr,
			  const struct zcoll_opts *opts);

/*
 * Requests, streams and events. A wait whose own @timeout_ms runs out returns
 * -EINPROGRESS and harms nothing. Here 0 means no waiting at all.
 */

/** zcoll_test() - the operation's result, or -EINPROGRESS */
ZCOLL_API int zcoll_test(struct zcoll_request *request);

/** zcoll_wait() - wait for the operation, and give its result */
ZCOLL_API int zcoll_wait(struct zcoll_request *request, uint64_t timeout_ms);

/** zcoll_start() - run a persistent request once more; -EBUSY if it is running */
ZCOLL_API int zcoll_start(struct zcoll_request *request);

/**
 * zcoll_request_fd() - a descriptor that is readable while @request is finished
 * @request: owns the descriptor: poll it, but do not read or close it
 */
ZCOLL_API int zcoll_request_fd(struct zcoll_request *request);

/**
 * zcoll_request_set_timeout() - give messages that are under way a new timeout
 * @request: of a send, a receive or a batch; if it has finished, nothing happens
 * @timeout_ms: as in &struct zcoll_opts, but counted from now
 *
 * A later run of a persistent request has its original timeout again.
 */
ZCOLL_API int zcoll_request_set_timeout(struct zcoll_request *request,
					uint64_t timeout_ms);

/**
 * zcoll_request_cancel() - take back a receive that has no message yet
 * @request: of one receive; anything else is -EINVAL
 *
 * It does not wait. The request ends with -ECANCELED, which leaves its buffer
 * untouched and does not fail the communicator; or as usual, if it has matched
 * a message by then.
 */
ZCOLL_API int zcoll_request_cancel(struct zcoll_request *request);

/** zcoll_request_free() - give up the handle; the operation still runs its course */
ZCOLL_API int zcoll_request_free(struct zcoll_request *request);

/**
 * zcoll_stream_create() - a queue that orders operations across communicators
 * @stream: receives it
 *
 * Once an operation on it fails, the stream has failed: what follows does not
 * run but ends with the same error, and fails its communicator.
 */
ZCOLL_API int zcoll_stream_create(struct zcoll_stream **stream);

/** zcoll_stream_destroy() - give up the handle; what is queued still runs */
ZCOLL_API int zcoll_stream_destroy(struct zcoll_stream *stream);

/** zcoll_stream_wait() - wait for all that is on @stream now */
ZCOLL_API int zcoll_stream_wait(struct zcoll_stream *stream,
				uint64_t timeout_ms);

/** zcoll_stream_wait_event() - hold @stream up until @event's latest record */
ZCOLL_API int zcoll_stream_wait_event(struct zcoll_stream *stream,
				      struct zcoll_event *event);

/** zcoll_event_create() - an event; until it is recorded, it counts as reached */
ZCOLL_API int zcoll_event_create(struct zcoll_event **event);

/** zcoll_event_destroy() - give up the handle; streams that wait still do */
ZCOLL_API int zcoll_event_destroy(struct zcoll_event *event);

/** zcoll_event_record() - make @event stand for all that is on @stream now */
ZCOLL_API int zcoll_event_record(struct zcoll_event *event,
				 struct zcoll_stream *stream);

/** zcoll_event_query() - the result of what @event stands for, or -EINPROGRESS */
ZCOLL_API int zcoll_event_query(struct zcoll_event *event);

/** zcoll_event_wait() - wait for what @event stands for, and give its result */
ZCOLL_API int zcoll_event_wait(struct zcoll_event *event, uint64_t timeout_ms);

/**
 * zcoll_alloc() - allocate memory that peers read in place, with no module
 * @ptr: receives the memory, aligned to 64 bytes and not cleared
 * @bytes: its size; 0 gives NULL
 *
 * It serves every communicator and needs none. A forked child shares it with
 * its parent instead of getting a copy.
 */
ZCOLL_API int zcoll_alloc(void **ptr, size_t bytes);

/* A forked child gets its own copy of the memory. */
#define ZCOLL_ALLOC_COPY_ON_FORK (1U << 0)

/**
 * zcoll_alloc_flags() - zcoll_alloc(), with options
 * @ptr: receives the memory
 * @bytes: its size
 * @flags: 0 or ZCOLL_ALLOC_COPY_ON_FORK; any other bit is -EINVAL
 *
 * With ZCOLL_ALLOC_COPY_ON_FORK, fork() copies the pages that have been
 * touched, and neither process sees what the other writes or frees afterwards.
 * If there is no room for the copy, the child says so on stderr and faults if
 * it touches the memory. A child of _Fork() or clone(), which run no fork
 * handlers, faults too.
 */
ZCOLL_API int zcoll_alloc_flags(void **ptr, size_t bytes, unsigned int flags);

/**
 * zcoll_free() - free memory from zcoll_alloc() or zcoll_alloc_flags()
 * @ptr: what either gave, or NULL; anything else is -EINVAL
 */
ZCOLL_API int zcoll_free(void *ptr);

/**
 * zcoll_register() - pin a buffer now, and keep it out of cache eviction
 * @comm: the communicator that will use it
 * @ptr: start of the buffer
 * @bytes: its size
 *
 * Local, and only ever a hint: it also succeeds where the buffer cannot be
 * pinned, and calls then move it another way. Calls use whatever pages the buffer
 * has then, even if it has been remapped since.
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
 * @staged: those of them, on paths rdma, verbs and ofi, that were copied through
 *          message buffers, and not read from the sender's own
 * @remote: those of them that came from a rank on another socket of this node
 * @messages: sends and receives posted: the caller's, and those that its
 *            collectives are made of
 */
struct zcoll_stats {
	size_t size;
	uint64_t calls;
	uint64_t bytes[ZCOLL_MAX_PATHS];
	uint64_t staged;
	uint64_t remote;
	uint64_t messages;
};

/** zcoll_get_stats() - fill @stats for the caller's rank of @comm */
ZCOLL_API int zcoll_get_stats(const struct zcoll_comm *comm,
			      struct zcoll_stats *stats);

enum zcoll_moment {
	ZCOLL_BEGIN,
	ZCOLL_END,
	ZCOLL_STEP, /* a step of a plan has finished */
};

/**
 * struct zcoll_observation - valid during the observer's call only
 * @size: sizeof(struct zcoll_observation) in the library
 * @moment: what happened
 * @error: at the end, the result
 * @operation: "allreduce", "send" and so on
 * @label: the caller's, or NULL
 * @sequence: a collective's number in its communicator, from 1; else 0
 * @bytes: in the operation's larger buffer, its messages, or the step
 * @meta: the operation's, or the step's
 * @nr_meta: its length
 */
struct zcoll_observation {
	size_t size;
	enum zcoll_moment moment;
	int error;
	const char *operation;
	const char *label;
	uint64_t sequence;
	uint64_t bytes;
	const struct zcoll_meta *meta;
	size_t nr_meta;
};

/* Runs on whichever thread runs the operation. It must not call zcoll. */
typedef void (*zcoll_observer_fn)(const struct zcoll_observation *observation,
				  void *arg);

/**
 * zcoll_set_observer() - let a profiler see the operations of a communicator
 * @comm: one with no operation under way
 * @observer: or NULL
 * @arg: passed to @observer
 */
ZCOLL_API int zcoll_set_observer(struct zcoll_comm *comm,
				 zcoll_observer_fn observer, void *arg);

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
