/* SPDX-License-Identifier: MIT */
/*
 * Data-loader identity: which share of a data set this process reads.
 *
 * A job has ranks, and each rank may have workers. Nothing here needs a
 * communicator or talks to another process. The identity lives in the
 * environment, so children inherit it through fork() and exec(), and the two
 * setters are setenv() calls: no other thread may use the environment meanwhile.
 * What they set does not pass on to a job that a launcher starts.
 *
 * With nothing set up, every rank is 0 and every size is 1. A bad variable gives
 * -EINVAL in place of the number, and a message for zcoll_last_error().
 */
#ifndef ZCOLL_LOADER_H
#define ZCOLL_LOADER_H

#include <zcoll/zcoll.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * zcoll_job_rank() - the rank that this process is, or works for
 *
 * From zcoll_set_job(), or else from the launcher, on any number of nodes.
 */
ZCOLL_API int zcoll_job_rank(void);

/** zcoll_job_size() - the number of ranks in the job */
ZCOLL_API int zcoll_job_size(void);

/** zcoll_worker_rank() - which of its rank's workers this process is, from 0 */
ZCOLL_API int zcoll_worker_rank(void);

/** zcoll_worker_size() - the number of workers that its rank has */
ZCOLL_API int zcoll_worker_size(void);

/**
 * zcoll_global_rank() - job rank * worker size + worker rank
 *
 * Unique if all ranks have as many workers. Fails as zcoll_global_size() does.
 */
ZCOLL_API int zcoll_global_rank(void);

/** zcoll_global_size() - job size * worker size; -EOVERFLOW above INT_MAX */
ZCOLL_API int zcoll_global_size(void);

/**
 * zcoll_set_job() - set ZCOLL_JOB_RANK and ZCOLL_JOB_SIZE
 * @rank: from 0 to @size - 1
 * @size: 1 or more
 *
 * They override the launcher for the calls of this header, not for zcoll_init().
 */
ZCOLL_API int zcoll_set_job(int rank, int size);

/**
 * zcoll_set_worker() - set ZCOLL_WORKER_RANK and ZCOLL_WORKER_SIZE, in a worker
 * @rank: from 0 to @size - 1
 * @size: 1 or more
 */
ZCOLL_API int zcoll_set_worker(int rank, int size);

/**
 * zcoll_shard() - this process's share of @items, as a range
 * @items: in the whole data set
 * @first: receives the index of the first
 * @count: receives how many, which may be 0
 *
 * It is zcoll_shard_of() over the ranks, and then over this rank's workers. So
 * each item has exactly one reader even if ranks differ in their workers.
 */
ZCOLL_API int zcoll_shard(size_t items, size_t *first, size_t *count);

/**
 * zcoll_shard_of() - part @rank of @items that are cut into @size ranges
 * @items: in all parts
 * @rank: from 0 to @size - 1
 * @size: 1 or more
 * @first: receives the index of the part's first item
 * @count: receives its length
 *
 * The parts are in order, and the first @items % @size have one item more.
 */
ZCOLL_API int zcoll_shard_of(size_t items, int rank, int size, size_t *first,
			     size_t *count);

#ifdef __cplusplus
}
#endif

#endif /* ZCOLL_LOADER_H */
