/* SPDX-License-Identifier: MIT */
/*
 * What all files of the extension zcoll._core share. It keeps to CPython's limited
 * API, and the GIL guards all of its state. A function that fails sets a Python
 * exception, and returns -1 or NULL.
 */
#ifndef ZCOLL_PYTHON_MODULE_H
#define ZCOLL_PYTHON_MODULE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <zcoll/zcoll.h>

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* Sets an exception, and is -1. */
#define fail(type, format, ...) \
	(PyErr_Format(PyExc_##type, "zcoll: " format, ##__VA_ARGS__), -1)

/* What zcoll/_interop.py has by these names. */
extern struct interop {
	PyObject *Envelope, *exception, *export, *main_thread;
} interop;

/* Python 3.12's Py_RETURN_NONE omits the reference that 3.11 needs. */
static inline PyObject *none(void)
{
	return Py_NewRef(Py_None);
}

/* Raises the library's last error if @result is negative; else returns it. */
int check(int result);

int take_int(PyObject *object, int *value);

/* Seconds, or None for @otherwise. */
int take_timeout(PyObject *object, uint64_t otherwise, uint64_t *ms);

/* The same for a timeout_ms of the options, in which 0 is the default. */
int take_limit(PyObject *object, uint64_t *ms);

/* Returns a borrowed reference, which lasts as long as the process. */
PyTypeObject *add_type(PyObject *module, const char *name, int size,
		       PyType_Slot *slots);

/* The end of a tp_dealloc. */
void free_object(PyObject *object);

/* Each adds its file's part to the module. */
int add_calls(PyObject *module);
int add_comm(PyObject *module);
int add_loader(PyObject *module);
int add_memory(PyObject *module);
int add_request(PyObject *module);

#endif /* ZCOLL_PYTHON_MODULE_H */
