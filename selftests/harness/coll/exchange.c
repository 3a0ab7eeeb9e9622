// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>

#include "trial.h"
#include "exchange.h"

static float *allocate(enum mem_kind memory, size_t bytes)
{
	void *ptr;

	if (memory == MEM_MALLOC)
		return map_pages(bytes);
	CHECK_OK(zcoll_alloc(&ptr, bytes));
	return ptr;
}

struct exchange exchange_make(struct zcoll_comm *comm, enum kind kind,
			      enum mem_kind memory, size_t block)
{
	struct exchange x = {
		.comm = comm,
		.kind = kind,
		.block = block,
		.in = allocate(memory, block),
		.out_bytes = block * (kind == MESSAGE ? 1 : zcoll_size(comm)),
		.mark = path_mark(comm),
	};

	x.out = allocate(memory, x.out_bytes);
	values_fill(x.in, block / sizeof(float), zcoll_rank(comm), 0);
	exchange_poison(&x);
	return x;
}

int exchange_run(struct exchange *x, const struct zcoll_opts *opts)
{
	size_t count = x->block / sizeof(float);

	if (x->kind == ALLGATHER_CALL)
		return zcoll_allgather(x->comm, x->in, x->out, count, ZCOLL_F32,
				       opts);
	if (zcoll_rank(x->comm) == 0)
		return zcoll_send(x->comm, x->in, count, ZCOLL_F32, 1, 0, opts);
	return zcoll_recv(x->comm, x->out, count, ZCOLL_F32, 0, 0, NULL, opts);
}

void exchange_start(struct exchange *x)
{
	CHECK_OK(exchange_run(x, ZCOLL_OPTS(.request = &x->request)));
}

int exchange_wait(struct exchange *x)
{
	int err = zcoll_wait(x->request, ZCOLL_FOREVER);

	CHECK_OK(zcoll_request_free(x->request));
	return err;
}

void exchange_check(struct exchange *x, enum zcoll_path path)
{
	size_t count = x->block / sizeof(float),
	       blocks = x->out_bytes / x->block;
	struct zcoll_stats delta = path_delta(&x->mark);
	size_t taken = x->out_bytes - x->block;

	if (x->kind == MESSAGE) {
		blocks = zcoll_rank(x->comm);
		taken = blocks * x->block;
	}
	for (size_t rank = 0; rank < blocks; rank++)
		CHECK_VALUES(x->out + rank * count, count, (int)rank, 0);
	for (unsigned int i = 0; i < ZCOLL_MAX_PATHS; i++)
		CHECK_EQ(delta.bytes[i], i == path ? taken : 0);
	x->mark = path_mark(x->comm);
	exchange_poison(x);
}

void exchange_poison(const struct exchange *x)
{
	memset(x->out, BUFFER_POISON, x->out_bytes);
}

bool exchange_untouched(const struct exchange *x)
{
	return buffer_untouched(
		&(struct buffer){ .data = x->out, .bytes = x->out_bytes });
}

void copy_every_way(struct rank *r)
{
	uint64_t random = *(const uint64_t *)r->arg + r->size;

	for (int i = 2 * OP_BROADCAST; i < 2 * NR_DATA_OPS; i++) {
		struct trial trial = {
			.call = { .op = i / 2, .type = ZCOLL_U8 },
			.placing = i % 2 ? ANY_PLACING : APART,
			.any_kind = true,
			.paths = PATH_BIT(ZCOLL_PATH_DMA),
		};

		trial.call.count = 4 * KIB + random_below(&random, 100 * KIB);
		trial.call.root = (int)random_below(&random, r->size);
		trial.seed = random_below(&random, UINT64_MAX);
		/* In place it goes in step with the staging, and may use pin. */
		if (trial.call.op == OP_ALLTOALL && trial.placing != APART)
			trial.paths |= PATH_BIT(ZCOLL_PATH_PIN);
		trial_run(r->comm, &trial);
	}
}

void run_job(struct job *job, int notices)
{
	CHECK_OK(job_run(job));
	for (int rank = 0; job_notices(job, -1) != notices && rank < job->size;
	     rank++)
		fputs(job_stderr(job, rank), stderr);
	CHECK_EQ(job_notices(job, -1), notices);
	check_module_idle();
}
