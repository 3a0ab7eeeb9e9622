// SPDX-License-Identifier: MIT
/* zcoll_alloc() memory as a buffer. */
#include "module.h"

struct memory {
	PyObject object;
	void *ptr;
	Py_ssize_t bytes;
};

static PyTypeObject *memory_type;

static int get_buffer(PyObject *object, Py_buffer *view, int flags)
{
	struct memory *memory = (struct memory *)object;

	return PyBuffer_FillInfo(view, object, memory->ptr, memory->bytes, 0,
				 flags);
}

static void dealloc(PyObject *object)
{
	zcoll_free(((struct memory *)object)->ptr);
	free_object(object);
}

static PyObject *alloc(PyObject *module, PyObject *args, PyObject *named)
{
	static char *names[] = { "nbytes", "copy_on_fork", NULL };
	struct memory *memory;
	PyObject *view = NULL;
	Py_ssize_t bytes;
	int copy = 0;

	if (!PyArg_ParseTupleAndKeywords(args, named, "n|$p:alloc", names,
					 &bytes, &copy))
		return NULL;
	if (bytes < 0)
		return PyErr_Format(PyExc_ValueError,
				    "zcoll: cannot allocate %zd bytes", bytes);
	memory = (struct memory *)PyType_GenericAlloc(memory_type, 0);
	if (!memory)
		return NULL;
	memory->bytes = bytes;
	/* Even an empty buffer needs an address. */
	if (!check(zcoll_alloc_flags(&memory->ptr, bytes ?: 1,
				     copy ? ZCOLL_ALLOC_COPY_ON_FORK : 0)))
		view = PyMemoryView_FromObject(&memory->object);
	Py_DECREF(&memory->object);
	return view;
}

int add_memory(PyObject *module)
{
	static PyType_Slot slots[] = {
		{ Py_bf_getbuffer, get_buffer },
		{ Py_tp_dealloc, dealloc },
		{ 0 },
	};
	static PyMethodDef functions[] = {
		{ "alloc", METHOD(alloc), METH_VARARGS | METH_KEYWORDS,
		  "alloc(nbytes, *, copy_on_fork=False)\n--\n\n"
		  "Uncleared memory that the node's other ranks read in place.\n\n"
		  "A forked child shares it, unless copy_on_fork is set." },
		{ 0 },
	};

	memory_type = add_type(module, "zcoll._core.Memory",
			       sizeof(struct memory), slots);
	return memory_type ? PyModule_AddFunctions(module, functions) : -1;
}
