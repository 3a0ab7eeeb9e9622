// SPDX-License-Identifier: MIT
/*
 * The Fortran entry points that would otherwise go straight to PMPI_ functions:
 * all of Open MPI's, and those of MPICH's mpi_f08 that have no buffer. MPICH's
 * others call the C entry points. In mpi_f08 a handle is a structure of one
 * integer, and the error argument may be absent. Waits and tests need nothing here; see
 * requests.c.
 */
#include <pthread.h>

#include "mpi/calls/fast_path.h"
#include "mpi/entry/signatures.h"
#include "mpi/lifetime.h"
#include "mpi/report/stats.h"
#include "mpi/setup/presence.h"

#ifdef FAMILY_STANDARD
/* Fortran reaches the standard ABI through its C functions. */
handle type_from_fortran(int type)
{
	return type;
}
#else

static struct {
	bool usable;
	handle (*comm)(int);
	handle (*type)(int);
	handle (*op)(int);
	handle (*info)(int);
	handle (*request)(int);
	int (*request_to_fortran)(handle);
	const void *in_place;
	const void *bottom;
} fortran;

#ifndef FAMILY_MPICH
static void bind_fortran(void)
{
	int64_t size = 0;

	if (!host_usable())
		return;
	fortran.comm = host_symbol("PMPI_Barrier", "PMPI_Comm_f2c");
	fortran.type = host_symbol("PMPI_Barrier", "PMPI_Type_f2c");
	fortran.op = host_symbol("PMPI_Barrier", "PMPI_Op_f2c");
	fortran.info = host_symbol("PMPI_Barrier", "PMPI_Info_f2c");
	fortran.request = host_symbol("PMPI_Barrier", "PMPI_Request_f2c");
	fortran.request_to_fortran =
		host_symbol("PMPI_Barrier", "PMPI_Request_c2f");
	fortran.in_place =
		host_symbol("pmpi_barrier_", "mpi_fortran_in_place_");
	fortran.bottom = host_symbol("pmpi_barrier_", "mpi_fortran_bottom_");
	host.Type_size_x(host.integer, &size);
	fortran.usable = size == sizeof(int) && fortran.comm && fortran.type &&
			 fortran.op && fortran.info && fortran.request &&
			 fortran.request_to_fortran && fortran.in_place &&
			 fortran.bottom;
}

static void *c_buffer(void *buffer)
{
	if (buffer == fortran.in_place)
		return ABI_IN_PLACE;
	return buffer == fortran.bottom ? NULL : buffer;
}
#else
static void bind_fortran(void)
{
	fortran.usable = host_usable();
}
#endif

static bool usable(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, bind_fortran);
	return fortran.usable;
}

#define TO_C(kind, value) IF_OPENMPI(fortran.kind(value), (handle)(value))

handle type_from_fortran(int type)
{
	return TO_C(type, type);
}

/* Returns as take() does, with the handle of a request in @request. */
static int attempt(struct args *args, int *request)
{
	int result = NOT_TRIED;

	if (args->form != PERSISTENT)
		result = args->form == BLOCKING ? fast_blocking(args) :
						  fast_nonblocking(args);
	if (likely(!result))
		stats_count(args, 1, args->began);
	else
		result = take(args, result);
	if (!result && request)
		*request =
			IF_OPENMPI(fortran.request_to_fortran(*args->request),
				   (int)*args->request);
	return result;
}

static void note_passed(struct args *args, int *request, int result)
{
	if (!load_relaxed(&stats_wanted))
		return;
	if (request && !result)
		*args->request = TO_C(request, *request);
	if (!passed(args, result) && request)
		*request =
			IF_OPENMPI(fortran.request_to_fortran(*args->request),
				   (int)*args->request);
}

/* clang-format off */
#define LIST(...) __VA_ARGS__

#ifdef FAMILY_MPICH
#define BINDINGS(DEFINE, name, ...) DEFINE(mpi_##name##_f08_, __VA_ARGS__)
#else
#define BINDINGS(DEFINE, name, ...) \
	DEFINE(mpi_##name##_, __VA_ARGS__) \
	DEFINE(mpi_##name##_f08_, __VA_ARGS__)
#endif

#define ATTEMPT(name, parameters, arguments, attempt) \
	EXPORT void name(LIST parameters, int *error); \
	void name(LIST parameters, int *error) \
	{ \
		int result = usable() ? attempt : PASS; \
 \
		if (result == PASS) \
			NEXT(name)(LIST arguments, error); \
		else if (error) \
			*error = result; \
	}

#define FREE_COMM(name, ...) \
	EXPORT void name(int *comm, int *error); \
	void name(int *comm, int *error) \
	{ \
		struct free_guard guard; \
 \
		comm_begin_free(&guard, usable() ? TO_C(comm, *comm) : 0); \
		NEXT(name)(comm, error); \
		comm_end_free(&guard); \
	}

/* Here each parameter and argument brings its own comma. */
#define NOTE(name, parameters, arguments, before, after) \
	EXPORT void name(LIST parameters int *error); \
	void name(LIST parameters int *error) \
	{ \
		int absent = 0; \
 \
		error = error ?: &absent; \
		before; \
		NEXT(name)(LIST arguments error); \
		if (!*error) \
			after; \
	}

#define SET_NAME(name, ...) \
	EXPORT void name(int *comm, const char *text, int *error, size_t len); \
	void name(int *comm, const char *text, int *error, size_t len) \
	{ \
		NEXT(name)(comm, text, error, len); \
		if (usable() && !(error && *error)) \
			comm_note_name(TO_C(comm, *comm)); \
	}

#define ENTRY(...) BINDINGS(ATTEMPT, __VA_ARGS__)

ENTRY(alloc_mem, (intptr_t *bytes, int *info, void *pointer),
      (bytes, info, pointer), take_alloc_mem(*bytes, TO_C(info, *info), pointer))
BINDINGS(FREE_COMM, comm_free, )
BINDINGS(FREE_COMM, comm_disconnect, )
BINDINGS(SET_NAME, comm_set_name, )
BINDINGS(NOTE, init, (), (), presence_begin_init(), note_init(true))
BINDINGS(NOTE, init_thread, (int *wanted, int *given,), (wanted, given,),
	 presence_begin_init(), note_init(true))
BINDINGS(NOTE, finalize, (), (), begin_finalize(false),
	 note_finalize(false))
BINDINGS(NOTE, session_init, (int *info, int *handler, int *session,),
	 (info, handler, session,), begin_session(), note_session())
BINDINGS(NOTE, session_finalize, (int *session,), (session,),
	 begin_finalize(true), note_finalize(true))

#define VALUE_BUFFER(name) c_buffer(name)
#define VALUE_ARRAY(name) (name)
#define VALUE_COUNT(name) (*(int *)(name))
#define VALUE_RANK(name) (*(int *)(name))
#define VALUE_TYPE(name) type_from_fortran(*(int *)(name))
#define VALUE_OP(name) TO_C(op, *(int *)(name))

#define PARAMETER(kind, name, field) void *name,
#define FIELD(kind, name, field) args.field = VALUE_##kind(name);

#define PARAMETERS_BLOCKING int *comm
#define PARAMETERS_NONBLOCKING int *comm, int *request
#define PARAMETERS_PERSISTENT int *comm, int *info, int *request
#define ARGUMENTS_BLOCKING comm
#define ARGUMENTS_NONBLOCKING comm, request
#define ARGUMENTS_PERSISTENT comm, info, request
#define REQUEST_BLOCKING NULL
#define REQUEST_NONBLOCKING request
#define REQUEST_PERSISTENT request

#define COLLECTIVE(name, constant, signature, its_form) \
	EXPORT void name(SIGNATURE_##signature(PARAMETER) PARAMETERS_##its_form, \
			 int *error); \
	void name(SIGNATURE_##signature(PARAMETER) PARAMETERS_##its_form, int *error) \
	{ \
		int result = PASS; \
		struct args args; \
		handle made; \
		bool described = usable(); \
 \
		if (likely(described)) { \
			args_clear(&args); \
			SIGNATURE_##signature(FIELD) \
			args.call = CALL_##constant; \
			args.form = its_form; \
			args.binding = BINDING_FORTRAN; \
			args.comm = TO_C(comm, *comm); \
			args.request = &made; \
			args.began = stats_clock(); \
			result = attempt(&args, REQUEST_##its_form); \
		} \
		if (result == PASS) { \
			NEXT(name)(SIGNATURE_##signature(ARGUMENT) \
				   ARGUMENTS_##its_form, &result); \
			if (described) \
				note_passed(&args, REQUEST_##its_form, result); \
		} \
		if (error) \
			*error = result; \
	}

#define FORMS(constant, name, lower, signature, shape) \
	BINDINGS(COLLECTIVE, lower, constant, signature, BLOCKING) \
	BINDINGS(COLLECTIVE, i##lower, constant, signature, NONBLOCKING) \
	BINDINGS(COLLECTIVE, lower##_init, constant, signature, PERSISTENT)

#ifdef FAMILY_MPICH
FORMS(BARRIER, Barrier, barrier, BARRIER, 0)
#else
#define EXTENSION(constant, name, lower, signature, shape) \
	COLLECTIVE(mpix_##lower##_init_, constant, signature, PERSISTENT) \
	COLLECTIVE(mpix_##lower##_init_f08_, constant, signature, PERSISTENT)

COLLECTIVES(FORMS)
COLLECTIVES(EXTENSION)
ENTRY(free_mem, (void *pointer), (pointer), take_free_mem(pointer))
ATTEMPT(mpi_alloc_mem_cptr_, (intptr_t *bytes, int *info, void *pointer),
	(bytes, info, pointer), take_alloc_mem(*bytes, TO_C(info, *info), pointer))
#endif
/* clang-format on */
#endif /* FAMILY_STANDARD */
