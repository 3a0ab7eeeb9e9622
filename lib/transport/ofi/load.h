/* SPDX-License-Identifier: MIT */
/* libfabric, loaded on first use, and what keeps it from changing the process. */
#ifndef ZCOLL_TRANSPORT_OFI_LOAD_H
#define ZCOLL_TRANSPORT_OFI_LOAD_H

#include <sched.h>
#include <signal.h>

#include "transport/ofi/libfabric.h"

/* All its other calls are inline, and go through the objects that these make. */
#define ZCOLL_FI_CALLS(X) \
	X(fi_dupinfo)     \
	X(fi_fabric)      \
	X(fi_freeinfo)    \
	X(fi_getinfo)     \
	X(fi_strerror)    \
	X(fi_version)

#define ZCOLL_FI_MEMBER(name) __typeof__(name) *(name);

extern struct zcoll_fi_calls {
	ZCOLL_FI_CALLS(ZCOLL_FI_MEMBER)
} zcoll_fi;

/* Whether fork() leaves the parent with the pages that a device has pinned. */
extern bool zcoll_ofi_is_fork_safe;

/* Fills in the two above, or returns -ELIBACC with a message. */
int zcoll_ofi_load(void);

/* The version of the interface to ask for. */
uint32_t zcoll_ofi_api_version(void);

/* What providers are known to change when they start, or open an endpoint. */
struct zcoll_ofi_saved {
	struct sigaction actions[SIGSYS + 1];
	cpu_set_t cpus;
	bool has_cpus;
};

/* Signals are blocked between the two, so a provider's threads take none. */
void zcoll_ofi_save(struct zcoll_ofi_saved *saved);
void zcoll_ofi_restore(const struct zcoll_ofi_saved *saved);

#endif /* ZCOLL_TRANSPORT_OFI_LOAD_H */
