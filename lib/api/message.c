// SPDX-License-Identifier: MIT
/* Entry points: point-to-point. */
#include "api/message.h"
#include "api/check.h"
#include "comm/submit.h"
#include "p2p/immediate.h"

#define MAX_MESSAGES (1 << 20)
#define MAX_SPANS (1 << 24)

static int check_spans(const char *op, const char *which,
		       const struct zcoll_message *message)
{
	size_t total = 0;
	int err = 0;

	if (!message->spans || message->nr_spans > MAX_SPANS)
		return zcoll_error(-EINVAL,
				   "%s: expected an array of at most %d spans",
				   op, MAX_SPANS);
	for (size_t i = 0; !err && i < message->nr_spans; i++) {
		const struct zcoll_span *span = &message->spans[i];

		err = zcoll_check_buffer(op, which, span->ptr, span->count,
					 message->type);
		total += span->count;
		if (!err && total > ZCOLL_MAX_BUFFER_BYTES >>
				    zcoll_type_shift(message->type))
			err = zcoll_error(
				-EINVAL,
				"%s: the spans add up to more than any buffer holds",
				op);
	}
	return err;
}

static int check_message(const char *op, const struct zcoll_comm *comm,
			 const struct zcoll_message *message)
{
	bool sends = message->direction == ZCOLL_SEND;
	const char *which = sends ? "input" : "output";
	int err = zcoll_check_type(op, message->type);

	if (err)
		return err;
	if ((unsigned int)message->direction > ZCOLL_RECV_EXACT)
		return zcoll_error(-EINVAL, "%s: %d is not a direction", op,
				   message->direction);
	if (message->peer >= comm->size ||
	    message->peer < (sends ? 0 : ZCOLL_ANY_SOURCE))
		return zcoll_error(-EINVAL,
				   "%s: peer %d is not a rank from 0 to %d", op,
				   message->peer, comm->size - 1);
	if (message->tag < (sends ? 0 : ZCOLL_ANY_TAG))
		return zcoll_error(-EINVAL, "%s: tag %d is negative", op,
				   message->tag);
	if (message->nr_spans)
		return check_spans(op, which, message);
	return zcoll_check_buffer(op, which, message->ptr, message->count,
				  message->type);
}

int zcoll_exchange(const char *op, struct zcoll_comm *comm,
		   const struct zcoll_message *messages, size_t nr,
		   const struct zcoll_opts *user)
{
	struct zcoll_op_options options;
	struct zcoll_opts opts;
	int err = zcoll_check_comm(op, comm) ?:
			  zcoll_take_opts(op, comm, user, &opts, &options);

	if (err)
		return err;
	if (nr > MAX_MESSAGES || (nr && !messages))
		return zcoll_error(
			-EINVAL, "%s: expected an array of at most %d messages",
			op, MAX_MESSAGES);
	for (size_t i = 0; i < nr; i++) {
		err = check_message(op, comm, &messages[i]);
		if (err && nr > 1)
			zcoll_set_error("%s, in message %zu",
					zcoll_last_error(), i);
		if (err)
			return err;
	}
	return zcoll_comm_batch(comm, op, messages, nr, &options, &opts);
}

/* Whether a call with no options may try the short path. */
static bool is_plain(const char *op, const struct zcoll_comm *comm,
		     const struct zcoll_message *message)
{
	return !zcoll_check_comm(op, comm) && comm->plain &&
	       !(ZCOLL_TRACING && zcoll_trace_switched_on(&comm->trace)) &&
	       !check_message(op, comm, message);
}

int zcoll_send(struct zcoll_comm *comm, const void *in, size_t count,
	       enum zcoll_type type, int peer, int tag,
	       const struct zcoll_opts *opts)
{
	const struct zcoll_message message = {
		.direction = ZCOLL_SEND,
		.peer = peer,
		.tag = tag,
		.type = type,
		.ptr = (void *)in,
		.count = count,
	};

	if (!opts && is_plain("send", comm, &message) &&
	    zcoll_send_immediate(comm, &message))
		return 0;
	return zcoll_exchange("send", comm, &message, 1, opts);
}

int zcoll_recv(struct zcoll_comm *comm, void *out, size_t count,
	       enum zcoll_type type, int peer, int tag,
	       struct zcoll_envelope *envelope, const struct zcoll_opts *opts)
{
	const struct zcoll_message message = {
		.direction = ZCOLL_RECV,
		.peer = peer,
		.tag = tag,
		.type = type,
		.ptr = out,
		.count = count,
		.envelope = envelope,
	};

	if (!opts && is_plain("recv", comm, &message) &&
	    zcoll_receive_immediate(comm, &message))
		return 0;
	return zcoll_exchange("recv", comm, &message, 1, opts);
}

int zcoll_batch(struct zcoll_comm *comm, const struct zcoll_message *messages,
		size_t nr, const struct zcoll_opts *opts)
{
	return zcoll_exchange("batch", comm, messages, nr, opts);
}
