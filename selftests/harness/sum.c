// SPDX-License-Identifier: MIT
#include "sum.h"

/* Ranks end by _exit(), so a report must end them itself. */
const char *__tsan_default_options(void) /* NOLINT: the sanitizer's name */
{
	return "halt_on_error=1";
}

struct sum sum_make(const struct rank *r, struct zcoll_comm *comm, size_t count,
		    unsigned int iter)
{
	enum mem_kind kind = mem_for_path(r->job->paths);
	struct sum sum = {
		.comm = comm,
		.in = buffer_alloc(kind, count * sizeof(float), 0),
		.out = buffer_alloc(kind, count * sizeof(float), 0),
		.count = count,
		.size = zcoll_size(comm),
		.iter = iter,
	};

	values_fill(sum.in.data, count, zcoll_rank(comm), iter);
	return sum;
}

int sum_call(struct sum *sum, const struct zcoll_opts *opts)
{
	return zcoll_allreduce(sum->comm, sum->in.data, sum->out.data,
			       sum->count, ZCOLL_F32, ZCOLL_SUM, opts);
}

void sum_start(struct sum *sum)
{
	CHECK_OK(sum_call(sum, ZCOLL_OPTS(.request = &sum->request)));
}

void sum_finish(struct sum *sum)
{
	if (sum->request)
		CHECK_OK(zcoll_wait(sum->request, ZCOLL_FOREVER));
	CHECK_SUMS(sum->out.data, sum->count, sum->size, sum->iter);
	sum_free(sum);
}

void sum_free(struct sum *sum)
{
	CHECK_OK(zcoll_request_free(sum->request));
	buffer_free(&sum->out);
	buffer_free(&sum->in);
}

struct zcoll_comm *dup_of(struct zcoll_comm *comm)
{
	struct zcoll_comm *copy;

	CHECK_OK(zcoll_dup(comm, &copy, NULL));
	return copy;
}

uint64_t calls_of(const struct zcoll_comm *comm)
{
	return path_mark(comm).stats.calls;
}
