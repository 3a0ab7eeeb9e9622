// SPDX-License-Identifier: MIT
/* Entry points: data-loader identity. The environment is its only state. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/loader.h>

#include "api/check.h"
#include "base/settings.h"
#include "boot/launcher/launcher.h"

struct place {
	int rank;
	int size;
};

/*
 * The two variables that hold a place. A setter writes the third too, as
 * "RANK/SIZE DIGEST": what it has set, and in which launch.
 */
struct names {
	const char *rank;
	const char *size;
	const char *origin;
};

#define ORIGIN_SIZE 48

static const struct names job_names = { "ZCOLL_JOB_RANK", "ZCOLL_JOB_SIZE",
					"ZCOLL_JOB_ORIGIN" };
static const struct names worker_names = { "ZCOLL_WORKER_RANK",
					   "ZCOLL_WORKER_SIZE",
					   "ZCOLL_WORKER_ORIGIN" };

/* Returns the length of the part before the digest. */
static size_t format_origin(const struct names *names, char text[ORIGIN_SIZE])
{
	size_t len;

	snprintf(text, ORIGIN_SIZE, "%.11s/%.11s ",
		 zcoll_getenv(names->rank) ?: "",
		 zcoll_getenv(names->size) ?: "");
	len = strlen(text);
	snprintf(text + len, ORIGIN_SIZE - len, "%016" PRIx64,
		 zcoll_launcher_digest());
	return len;
}

/* Whether the place was set by a process that has since launched our job. */
static bool is_inherited(const struct names *names)
{
	const char *origin = zcoll_getenv(names->origin);
	char ours[ORIGIN_SIZE];

	return origin && !strncmp(origin, ours, format_origin(names, ours)) &&
	       strcmp(origin, ours) != 0;
}

/* One variable without the other counts as set, so that it is reported. */
static bool is_set(const struct names *names)
{
	return (zcoll_getenv(names->rank) || zcoll_getenv(names->size)) &&
	       !is_inherited(names);
}

static int read_job(struct place *job)
{
	if (!is_set(&job_names))
		return zcoll_launcher_place(&job->rank, &job->size);
	return zcoll_getenv_place(job_names.rank, job_names.size, &job->rank,
				  &job->size);
}

static int read_worker(struct place *worker)
{
	*worker = (struct place){ .size = 1 };
	if (!is_set(&worker_names))
		return 0;
	return zcoll_getenv_place(worker_names.rank, worker_names.size,
				  &worker->rank, &worker->size);
}

static int read_global(struct place *global)
{
	struct place job, worker;
	int err = read_job(&job) ?: read_worker(&worker);

	if (err)
		return err;
	if (__builtin_mul_overflow(job.size, worker.size, &global->size))
		return zcoll_error(
			-EOVERFLOW,
			"%d ranks of %d workers each are more than %d",
			job.size, worker.size, INT_MAX);
	global->rank = job.rank * worker.size + worker.rank;
	return 0;
}

int zcoll_job_rank(void)
{
	struct place job;

	return read_job(&job) ?: job.rank;
}

int zcoll_job_size(void)
{
	struct place job;

	return read_job(&job) ?: job.size;
}

int zcoll_worker_rank(void)
{
	struct place worker;

	return read_worker(&worker) ?: worker.rank;
}

int zcoll_worker_size(void)
{
	struct place worker;

	return read_worker(&worker) ?: worker.size;
}

int zcoll_global_rank(void)
{
	struct place global;

	return read_global(&global) ?: global.rank;
}

int zcoll_global_size(void)
{
	struct place global;

	return read_global(&global) ?: global.size;
}

static int check_place(const char *op, int rank, int size)
{
	if (size < 1)
		return zcoll_error(-EINVAL, "%s: size %d is less than 1", op,
				   size);
	if (rank < 0 || rank >= size)
		return zcoll_error(-EINVAL, "%s: rank %d is not from 0 to %d",
				   op, rank, size - 1);
	return 0;
}

static int set_number(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	return setenv(name, text, 1) ? zcoll_no_memory() : 0;
}

static int write_place(const struct names *names, int rank, int size)
{
	int err = set_number(names->size, size);
	char origin[ORIGIN_SIZE];

	if (err)
		return err;
	err = set_number(names->rank, rank);
	/* The old rank must not pass for one of the new size. */
	if (err) {
		unsetenv(names->rank);
		return err;
	}
	format_origin(names, origin);
	return setenv(names->origin, origin, 1) ? zcoll_no_memory() : 0;
}

int zcoll_set_job(int rank, int size)
{
	return check_place("set_job", rank, size) ?:
		       write_place(&job_names, rank, size);
}

int zcoll_set_worker(int rank, int size)
{
	return check_place("set_worker", rank, size) ?:
		       write_place(&worker_names, rank, size);
}

/* Narrows a range to the part of @place. No step exceeds the range's end. */
static void narrow(struct place place, size_t *first, size_t *count)
{
	size_t each = *count / place.size, extra = *count % place.size;
	size_t rank = place.rank;

	*first += rank * each + min_size(rank, extra);
	*count = each + (rank < extra);
}

/* The range stays empty if the call fails. */
static int clear_range(const char *op, size_t *first, size_t *count)
{
	if (first)
		*first = 0;
	if (count)
		*count = 0;
	return zcoll_check_pointer(op, "first", first) ?:
		       zcoll_check_pointer(op, "count", count);
}

int zcoll_shard(size_t items, size_t *first, size_t *count)
{
	struct place job, worker;
	int err = clear_range("shard", first, count);

	if (!err)
		err = read_job(&job) ?: read_worker(&worker);
	if (err)
		return err;
	*count = items;
	narrow(job, first, count);
	narrow(worker, first, count);
	return 0;
}

int zcoll_shard_of(size_t items, int rank, int size, size_t *first,
		   size_t *count)
{
	int err = clear_range("shard_of", first, count) ?:
			  check_place("shard_of", rank, size);

	if (err)
		return err;
	*count = items;
	narrow((struct place){ rank, size }, first, count);
	return 0;
}
