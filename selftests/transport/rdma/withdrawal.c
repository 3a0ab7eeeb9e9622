// SPDX-License-Identifier: MIT
/* Two nodes: a call that has failed leaves no wrong data, and writes no more. */
#include "../../harness/guest.h"
#include "../../harness/selftest.h"
#include "../../harness/net/site.h"

#define COUNT (64 * KIB)
#define BYTES (COUNT * sizeof(float))
/* More than a connection has credits. */
#define NR_NOTES 20

enum event {
	READING
};

enum tag {
	DATA,
	NOTE
};

/* Rank 0 offers @data. On return rank 1 has the offer, and is cut off. */
static struct zcoll_request *offer_and_cut(struct zcoll_comm *comm, float *data)
{
	struct zcoll_request *request;
	char note = 0;

	site_transfer(comm, data, BYTES, 0);
	if (!zcoll_rank(comm)) {
		CHECK_OK(zcoll_send(comm, data, COUNT, ZCOLL_F32, 1, DATA,
				    ZCOLL_OPTS(.request = &request)));
		CHECK_OK(zcoll_send(comm, &note, 1, ZCOLL_U8, 1, NOTE, NULL));
		return request;
	}
	CHECK_OK(zcoll_recv(comm, &note, 1, ZCOLL_U8, 0, NOTE, NULL, NULL));
	site_control("cut");
	CHECK_OK(zcoll_recv(comm, data, COUNT, ZCOLL_F32, 0, DATA, NULL,
			    ZCOLL_OPTS(.request = &request)));
	sleep_ms(300);
	return request;
}

/* Notes use up the credits, so that only the guard word tells of the abort. */
static void abort_and_scribble(struct zcoll_comm *comm, float *data,
			       struct zcoll_request *request)
{
	struct zcoll_request *notes[NR_NOTES];

	site_control("sync");
	for (int i = 0; i < NR_NOTES; i++)
		CHECK_OK(zcoll_send(comm, NULL, 0, ZCOLL_U8, 1, NOTE,
				    ZCOLL_OPTS(.request = &notes[i])));
	sleep_ms(300);
	CHECK_OK(zcoll_abort(comm));
	CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
	for (int i = 0; i < NR_NOTES; i++) {
		zcoll_wait(notes[i], ZCOLL_FOREVER);
		CHECK_OK(zcoll_request_free(notes[i]));
	}
	memset(data, 0, BYTES);
	site_control("sync");
}

static void read_too_late(struct rank *r)
{
	struct zcoll_comm *doomed = dup_of(r->comm);
	float *data = map_pages(BYTES);
	struct zcoll_request *request = offer_and_cut(doomed, data);

	if (r->rank) {
		job_post(r->job, READING);
		CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
		CHECK_MESSAGE("rank 0 aborted");
	} else {
		abort_and_scribble(doomed, data, request);
	}
	CHECK_OK(zcoll_request_free(request));
	CHECK_OK(zcoll_destroy(doomed));
	/* The connection has come to no harm. */
	CHECK_EQ(site_transfer(r->comm, data, BYTES, 1).staged, 0);
}

/* The reader is stopped while its device reads what the sender has rewritten. */
static void hold_the_reader(struct job *job)
{
	uint64_t before;

	CHECK(job_await(job, READING, 1));
	kill(job->pids[0], SIGSTOP);
	site_control("sync");
	site_control("sync");
	before = site_received(0);
	site_control("mend");
	while (site_received(0) - before < BYTES && now_ms() < job->deadline)
		sleep_ms(20);
	sleep_ms(300);
	kill(job->pids[0], SIGCONT);
}

TEST(a_read_of_a_withdrawn_buffer_is_not_trusted)
{
	static const char *const paths[] = { "rdma", "verbs" };

	for (int i = 0; i < 2; i++) {
		struct site site = { .paths = { paths[i], paths[!i] },
				     .body = read_too_late };

		site_start(&site);
		if (site_node)
			hold_the_reader(&site.job);
		ASSERT_EQ(0, job_wait(&site.job));
	}
}

static void give_up_a_read(struct rank *r)
{
	struct buffer data = buffer_alloc(MEM_MALLOC, BYTES, 0);
	struct zcoll_request *request = offer_and_cut(r->comm, data.data);
	struct path_mark mark;
	struct zcoll_comm *next;

	if (r->rank) {
		CHECK_OK(zcoll_abort(r->comm));
		CHECK_EQ(zcoll_wait(request, ZCOLL_FOREVER), -ECANCELED);
		memset(data.data, BUFFER_POISON, BYTES);
		site_control("mend");
	} else {
		CHECK(zcoll_wait(request, ZCOLL_FOREVER) < 0);
	}
	CHECK_OK(zcoll_request_free(request));

	CHECK_OK(zcoll_shrink(r->comm, &next, NULL));
	mark = path_mark(next);
	CHECK_ALLREDUCE(next, MEM_MALLOC, COUNT, 1);
	CHECK_EQ(zcoll_size(next), 2);
	CHECK_PATH(&mark, site_path());
	CHECK(!r->rank || buffer_untouched(&data));
	CHECK_OK(zcoll_destroy(next));
	buffer_free(&data);
}

TEST(a_read_that_cannot_end_is_stopped_and_the_pair_connects_again)
{
	RUN_SITE(.paths = { "rdma", "verbs" }, .body = give_up_a_read);
	RUN_SITE(.paths = { "verbs", "rdma" }, .body = give_up_a_read);
}

TEST_HARNESS_MAIN
