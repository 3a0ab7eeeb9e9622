// SPDX-License-Identifier: MIT
/*
 * The C entry points of the collectives, in all their forms. Handles arrive in whole
 * registers, so that those of any family pass through intact.
 */
#include "mpi/calls/fast_path.h"
#include "mpi/entry/signatures.h"
#include "mpi/report/stats.h"

static ALWAYS_INLINE int count_taken(enum call call, enum form form,
				     uint64_t began)
{
	if (unlikely(began))
		stats_add(call, form, TAKEN, 1, began);
	return 0;
}

/* clang-format off */
#define C_BUFFER(count_t) const void *
#define C_ARRAY(count_t) const void *
#define C_COUNT(count_t) count_t
#define C_RANK(count_t) int
#define C_TYPE(count_t) uintptr_t
#define C_OP(count_t) uintptr_t

#define PARAMETER_C(kind, name, field) C_##kind(int) name,
#define PARAMETER_LARGE(kind, name, field) C_##kind(int64_t) name,
#define FIELD(kind, name, field) .field = (name),
#define SET_FIELD(kind, name, field) args.field = (name);

#define PARAMETERS_BLOCKING uintptr_t comm
#define PARAMETERS_NONBLOCKING uintptr_t comm, handle *request
#define PARAMETERS_PERSISTENT uintptr_t comm, uintptr_t info, handle *request
#define ARGUMENTS_BLOCKING comm
#define ARGUMENTS_NONBLOCKING comm, request
#define ARGUMENTS_PERSISTENT comm, info, request
#define REQUEST_BLOCKING NULL
#define REQUEST_NONBLOCKING request
#define REQUEST_PERSISTENT request

#define ENTRY(name, constant, signature, its_form, its_binding) \
	EXPORT int name(SIGNATURE_##signature(PARAMETER_##its_binding) \
			PARAMETERS_##its_form); \
	int name(SIGNATURE_##signature(PARAMETER_##its_binding) PARAMETERS_##its_form) \
	{ \
		uint64_t began = stats_clock(); \
		int result = NOT_TRIED; \
		struct args args; \
 \
		if ((its_form) == BLOCKING) { \
			struct args own = { SIGNATURE_##signature(FIELD) \
				.call = CALL_##constant, .comm = comm }; \
 \
			result = fast_blocking(&own); \
		} \
		if ((its_form) == BLOCKING && likely(!result)) \
			return count_taken(CALL_##constant, its_form, began); \
		args_clear(&args); \
		SIGNATURE_##signature(SET_FIELD) \
		args.call = CALL_##constant; \
		args.form = its_form; \
		args.binding = BINDING_##its_binding; \
		args.comm = comm; \
		args.request = REQUEST_##its_form; \
		args.began = began; \
		if ((its_form) == NONBLOCKING) \
			result = fast_nonblocking(&args); \
		if (!result) \
			return count_taken(CALL_##constant, its_form, began); \
		result = take(&args, result); \
		if (result != PASS) \
			return result; \
		return passed(&args, NEXT(name)(SIGNATURE_##signature(ARGUMENT) \
						ARGUMENTS_##its_form)); \
	}

#define FORMS(constant, name, lower, signature, suffix, binding) \
	ENTRY(MPI_##name##suffix, constant, signature, BLOCKING, binding) \
	ENTRY(MPI_I##lower##suffix, constant, signature, NONBLOCKING, binding) \
	ENTRY(MPI_##name##_init##suffix, constant, signature, PERSISTENT, binding)

#define PLAIN(constant, name, lower, signature, shape) \
	FORMS(constant, name, lower, signature, , C)

COLLECTIVES(PLAIN)

#ifdef FAMILY_OPENMPI
/* Version 4 has the persistent forms as an extension. */
#define EXTENSION(constant, name, lower, signature, shape) \
	ENTRY(MPIX_##name##_init, constant, signature, PERSISTENT, C)

COLLECTIVES(EXTENSION)
#else
#define WITH_LARGE_COUNTS(constant, name, lower, signature, shape) \
	FORMS(constant, name, lower, signature, _c, LARGE)

COLLECTIVES_WITH_DATA(WITH_LARGE_COUNTS)
#endif
/* clang-format on */
