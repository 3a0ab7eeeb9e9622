// SPDX-License-Identifier: MIT
/*
 * A persistent allreduce that runs while the caller works, and a broadcast of
 * its result that a stream holds back. Prints, on three ranks:
 *
 *	step 1: 3
 *	step 2: 6
 *	step 3: 9
 */
#include <stdio.h>
#include <stdlib.h>

#include <zcoll/zcoll.h>

static void check(int err)
{
	if (err) {
		fprintf(stderr, "%s\n", zcoll_last_error());
		exit(1);
	}
}

int main(void)
{
	struct zcoll_comm *comm, *other;
	struct zcoll_request *request;
	struct zcoll_stream *stream;
	struct zcoll_event *event;
	int mine = 1, sum, copy;

	check(zcoll_init(&comm, NULL));
	check(zcoll_dup(comm, &other, NULL));
	check(zcoll_stream_create(&stream));
	check(zcoll_event_create(&event));
	check(zcoll_allreduce(comm, &mine, &sum, 1, ZCOLL_I32, ZCOLL_SUM,
			      ZCOLL_OPTS(.flags = ZCOLL_PERSISTENT,
					 .request = &request,
					 .stream = stream)));

	for (int step = 1; step <= 3; step++) {
		mine = step;
		check(zcoll_start(request));
		check(zcoll_broadcast(other, &sum, &copy, 1, ZCOLL_I32, 0,
				      ZCOLL_OPTS(.stream = stream,
						 .event = event)));
		/* Other work goes here. */
		check(zcoll_event_wait(event, ZCOLL_FOREVER));
		if (zcoll_rank(comm) == zcoll_size(comm) - 1)
			printf("step %d: %d\n", step, copy);
	}

	zcoll_request_free(request);
	zcoll_event_destroy(event);
	zcoll_stream_destroy(stream);
	zcoll_destroy(other);
	return zcoll_destroy(comm);
}
