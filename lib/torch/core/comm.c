// SPDX-License-Identifier: MIT
/* Making and ending communicators, and answering signals during their calls. */
#include "call.h"

#include <pthread.h>
#include <time.h>

static PyTypeObject *comm_type;
static LIST_HEAD(, comm) open_comms;
static unsigned int generation;
static unsigned long main_thread;
static struct wait *main_wait; /* the innermost; only that thread touches it */

static void enter_child(void)
{
	generation++;
	main_thread = (unsigned long)pthread_self();
	main_wait = NULL;
}

static bool on_main_thread(void)
{
	return (unsigned long)pthread_self() == main_thread;
}

bool comm_is_inherited(const struct comm *comm)
{
	return comm->generation != generation;
}

/* A short wait never takes the GIL. */
static int idle(void *unused)
{
	struct wait *wait = on_main_thread() ? main_wait : NULL;
	struct timespec time;
	uint64_t now;

	if (!wait || wait->raised || !wait->thread)
		return 0;
	clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
	now = time.tv_sec * UINT64_C(1000) + time.tv_nsec / 1000000;
	if (now < wait->due_ms)
		return 0;
	if (wait->due_ms) {
		PyEval_RestoreThread(wait->thread);
		/* A handler may wait for a request, which also comes here. */
		wait->thread = NULL;
		wait->raised = PyErr_CheckSignals();
		wait->thread = PyEval_SaveThread();
	}
	wait->due_ms = now + SIGNAL_PERIOD_MS;
	return wait->raised;
}

void wait_begin(struct wait *wait, struct comm *comm)
{
	*wait = (struct wait){ .comm = comm, .on_main = on_main_thread() };
	if (wait->on_main) {
		wait->outer = main_wait;
		main_wait = wait;
		comm->main_waits = true;
	}
	wait->thread = PyEval_SaveThread();
}

int wait_end(struct wait *wait, int result)
{
	PyEval_RestoreThread(wait->thread);
	if (wait->on_main) {
		main_wait = wait->outer;
		wait->comm->main_waits = false;
	}
	return wait->raised ? -1 : check(result);
}

static int check_open(const struct comm *comm, const char *op)
{
	if (comm_is_inherited(comm))
		return fail(
			ValueError,
			"%s: the communicator belongs to the process that forked this one",
			op);
	if (comm->closed)
		return fail(ValueError, "%s: the communicator is closed", op);
	return 0;
}

int comm_enter(struct comm *comm, const char *op)
{
	/* This may run Python, and so comes before the checks. */
	if (!STAILQ_EMPTY(&comm->dropped) && !comm_is_inherited(comm))
		calls_reap(comm);
	if (check_open(comm, op))
		return -1;
	if (comm->main_waits && on_main_thread())
		return fail(
			ValueError,
			"%s: a signal handler cannot use the communicator whose call it has interrupted",
			op);
	comm->users++;
	return 0;
}

static void destroy(struct comm *comm)
{
	struct zcoll_comm *gone = comm->comm;

	comm->comm = NULL;
	if (!comm_is_inherited(comm)) {
		PyThreadState *thread = PyEval_SaveThread();

		zcoll_destroy(gone);
		PyEval_RestoreThread(thread);
	}
	calls_reap(comm);
}

void comm_leave(struct comm *comm)
{
	if (!--comm->users && comm->closed && comm->comm)
		destroy(comm);
}

static void close_comm(struct comm *comm)
{
	if (comm->closed)
		return;
	comm->closed = true;
	LIST_REMOVE(comm, link);
	if (comm->users && !comm_is_inherited(comm))
		zcoll_abort(comm->comm);
	else
		destroy(comm);
}

static void dealloc(PyObject *object)
{
	close_comm((struct comm *)object);
	calls_reap((struct comm *)object);
	free_object(object);
}

/* Takes over @made, which may be NULL. */
static PyObject *wrap(struct zcoll_comm *made)
{
	struct comm *comm;

	if (!made)
		return none();
	comm = (struct comm *)PyType_GenericAlloc(comm_type, 0);
	if (!comm) {
		zcoll_destroy(made);
		return NULL;
	}
	zcoll_set_idle(made, idle, NULL);
	comm->comm = made;
	comm->generation = generation;
	comm->rank = zcoll_rank(made);
	comm->size = zcoll_size(made);
	STAILQ_INIT(&comm->dropped);
	LIST_INSERT_HEAD(&open_comms, comm, link);
	return &comm->object;
}

static int take_id(const char *text, struct zcoll_id *id)
{
	size_t length = strlen(text);

	if (length >= sizeof(id->text))
		return fail(ValueError, "that is not an id: it is too long");
	memcpy(id->text, text, length + 1);
	return 0;
}

static PyObject *init(PyObject *module, PyObject *args)
{
	struct zcoll_init_opts opts = { .size = sizeof(opts) };
	struct zcoll_id id = { 0 };
	struct zcoll_comm *made;
	PyThreadState *thread;
	PyObject *timeout;
	const char *text;
	int err;

	if (!PyArg_ParseTuple(args, "ziiOzz:init", &text, &opts.rank,
			      &opts.nr_ranks, &timeout, &opts.paths,
			      &opts.name) ||
	    take_limit(timeout, &opts.timeout_ms) ||
	    (text && take_id(text, &id)))
		return NULL;
	opts.id = text ? &id : NULL;
	thread = PyEval_SaveThread();
	err = zcoll_init(&made, &opts);
	PyEval_RestoreThread(thread);
	return check(err) ? NULL : wrap(made);
}

static PyObject *derive(struct comm *comm, PyObject *args)
{
	struct zcoll_init_opts opts = { .size = sizeof(opts) };
	struct zcoll_comm *made = NULL;
	const char *op, *text = NULL;
	int first = 0, second = 0, err;
	struct zcoll_id id = { 0 };
	PyObject *timeout;
	struct wait wait;

	if (!PyArg_ParseTuple(args, "sOz|iiz", &op, &timeout, &opts.name,
			      &first, &second, &text) ||
	    (text && take_id(text, &id)) ||
	    take_limit(timeout, &opts.timeout_ms) || comm_enter(comm, op))
		return NULL;
	wait_begin(&wait, comm);
	if (!strcmp(op, "split"))
		err = zcoll_split(comm->comm, first, second, &made, &opts);
	else if (!strcmp(op, "grow"))
		err = zcoll_grow(comm->comm, text ? &id : NULL, first, second,
				 &made, &opts);
	else if (!strcmp(op, "shrink"))
		err = zcoll_shrink(comm->comm, &made, &opts);
	else
		err = zcoll_dup(comm->comm, &made, &opts);
	if (!err && wait.raised)
		zcoll_destroy(made);
	err = wait_end(&wait, err);
	comm_leave(comm);
	return err ? NULL : wrap(made);
}

static PyObject *close_method(struct comm *comm, PyObject *unused)
{
	close_comm(comm);
	return none();
}

static PyObject *abort_method(struct comm *comm, PyObject *unused)
{
	if (check_open(comm, "abort") || check(zcoll_abort(comm->comm)))
		return NULL;
	return none();
}

static PyObject *check_method(struct comm *comm, PyObject *unused)
{
	if (check_open(comm, "check") || check(zcoll_async_error(comm->comm)))
		return NULL;
	return none();
}

static PyObject *place(struct comm *comm, PyObject *unused)
{
	return Py_BuildValue("ii", comm->rank, comm->size);
}

static int set_count(PyObject *dict, const char *name, uint64_t count)
{
	PyObject *value = PyLong_FromUnsignedLongLong(count);
	int err = value ? PyDict_SetItemString(dict, name, value) : -1;

	Py_XDECREF(value);
	return err;
}

static PyObject *stats(struct comm *comm, PyObject *unused)
{
	struct zcoll_stats counts = { .size = sizeof(counts) };
	PyObject *dict;
	int err;

	if (check_open(comm, "stats") ||
	    check(zcoll_get_stats(comm->comm, &counts)))
		return NULL;
	dict = PyDict_New();
	err = !dict || set_count(dict, "calls", counts.calls);
	for (int i = 0; !err && zcoll_path_name(i); i++)
		err = set_count(dict, zcoll_path_name(i), counts.bytes[i]);
	if (err || set_count(dict, "remote", counts.remote))
		Py_CLEAR(dict);
	return dict;
}

static PyObject *create_id(PyObject *module, PyObject *unused)
{
	struct zcoll_id id;

	return check(zcoll_id_create(&id)) ? NULL :
					     PyUnicode_FromString(id.text);
}

static PyObject *grow_id(struct comm *comm, PyObject *unused)
{
	struct zcoll_id id;

	if (check_open(comm, "grow_id") ||
	    check(zcoll_grow_id_create(comm->comm, &id)))
		return NULL;
	return PyUnicode_FromString(id.text);
}

static PyObject *close_all(PyObject *module, PyObject *unused)
{
	while (!LIST_EMPTY(&open_comms)) {
		struct comm *comm = LIST_FIRST(&open_comms);

		Py_INCREF(&comm->object);
		close_comm(comm);
		Py_DECREF(&comm->object);
	}
	return none();
}

static int find_main_thread(void)
{
	PyObject *ident = PyObject_CallFunction(interop.main_thread, NULL);

	if (!ident)
		return -1;
	main_thread = PyLong_AsUnsignedLong(ident);
	Py_DECREF(ident);
	if (pthread_atfork(NULL, NULL, enter_child))
		PyErr_NoMemory();
	return PyErr_Occurred() ? -1 : 0;
}

int add_comm(PyObject *module)
{
	static PyMethodDef methods[] = {
		{ "collective", METHOD(call_collective), METH_FASTCALL, NULL },
		{ "messages", METHOD(call_messages), METH_FASTCALL, NULL },
		{ "derive", METHOD(derive), METH_VARARGS, NULL },
		{ "grow_id", METHOD(grow_id), METH_NOARGS, NULL },
		{ "close", METHOD(close_method), METH_NOARGS, NULL },
		{ "abort", METHOD(abort_method), METH_NOARGS, NULL },
		{ "check", METHOD(check_method), METH_NOARGS, NULL },
		{ "place", METHOD(place), METH_NOARGS, NULL },
		{ "stats", METHOD(stats), METH_NOARGS, NULL },
		{ 0 },
	};
	static PyType_Slot slots[] = {
		{ Py_tp_methods, methods },
		{ Py_tp_dealloc, dealloc },
		{ 0 },
	};
	static PyMethodDef functions[] = {
		{ "init", init, METH_VARARGS, NULL },
		{ "create_id", create_id, METH_NOARGS,
		  "create_id()\n--\n\n"
		  "A secret that names one communicator, for all of its ranks' init()." },
		{ "close_all", close_all, METH_NOARGS, NULL },
		{ 0 },
	};

	comm_type = add_type(module, "zcoll._core.Handle", sizeof(struct comm),
			     slots);
	if (!comm_type || find_main_thread())
		return -1;
	return PyModule_AddFunctions(module, functions);
}
