// SPDX-License-Identifier: MIT
/* The list of transports. No other file outside a transport's folder names one. */
#include "transport/transport.h"

/*
 * X(foo) stands for zcoll_foo_transport. A pair of ranks uses the first transport
 * that reaches from one to the other, and falls back to the later ones in turn.
 */
/* clang-format off */
#define TRANSPORTS(X) \
	X(shm) \
	X(rdma) \
	X(ofi) \
	X(tcp)
/* clang-format on */

#define DECLARE(name) \
	extern const struct zcoll_transport zcoll_##name##_transport;
#define ADDRESS(name) &zcoll_##name##_transport,

TRANSPORTS(DECLARE)

const struct zcoll_transport *const zcoll_transports[] = { TRANSPORTS(
	ADDRESS) };
const int zcoll_nr_transports = ARRAY_SIZE(zcoll_transports);

_Static_assert(ARRAY_SIZE(zcoll_transports) <= ZCOLL_MAX_TRANSPORTS,
	       "raise ZCOLL_MAX_TRANSPORTS");
