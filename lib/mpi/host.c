// SPDX-License-Identifier: MIT
/* Finding the host MPI library at run time, and making error codes for it. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/host.h"
#include "mpi/report.h"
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

static void bind_host(void)
{
	const char *lacks = NULL;

	/* Serial stand-ins for MPI have no profiling names. */
	if (!host_symbol("PMPI_Barrier", "PMPI_Barrier"))
		return;
	if (!host_symbol("PMPI_Barrier", ABI_SYMBOL)) {
		notice("this program's MPI is not " ABI_FAMILY
		       ", so all calls pass through: try libzcoll-" PICK(
			       "mpich", "openmpi") ".so");
		return;
	}
#define BIND_FUNCTION(name, ...)                                \
	host.name = host_symbol("PMPI_Barrier", "PMPI_" #name); \
	lacks = host.name ? lacks : #name;
#define BIND_OBJECT(name, word, constant, field)  \
	host.field = HOST_HANDLE(word, constant); \
	lacks = host.field ? lacks : #name;
	HOST_FUNCTIONS(BIND_FUNCTION)
	ABI_OBJECTS(BIND_OBJECT)
	if (lacks) {
		notice("this " ABI_FAMILY
		       " lacks MPI_%s, so all calls pass through",
		       lacks);
		return;
	}
	/* It has entry points that we would not see. */
	if (PICK(host_symbol("PMPI_Barrier", "PMPI_Bcast_c"), false)) {
		notice("this Open MPI is newer than version 5, so all calls pass through");
		return;
	}
	SESSION_FUNCTIONS(BIND_FUNCTION)
	host.tolerates_faults =
		PICK(host_symbol("PMPI_Barrier", "ompi_ftmpi_enabled"), NULL);
	types_bind();
	report_start();
	usable = true;
}

bool host_usable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, bind_host);
	return usable;
}

static int has_name(struct dl_phdr_info *info, size_t size, void *name)
{
	(void)size;
	return !!strstr(info->dlpi_name, name);
}

bool host_has_loaded(const char *name)
{
	return dl_iterate_phdr(has_name, (void *)name);
}

bool host_has_world(void)
{
	int begun = 0, ended = 0;

	host.Initialized(&begun);
	host.Finalized(&ended);
	return begun && !ended;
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
	if (PICK(!first_few, true) || host.Add_error_code(class, &code) ||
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
