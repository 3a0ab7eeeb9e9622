// SPDX-License-Identifier: MIT
/* Entry points: requests, streams and events. */
#include <stdlib.h>

#include "api/check.h"
#include "async/scheduler.h"

int zcoll_test(struct zcoll_request *request)
{
	return zcoll_check_pointer("test", "the request", request) ?:
		       zcoll_request_wait(request, 0);
}

int zcoll_wait(struct zcoll_request *request, uint64_t timeout_ms)
{
	return zcoll_check_pointer("wait", "the request", request) ?:
		       zcoll_request_wait(request, ms_to_ns(timeout_ms));
}

int zcoll_start(struct zcoll_request *request)
{
	int err = zcoll_check_pointer("start", "the request", request);

	if (err)
		return err;
	if (!request->persistent)
		return zcoll_error(-EINVAL,
				   "start: the request is not persistent");
	err = zcoll_check_comm("start", request->comm) ?:
		      zcoll_comm_refusal(request->comm, "start");
	return err ?: zcoll_scheduler_start(request);
}

int zcoll_request_fd(struct zcoll_request *request)
{
	return zcoll_check_pointer("request_fd", "the request", request) ?:
		       zcoll_scheduler_fd(request);
}

int zcoll_request_set_timeout(struct zcoll_request *request,
			      uint64_t timeout_ms)
{
	int err = zcoll_check_pointer("request_set_timeout", "the request",
				      request);

	if (err)
		return err;
	if (!request->is_batch)
		return zcoll_error(
			-EINVAL,
			"request_set_timeout: the request is for %s, not for messages",
			zcoll_request_name(request));
	zcoll_scheduler_set_timeout(request, ms_to_ns(timeout_ms));
	return 0;
}

int zcoll_request_cancel(struct zcoll_request *request)
{
	int err = zcoll_check_pointer("request_cancel", "the request", request);

	if (err)
		return err;
	if (!request->is_batch || request->batch.nr != 1 ||
	    request->batch.items->entry.transfer.direction == ZCOLL_SEND)
		return zcoll_error(
			-EINVAL,
			"request_cancel: the request is for %s, not for one receive",
			zcoll_request_name(request));
	zcoll_scheduler_cancel(request);
	return 0;
}

int zcoll_request_free(struct zcoll_request *request)
{
	if (request)
		zcoll_request_put(request);
	return 0;
}

int zcoll_stream_create(struct zcoll_stream **stream)
{
	if (!stream)
		return zcoll_check_pointer("stream_create",
					   "the result pointer", stream);
	zcoll_process_init();
	*stream = zcoll_stream_get(calloc(1, sizeof(**stream)));
	return *stream ? 0 : zcoll_no_memory();
}

int zcoll_stream_destroy(struct zcoll_stream *stream)
{
	zcoll_stream_put(stream);
	return 0;
}

int zcoll_stream_wait(struct zcoll_stream *stream, uint64_t timeout_ms)
{
	return zcoll_check_pointer("stream_wait", "the stream", stream) ?:
		       zcoll_op_wait(&stream->last.op, ms_to_ns(timeout_ms));
}

static int check_both(const char *op, const struct zcoll_stream *stream,
		      const struct zcoll_event *event)
{
	return zcoll_check_pointer(op, "the stream", stream) ?:
		       zcoll_check_pointer(op, "the event", event);
}

int zcoll_stream_wait_event(struct zcoll_stream *stream,
			    struct zcoll_event *event)
{
	return check_both("stream_wait_event", stream, event) ?:
		       zcoll_scheduler_join(stream, event);
}

int zcoll_event_create(struct zcoll_event **event)
{
	if (!event)
		return zcoll_check_pointer("event_create", "the result pointer",
					   event);
	zcoll_process_init();
	*event = zcoll_event_get(calloc(1, sizeof(**event)));
	return *event ? 0 : zcoll_no_memory();
}

int zcoll_event_destroy(struct zcoll_event *event)
{
	zcoll_event_put(event);
	return 0;
}

int zcoll_event_record(struct zcoll_event *event, struct zcoll_stream *stream)
{
	int err = check_both("event_record", stream, event);

	if (!err)
		zcoll_scheduler_record(event, stream);
	return err;
}

int zcoll_event_query(struct zcoll_event *event)
{
	return zcoll_check_pointer("event_query", "the event", event) ?:
		       zcoll_op_wait(&event->latest.op, 0);
}

int zcoll_event_wait(struct zcoll_event *event, uint64_t timeout_ms)
{
	return zcoll_check_pointer("event_wait", "the event", event) ?:
		       zcoll_op_wait(&event->latest.op, ms_to_ns(timeout_ms));
}
