// SPDX-License-Identifier: MIT
/*
 * A call's life, and the type Request. A call holds its buffers until it is known
 * to have finished, whatever becomes of its Request.
 */
#include "call.h"

struct request {
	PyObject object;
	struct comm *comm;
	struct call *call;
};

static PyTypeObject *request_type;

static void put_buffers(struct call *call)
{
	buffer_put(&call->send);
	buffer_put(&call->recv);
}

/* In a forked child, nothing runs the parent's operations. */
static bool has_finished(const struct comm *comm, const struct call *call)
{
	return !call->request || comm_is_inherited(comm) ||
	       zcoll_test(call->request) != -EINPROGRESS;
}

static void free_call(const struct comm *comm, struct call *call)
{
	if (!comm_is_inherited(comm))
		zcoll_request_free(call->request);
	put_buffers(call);
	PyMem_Free(call);
}

/* Returns whether it had finished. */
static bool drop_call(struct comm *comm, struct call *call)
{
	if (has_finished(comm, call)) {
		free_call(comm, call);
		return true;
	}
	STAILQ_INSERT_TAIL(&comm->dropped, call, link);
	return false;
}

void calls_reap(struct comm *comm)
{
	struct call *call;

	while ((call = STAILQ_FIRST(&comm->dropped))) {
		STAILQ_REMOVE_HEAD(&comm->dropped, link);
		if (!drop_call(comm, call))
			break;
	}
}

struct call *call_begin(struct comm *comm, const char *op, PyObject *blocks,
			struct call *room)
{
	struct call *call;

	if (comm_enter(comm, op))
		return NULL;
	call = blocks == Py_True ? room : PyMem_Malloc(sizeof(*call));
	if (!call) {
		comm_leave(comm);
		PyErr_NoMemory();
		return NULL;
	}
	*call = (struct call){ .blocks = call == room };
	return call;
}

int call_options(struct call *call, PyObject *timeout, struct zcoll_opts *room,
		 const struct zcoll_opts **opts)
{
	*opts = NULL;
	if (call->blocks && timeout == Py_None)
		return 0;
	*room = (struct zcoll_opts){
		.size = sizeof(*room),
		.request = call->blocks ? NULL : &call->request,
	};
	*opts = room;
	return take_limit(timeout, &room->timeout_ms);
}

static PyObject *result_of(const struct call *call)
{
	const struct zcoll_envelope *envelope = &call->envelope;

	if (!call->receives)
		return none();
	return PyObject_CallFunction(
		interop.Envelope, "iin", envelope->rank, envelope->tag,
		(Py_ssize_t)(envelope->count / call->recv.parts));
}

static PyObject *new_request(struct comm *comm, struct call *call)
{
	struct request *request =
		(struct request *)PyType_GenericAlloc(request_type, 0);

	if (!request)
		return NULL;
	Py_INCREF(&comm->object);
	request->comm = comm;
	request->call = call;
	return &request->object;
}

PyObject *call_end(struct comm *comm, struct call *call, int err)
{
	PyObject *result = NULL;

	if (call->blocks) {
		put_buffers(call);
		result = err ? NULL : result_of(call);
	} else {
		result = err ? NULL : new_request(comm, call);
		if (!result)
			drop_call(comm, call);
	}
	comm_leave(comm);
	return result;
}

static int check_owner(const struct request *request)
{
	if (comm_is_inherited(request->comm))
		return fail(
			ValueError,
			"the request belongs to the process that forked this one");
	return 0;
}

/* Returns whether it has finished well, or -1. */
static int poll_request(struct request *request, uint64_t ms)
{
	int err = zcoll_test(request->call->request);

	if (err == -EINPROGRESS && ms) {
		PyThreadState *thread = PyEval_SaveThread();

		err = zcoll_wait(request->call->request, ms);
		PyEval_RestoreThread(thread);
	}
	if (err == -EINPROGRESS)
		return 0;
	err = check(err);
	put_buffers(request->call);
	return err ?: 1;
}

static PyObject *test(struct request *request, PyObject *unused)
{
	int done = check_owner(request) ?: poll_request(request, 0);

	return done < 0 ? NULL : PyBool_FromLong(done);
}

static PyObject *wait_method(struct request *request, PyObject *args,
			     PyObject *named)
{
	static char *names[] = { "timeout", NULL };
	PyObject *timeout = Py_None;
	uint64_t left;

	if (!PyArg_ParseTupleAndKeywords(args, named, "|O:wait", names,
					 &timeout) ||
	    take_timeout(timeout, ZCOLL_FOREVER, &left) || check_owner(request))
		return NULL;
	do {
		uint64_t ms = left < SIGNAL_PERIOD_MS ? left : SIGNAL_PERIOD_MS;
		int done = poll_request(request, ms);

		if (done)
			return done < 0 ? NULL : result_of(request->call);
		if (PyErr_CheckSignals())
			return NULL;
		left -= ms;
	} while (left);
	return PyErr_Format(PyExc_TimeoutError,
			    "zcoll: the operation has not finished");
}

static PyObject *cancel(struct request *request, PyObject *unused)
{
	if (check_owner(request) ||
	    (!request->comm->closed &&
	     check(zcoll_request_cancel(request->call->request))))
		return NULL;
	return none();
}

static void dealloc(PyObject *object)
{
	struct request *request = (struct request *)object;

	drop_call(request->comm, request->call);
	Py_DECREF(&request->comm->object);
	free_object(object);
}

int add_request(PyObject *module)
{
	static PyMethodDef methods[] = {
		{ "test", METHOD(test), METH_NOARGS,
		  "test($self)\n--\n\n"
		  "Whether the operation has finished. Raises its error, if any." },
		{ "wait", METHOD(wait_method), METH_VARARGS | METH_KEYWORDS,
		  "wait($self, timeout=None)\n--\n\n"
		  "Waits, and returns a receive's Envelope or else None.\n\n"
		  "After TimeoutError or Ctrl-C the operation goes on." },
		{ "cancel", METHOD(cancel), METH_NOARGS,
		  "cancel($self)\n--\n\n"
		  "Takes back a receive that has no message yet: wait() then gives ECANCELED." },
		{ 0 },
	};
	static PyType_Slot slots[] = {
		{ Py_tp_doc,
		  "An operation that Communicator.start has started." },
		{ Py_tp_methods, methods },
		{ Py_tp_dealloc, dealloc },
		{ 0 },
	};

	request_type = add_type(module, "zcoll.Request", sizeof(struct request),
				slots);
	return request_type ? 0 : -1;
}
