/* SPDX-License-Identifier: MIT */
/* One operation, from its arguments to its result. */
#ifndef ZCOLL_PYTHON_CALL_H
#define ZCOLL_PYTHON_CALL_H

#include "buffer.h"
#include "comm.h"

/**
 * struct call - on the stack if it blocks, and else on the heap
 * @link: among its communicator's dropped calls
 * @send: the input, or the only buffer of a call in place
 * @recv: the output
 * @request: of a non-blocking call that has started
 * @envelope: the result, if it @receives
 * @blocks: the caller waits for it
 * @receives: it takes a message
 */
struct call {
	STAILQ_ENTRY(call) link;
	struct buffer send;
	struct buffer recv;
	struct zcoll_request *request;
	struct zcoll_envelope envelope;
	bool blocks;
	bool receives;
};

/* request.c */

/* Enters @comm. The call is *@room if @blocks is True. */
struct call *call_begin(struct comm *comm, const char *op, PyObject *blocks,
			struct call *room);

/* Points *@opts to @room, or to NULL where the library's fast path serves. */
int call_options(struct call *call, PyObject *timeout, struct zcoll_opts *room,
		 const struct zcoll_opts **opts);

/* Leaves @comm, and returns the call's result or its Request. */
PyObject *call_end(struct comm *comm, struct call *call, int err);

/* Frees dropped calls that have finished, in amortized constant time. */
void calls_reap(struct comm *comm);

/* call.c: methods of Handle; see _core.pyi */

PyObject *call_collective(struct comm *comm, PyObject *const *args,
			  Py_ssize_t nr);
PyObject *call_messages(struct comm *comm, PyObject *const *args,
			Py_ssize_t nr);

#endif /* ZCOLL_PYTHON_CALL_H */
