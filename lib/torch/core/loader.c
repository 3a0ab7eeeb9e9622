// SPDX-License-Identifier: MIT
/* The functions of <zcoll/loader.h>. */
#include "module.h"

#include <zcoll/loader.h>

#define QUERY(name)                                               \
	static PyObject *name(PyObject *module, PyObject *unused) \
	{                                                         \
		int value = check(zcoll_##name());                \
                                                                  \
		return value < 0 ? NULL : PyLong_FromLong(value); \
	}

QUERY(job_rank)
QUERY(job_size)
QUERY(worker_rank)
QUERY(worker_size)
QUERY(global_rank)
QUERY(global_size)

static PyObject *set(int (*setter)(int rank, int size), PyObject *args)
{
	int rank, size;

	if (!PyArg_ParseTuple(args, "ii", &rank, &size) ||
	    check(setter(rank, size)))
		return NULL;
	return none();
}

static PyObject *set_job(PyObject *module, PyObject *args)
{
	return set(zcoll_set_job, args);
}

static PyObject *set_worker(PyObject *module, PyObject *args)
{
	return set(zcoll_set_worker, args);
}

/* os.environ does not see what the library sets. */
static PyObject *job_origin(PyObject *module, PyObject *unused)
{
	return PyUnicode_DecodeFSDefault(getenv("ZCOLL_JOB_ORIGIN") ?: "");
}

static PyObject *shard(PyObject *module, PyObject *object)
{
	size_t items = PyLong_AsSize_t(object), first, count;

	if (PyErr_Occurred() || check(zcoll_shard(items, &first, &count)))
		return NULL;
	return Py_BuildValue("NN", PyLong_FromSize_t(first),
			     PyLong_FromSize_t(count));
}

int add_loader(PyObject *module)
{
	static PyMethodDef functions[] = {
		{ "job_rank", job_rank, METH_NOARGS, NULL },
		{ "job_size", job_size, METH_NOARGS, NULL },
		{ "worker_rank", worker_rank, METH_NOARGS, NULL },
		{ "worker_size", worker_size, METH_NOARGS, NULL },
		{ "global_rank", global_rank, METH_NOARGS, NULL },
		{ "global_size", global_size, METH_NOARGS, NULL },
		{ "set_job", set_job, METH_VARARGS, NULL },
		{ "set_worker", set_worker, METH_VARARGS, NULL },
		{ "job_origin", job_origin, METH_NOARGS, NULL },
		{ "shard", shard, METH_O, NULL },
		{ 0 },
	};

	return PyModule_AddFunctions(module, functions);
}
