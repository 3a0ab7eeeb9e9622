/* SPDX-License-Identifier: MIT */
/* zcoll check: the state that the files of a worker share. */
#ifndef ZCOLL_TOOL_CHECK_WORKER_H
#define ZCOLL_TOOL_CHECK_WORKER_H

#include <sys/types.h>

#include "../protocol.h"

enum memory_kind {
	MEMORY_NONE,
	MEMORY_MMAP,
	MEMORY_MALLOC,
	MEMORY_ZCOLL,
};

/**
 * struct buffers - a worker's only two buffers
 * @bytes: in each; whole pages
 * @child: a forked process that shares their pages, or 0
 */
struct buffers {
	enum memory_kind kind;
	size_t bytes;
	void *in;
	void *out;
	pid_t child;
};

/**
 * struct worker
 * @iteration: changes the data of each call; the same on all ranks
 * @counts: room for two counts for each rank
 * @reply: to the request in hand
 */
struct worker {
	struct zcoll_comm *comm;
	struct place place;
	struct buffers buffers;
	uint64_t iteration;
	size_t *counts;
	struct reply reply;
};

/* All that return an int give 0 or a negative errno. */

/* buffers.c: these put the reason for an error in the reply. */
int buffers_prepare(struct worker *worker, const struct step *step);
int buffers_churn(struct worker *worker, enum churn churn);
void buffers_release(struct buffers *buffers);

/* validate.c */
struct call make_call(const struct worker *worker, const struct step *step,
		      enum zcoll_type type);
int validate_step(struct worker *worker, const struct step *step);

/* forms.c */
int send_and_receive(const struct worker *worker, size_t count);
int validate_form(struct worker *worker, const struct step *step);

/* measure.c */
int time_step(struct worker *worker, const struct step *step, long calls);

#endif /* ZCOLL_TOOL_CHECK_WORKER_H */
