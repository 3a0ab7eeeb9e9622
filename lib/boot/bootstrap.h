/* SPDX-License-Identifier: MIT */
/* What the Unix and TCP bootstraps share: the rules by which ranks join. */
#ifndef ZCOLL_BOOT_BOOTSTRAP_H
#define ZCOLL_BOOT_BOOTSTRAP_H

#include "boot/launcher/launcher.h"

/* Covers the bootstraps, the wire and all that ranks share in memory. */
#define ZCOLL_PROTOCOL_VERSION 2

/* How many pending connections a server keeps, beyond one for each rank. */
#define ZCOLL_SPARE_PENDING 16
/*
 * How long a rank that has timed out waits to be told which ranks are missing.
 */
#define ZCOLL_GRACE_NS (500 * NSEC_PER_MSEC)

/*
 * Checks a client's hello against the server's @identity. @taken says that
 * @rank is out of range, or has joined already.
 */
int zcoll_bootstrap_check(const struct zcoll_identity *identity,
			  uint32_t version, int size, int rank,
			  uint32_t fingerprint, bool taken);

/*
 * Returns -ETIMEDOUT, with a message that names the ranks that have not
 * @joined.
 */
int zcoll_bootstrap_name_missing(const struct zcoll_identity *identity,
				 bool (*joined)(const void *arg, int rank),
				 const void *arg, const char *where);

#endif /* ZCOLL_BOOT_BOOTSTRAP_H */
