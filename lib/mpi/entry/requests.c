// SPDX-License-Identifier: MIT
/*
 * The entry points that take requests. Each is also defined by its profiling name, as
 * Fortran bindings and other tools call that, and only we can complete a request of ours.
 */
#include "mpi/async/complete.h"

/* clang-format off */
#define DEFINE(name, parameters, arguments, attempt) \
	EXPORT int name parameters; \
	int name parameters \
	{ \
		int result = requests_exist() ? attempt : PASS; \
 \
		return result == PASS ? NEXT(name) arguments : result; \
	}

#define ENTRY(name, ...) \
	DEFINE(MPI_##name, __VA_ARGS__) \
	DEFINE(PMPI_##name, __VA_ARGS__)

#define COMPLETE(quorum, manner, ...) \
	complete(&(struct completion){ QUORUM_##quorum, MANNER_##manner, __VA_ARGS__ })

#define TESTS(all, any, some, manner) \
	ENTRY(all, (int nr, handle *requests, int *flag, void *statuses), \
	      (nr, requests, flag, statuses), \
	      COMPLETE(ALL, manner, nr, requests, flag, NULL, NULL, statuses)) \
	ENTRY(any, (int nr, handle *requests, int *index, int *flag, void *status), \
	      (nr, requests, index, flag, status), \
	      COMPLETE(ANY, manner, nr, requests, flag, index, NULL, status)) \
	SOME(some, manner)

#define SOME(name, manner) \
	ENTRY(name, (int nr, handle *requests, int *count, int *indices, void *statuses), \
	      (nr, requests, count, indices, statuses), \
	      COMPLETE(SOME, manner, nr, requests, NULL, count, indices, statuses))
/* clang-format on */

static int start_all(int nr, handle *keys)
{
	int first = 0, err = 0;

	while (keys && first < nr && !request_find(keys[first]))
		first++;
	if (!keys || first >= nr)
		return PASS;
	for (int i = 0; !err && i < nr; i++) {
		struct request *request = request_find(keys[i]);

		err = request ? request_start(request) : host.Start(&keys[i]);
	}
	return err;
}

static int free_request(handle *key)
{
	struct request *request = key ? request_find(*key) : NULL;

	return request ? request_free(request, key) : PASS;
}

static int free_op(handle *op)
{
	if (!op || !requests_keep_op(*op))
		return PASS;
	*op = host.op_null;
	return 0;
}

/* clang-format off */
ENTRY(Wait, (handle *request, void *status), (request, status),
      COMPLETE(ONE, WAIT, 1, request, NULL, NULL, NULL, status))
ENTRY(Waitall, (int nr, handle *requests, void *statuses), (nr, requests, statuses),
      COMPLETE(ALL, WAIT, nr, requests, NULL, NULL, NULL, statuses))
ENTRY(Waitany, (int nr, handle *requests, int *index, void *status),
      (nr, requests, index, status),
      COMPLETE(ANY, WAIT, nr, requests, NULL, index, NULL, status))
SOME(Waitsome, WAIT)
ENTRY(Test, (handle *request, int *flag, void *status), (request, flag, status),
      COMPLETE(ONE, TEST, 1, request, flag, NULL, NULL, status))
TESTS(Testall, Testany, Testsome, TEST)
/* The handle arrives in a whole register, so that one of another family stays intact. */
ENTRY(Request_get_status, (uintptr_t request, int *flag, void *status),
      (request, flag, status),
      COMPLETE(ONE, LOOK, 1, &(handle){ request }, flag, NULL, NULL, status))
TESTS(Request_get_status_all, Request_get_status_any, Request_get_status_some, LOOK)
ENTRY(Start, (handle *request), (request), start_all(1, request))
ENTRY(Startall, (int nr, handle *requests), (nr, requests), start_all(nr, requests))
ENTRY(Request_free, (handle *request), (request), free_request(request))
ENTRY(Op_free, (handle *op), (op), free_op(op))
/* clang-format on */
