// SPDX-License-Identifier: MIT
/* Finding the host MPI library at run time, and making error codes for it. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/host.h"
#include "mpi/report/notice.h"
#include "mpi/report/stats.h"
#include "mpi/types.h"

/* The host never frees a code, and a failed communicator fails every call. */
#define MAX_ERROR_CODES 16

struct host host;
static bool usable;

struct search {
	unsigned int skip;
	char path[4096];
};

static int copy_path(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;

	(void)size;
	if (search->skip--)
		return 0;
	snprintf(search->path, sizeof(search->path), "%s", info->dlpi_name);
	return 1;
}

static bool is_ours(const void *symbol)
{
	Dl_info ours, theirs;

	return dladdr(&host, &ours) && dladdr(symbol, &theirs) &&
	       ours.dli_fbase == theirs.dli_fbase;
}

/*
 * Finds libraries that were loaded with RTLD_LOCAL. The first object that sees
 * @neighbour is the one whose dlopen() brought it in, so we look where that
 * library's own references look. It stays open, since we keep the address.
 */
static void *find_local(const char *neighbour, const char *name)
{
	for (unsigned int index = 1;; index++) {
		struct search search = { .skip = index };
		void *object, *symbol;

		if (!dl_iterate_phdr(copy_path, &search))
			return NULL;
		object = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
		if (!object)
			continue;
		symbol = dlsym(object, neighbour);
		if (symbol && !is_ours(symbol))
			return dlsym(object, name);
		dlclose(object);
	}
}

void *host_symbol(const char *neighbour, const char *name)
{
	return dlsym(RTLD_DEFAULT, name) ?: find_local(neighbour, name);
}

void *host_function(const char *name)
{
	void *function = host_symbol("PMPI_Barrier", name);

	if (function && is_ours(function))
		return dlsym(RTLD_NEXT, name) ?:
						find_local("PMPI_Barrier", name);
	return function;
}

void *host_find_next(const char *name, void **cache)
{
	void *next = dlsym(RTLD_NEXT, name) ?: find_local(name, name);

	if (!next) {
		notice("%s was called, but no MPI library in this process has it",
		       name);
		abort();
	}
	store_release(cache, next);
	return next;
}

/* The name of the adapter that suits the host. A library of another ABI answers -1. */
static const char *family_of_host(void)
{
	int (*get_version)(int *, int *) =
		host_function("PMPI_Abi_get_version");
	int major = -1, minor;

	if (get_version && !get_version(&major, &minor) && major == 1)
		return "mpi-abi";
	if (host_symbol("PMPI_Barrier", "ompi_mpi_comm_world"))
		return "openmpi";
	return host_symbol("PMPI_Barrier", "MPIR_Dup_fn") ? "mpich" : NULL;
}

static void bind_host(void)
{
	const char *lacks = NULL, *family;

	/* Serial stand-ins for MPI have no profiling names. */
	if (!host_symbol("PMPI_Barrier", "PMPI_Barrier"))
		return;
	family = family_of_host();
	if (!family) {
		notice("this program's MPI has an ABI that we do not know, so all calls pass through");
		return;
	}
	if (strcmp(family, PICK("openmpi", "mpich", "mpi-abi")) != 0) {
		notice("this program's MPI is not " ABI_FAMILY
		       ", so all calls pass through: try libzcoll-%s.so",
		       family);
		return;
	}
#define BIND_FUNCTION(name, ...)                  \
	host.name = host_function("PMPI_" #name); \
	lacks = host.name ? lacks : #name;
#define BIND_OBJECT(name, word, mpich, standard, field)  \
	host.field = HOST_HANDLE(word, mpich, standard); \
	lacks = host.field ? lacks : #name;
	HOST_FUNCTIONS(BIND_FUNCTION)
	ABI_OBJECTS(BIND_OBJECT)
	if (lacks) {
		notice("this MPI lacks MPI_%s, so all calls pass through",
		       lacks);
		return;
	}
	/* It has entry points that we would not see. */
	if (IF_OPENMPI(host_function("PMPI_Bcast_c"), false)) {
		notice("this Open MPI is newer than version 5, so all calls pass through");
		return;
	}
	NEWER_FUNCTIONS(BIND_FUNCTION)
	host.tolerates_faults = IF_OPENMPI(
		host_symbol("PMPI_Barrier", "ompi_ftmpi_enabled"), NULL);
	types_bind();
	stats_start();
	usable = true;
}

bool host_usable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, bind_host);
	return usable;
}

bool host_has_world(void)
{
	int begun = 0, ended = 0;

	host.Initialized(&begun);
	host.Finalized(&ended);
	return begun && !ended;
}

bool host_is_threaded(void)
{
	int level = 0;

	return host_has_world() && !host.Query_thread(&level) &&
	       level == ABI_THREAD_MULTIPLE;
}

static bool errors_are_fatal(handle comm)
{
	handle handler;
	bool fatal;

	if (host.Comm_get_errhandler(comm, &handler))
		return false;
	fatal = handler == host.errors_are_fatal;
	host.Errhandler_free(&handler);
	return fatal;
}

/* MPICH garbles the text of a code that is added to a class of its own. */
int host_error_code(handle comm, int class, const char *message)
{
	static unsigned int made;
	bool first_few = __atomic_fetch_add(&made, 1, __ATOMIC_RELAXED) <
			 MAX_ERROR_CODES;
	char text[ABI_MAX_ERROR_STRING];
	int code;

	snprintf(text, sizeof(text), "zcoll: %s", message);
	if (IF_OPENMPI(!first_few, true) || host.Add_error_code(class, &code) ||
	    host.Add_error_string(code, text))
		code = class;
	/* Open MPI 4 sometimes loses the report of its own fatal handler. */
	if ((code == class && first_few) || errors_are_fatal(comm))
		notice("%s", message);
	return code;
}

void *host_must_alloc(handle comm, size_t bytes)
{
	void *memory = calloc(1, bytes);

	if (!memory) {
		notice("out of memory while setting up an MPI communicator");
		host.Abort(comm, 1);
		abort();
	}
	return memory;
}

int host_copy_nothing(handle key, int keyval, void *extra, void *value,
		      void *copy, int *copied)
{
	(void)key, (void)keyval, (void)extra, (void)value, (void)copy;
	*copied = 0;
	return 0;
}
