// SPDX-License-Identifier: MIT

#include "traffic.h"

#define SEED 5
#define MESSAGE_BYTES 4000

static struct end open_end(int domain)
{
	struct end end = { .rank = rank_join(domain),
			   .buf = pages_alloc(TRAFFIC_BYTES) };

	end.queue = queue_open(end.rank.fd, 16, 16);
	fill(end.buf, TRAFFIC_PART, SEED);
	end.place = region_register(end.rank.fd, end.buf, TRAFFIC_BYTES).id;
	return end;
}

struct traffic traffic_open(void)
{
	int domain = domain_create();
	struct traffic traffic = { .giver = open_end(domain),
				   .taker = open_end(dup(domain)) };

	traffic.view = map(domain, traffic.taker.place, TRAFFIC_BYTES);
	end_listen(&traffic.giver);
	return traffic;
}

void traffic_close(const struct traffic *traffic)
{
	must(!munmap((void *)traffic->view, TRAFFIC_BYTES));
	end_close(&traffic->giver);
	end_close(&traffic->taker);
	munmap(traffic->giver.buf - PAGE, TRAFFIC_BYTES + 2 * PAGE);
	munmap(traffic->taker.buf - PAGE, TRAFFIC_BYTES + 2 * PAGE);
}

/* A call that fails never reaches the listener, whose entry is then cancelled. */
int traffic_connect(struct traffic *traffic)
{
	struct end *giver = &traffic->giver, *taker = &traffic->taker;
	struct zcoll_sqe accept = { .opcode = ZCOLL_SQE_ACCEPT };
	struct zcoll_cqe cqe;
	int err;

	queue_submit(&giver->queue, accept);
	err = end_call(taker, call_to(HERE, giver->port)) ?:
							    end_establish(taker);
	if (err)
		must(!queue_cancel(&giver->queue, ZCOLL_CANCEL_ALL, 0));
	cqe = queue_wait(&giver->queue);
	if (err || cqe.result)
		return err ?: cqe.result;
	giver->connection = cqe.key;
	traffic->key = queue_run(&giver->queue, entry(giver, ZCOLL_SQE_EXPORT,
						      0, TRAFFIC_PART));
	return traffic->key.result < 0 ? traffic->key.result : 0;
}

int traffic_round(const struct traffic *traffic)
{
	const struct end *giver = &traffic->giver, *taker = &traffic->taker;
	const struct zcoll_sqe entries[] = {
		{ .opcode = ZCOLL_SQE_COPY,
		  .length = TRAFFIC_PART,
		  .local = taker->place + TRAFFIC_PART,
		  .remote = giver->place },
		read_entry(taker, 2 * TRAFFIC_PART, traffic->key),
		entry(taker, ZCOLL_SQE_RECV, 3 * TRAFFIC_PART, MESSAGE_BYTES),
	};
	int err;

	/* The kernel spoils each target first, since the buffer may be gone. */
	for (size_t i = 0; i < 3; i++) {
		struct zcoll_sqe sqe = entries[i];

		queue_add(&taker->queue,
			  (struct zcoll_sqe){ .opcode = ZCOLL_SQE_SIGNAL,
					      .flags = ZCOLL_SQE_LINK,
					      .local = sqe.local });
		sqe.user_data = i + 1;
		queue_add(&taker->queue, sqe);
	}
	must(!queue_ring(&taker->queue));
	err = end_run(giver, entry(giver, ZCOLL_SQE_SEND, 0, MESSAGE_BYTES));
	if (err < 0)
		must(!queue_cancel(&taker->queue, ZCOLL_CANCEL_ALL, 0));
	for (size_t i = 0; i < 6; i++) {
		struct zcoll_cqe cqe = queue_wait(&taker->queue);

		if (cqe.result >= 0)
			must(filled(traffic->view +
					    cqe.user_data * TRAFFIC_PART,
				    cqe.result, SEED));
		else if (err >= 0)
			err = cqe.result;
	}
	return err < 0 ? err : 0;
}
