// SPDX-License-Identifier: MIT
/* The module zcoll._core, and conversions that its parts share. */
#include "module.h"

struct interop interop;

int check(int result)
{
	const char *text = result < 0 ? zcoll_last_error() : NULL;
	PyObject *error;

	if (!text)
		return result;
	error = PyObject_CallFunction(interop.exception, "iy", -result, text);
	if (error) {
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
		Py_DECREF(error);
	}
	return -1;
}

int take_int(PyObject *object, int *value)
{
	long wide = PyLong_AsLong(object);

	if (wide == -1 && PyErr_Occurred())
		return -1;
	if (wide < INT_MIN || wide > INT_MAX)
		return fail(ValueError, "%ld is out of range", wide);
	*value = (int)wide;
	return 0;
}

int take_timeout(PyObject *object, uint64_t otherwise, uint64_t *ms)
{
	double wanted;

	*ms = otherwise;
	if (object == Py_None)
		return 0;
	wanted = PyFloat_AsDouble(object) * 1000;
	if (PyErr_Occurred())
		return -1;
	if (!(wanted >= 0))
		return fail(ValueError, "%R is not a timeout", object);
	*ms = wanted < 1e15 ? (uint64_t)wanted : ZCOLL_FOREVER;
	if (*ms != ZCOLL_FOREVER && (double)*ms < wanted)
		++*ms;
	return 0;
}

int take_limit(PyObject *object, uint64_t *ms)
{
	if (take_timeout(object, 0, ms))
		return -1;
	if (!*ms && object != Py_None)
		return fail(ValueError, "the timeout must be positive");
	return 0;
}

PyTypeObject *add_type(PyObject *module, const char *name, int size,
		       PyType_Slot *slots)
{
	PyType_Spec spec = {
		.name = name,
		.basicsize = size,
		.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
		.slots = slots,
	};
	PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);

	if (type && PyModule_AddType(module, type))
		Py_CLEAR(type);
	return type;
}

void free_object(PyObject *object)
{
	PyObject *type = (PyObject *)Py_TYPE(object);

	PyObject_Free(object);
	Py_DECREF(type);
}

static bool find_interop(void)
{
	PyObject *from = PyImport_ImportModule("zcoll._interop");

#define FIND(name) (interop.name = PyObject_GetAttrString(from, #name))
	return from && FIND(Envelope) && FIND(exception) && FIND(export) &&
	       FIND(main_thread);
}

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "zcoll._core",
	.m_size = -1,
};

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
	PyObject *module = find_interop() ? PyModule_Create(&definition) : NULL;

	if (module &&
	    (PyModule_AddStringConstant(module, "VERSION", zcoll_version()) ||
	     add_calls(module) || add_comm(module) || add_loader(module) ||
	     add_memory(module) || add_request(module)))
		Py_CLEAR(module);
	return module;
}
