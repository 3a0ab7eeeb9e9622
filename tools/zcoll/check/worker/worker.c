// SPDX-License-Identifier: MIT
/* zcoll check: a worker's loop, which answers its supervisor's requests. */
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../../common/util.h"
#include "worker.h"

static int join(struct worker *worker, const struct request *request)
{
	const struct place *place = &request->place;
	/* Even the smallest step has an element for each rank. */
	size_t least = place->ranks * sizeof(uint64_t);

	worker->place = *place;
	worker->counts = zeroed(place->ranks, 2 * sizeof(size_t));
	worker->buffers.bytes =
		round_up(max_size(request->max_bytes, least), getpagesize());
	return zcoll_init(
		&worker->comm,
		ZCOLL_INIT_OPTS(.timeout_ms = request->timeout_ms,
				.paths = request->path < 0 ?
						 NULL :
						 zcoll_path_name(request->path),
				.name = "check", .id = &request->id,
				.rank = place->rank, .nr_ranks = place->ranks));
}

static int run_step(struct worker *worker, const struct request *request)
{
	struct zcoll_stats before = { .size = sizeof(before) }, after = before;
	int err = buffers_prepare(worker, &request->step) ?:
			  zcoll_get_stats(worker->comm, &before);

	if (!err && request->kind == REQUEST_TIME)
		err = time_step(worker, &request->step, request->calls);
	else if (!err)
		err = validate_step(worker, &request->step);
	if (!err)
		err = zcoll_get_stats(worker->comm, &after);
	if (err)
		return err;
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		worker->reply.bytes[path] =
			after.bytes[path] - before.bytes[path];
	worker->reply.staged = after.staged - before.staged;
	return 0;
}

static int serve(struct worker *worker, const struct request *request)
{
	switch (request->kind) {
	case REQUEST_PROBE:
		worker->reply.info.size = sizeof(worker->reply.info);
		return zcoll_probe_path(request->path, &worker->reply.info);
	case REQUEST_ID:
		return zcoll_id_create(&worker->reply.id);
	case REQUEST_JOIN:
		return join(worker, request);
	default:
		return run_step(worker, request);
	}
}

int worker_main(const char *module)
{
	struct worker worker = { 0 };
	struct reply *reply = &worker.reply;
	struct request request;
	ssize_t len;

	if (setenv("ZCOLL_MODULE", module, 1))
		out_of_memory();
	while ((len = TEMP_FAILURE_RETRY(
			recv(STDIN_FILENO, &request, sizeof(request), 0))) ==
	       sizeof(request)) {
		*reply = (struct reply){ 0 };
		reply->err = serve(&worker, &request);
		if (reply->err && !*reply->text)
			set_text(reply->text, "%s", zcoll_last_error());
		/* The others must not wait for a rank that has given up. */
		if (reply->err && worker.comm)
			zcoll_abort(worker.comm);
		if (TEMP_FAILURE_RETRY(send(STDIN_FILENO, reply, sizeof(*reply),
					    MSG_NOSIGNAL)) < 0)
			break;
	}
	zcoll_destroy(worker.comm);
	buffers_release(&worker.buffers);
	free(worker.counts);
	if (len < 0 && errno == ENOTSOCK)
		return usage_error("unknown option '%s'", WORKER_ARGUMENT);
	return len ? EXIT_FAILURE : EXIT_SUCCESS;
}
