/* SPDX-License-Identifier: MIT */
/* A transfer between buffers that start on pages, so an engine can move it all. */
#ifndef SELFTESTS_HARNESS_COLL_EXCHANGE_H
#define SELFTESTS_HARNESS_COLL_EXCHANGE_H

#include "../guest.h"
#include "../buffer.h"
#include "../job.h"

/* The least that goes by dma unless that is listed. */
#define BLOCK MIB

enum kind {
	ALLGATHER_CALL,
	MESSAGE, /* from rank 0 to rank 1 */
	NR_KINDS
};

struct exchange {
	struct zcoll_comm *comm;
	enum kind kind;
	size_t block;
	float *in, *out;
	size_t out_bytes;
	struct path_mark mark;
	struct zcoll_request *request;
};

struct exchange exchange_make(struct zcoll_comm *comm, enum kind kind,
			      enum mem_kind memory, size_t block);

/* Both return the call's result. */
int exchange_run(struct exchange *x, const struct zcoll_opts *opts);
int exchange_wait(struct exchange *x);

/* Makes the call without blocking. */
void exchange_start(struct exchange *x);

/* The output is right, and all of it came by @path. Makes @x fit to run again. */
void exchange_check(struct exchange *x, enum zcoll_path path);

/* Fills the output with poison; and whether it still holds only that. */
void exchange_poison(const struct exchange *x);
bool exchange_untouched(const struct exchange *x);

/* Each collective that copies, in and out of place, by dma. Its arg is a seed. */
void copy_every_way(struct rank *r);

/* Runs @job, which must print @notices lines and leave nothing in the module. */
void run_job(struct job *job, int notices);

#endif /* SELFTESTS_HARNESS_COLL_EXCHANGE_H */
