/* SPDX-License-Identifier: MIT */
/* A provider that asks all that one may, on top of libfabric's tcp. */
#ifndef SELFTESTS_TRANSPORT_OFI_STRICT_H
#define SELFTESTS_TRANSPORT_OFI_STRICT_H

#include <stdbool.h>
#include <stddef.h>

/**
 * struct strict - what it has seen, and what it is to do
 * @nr_registered: registrations of buffers for reads, at either end
 * @nr_reads: reads that were posted
 * @nr_reordered: completions that it has held back behind later ones
 * @fails_reads: every read is refused
 * @fails_send: the next packet is lost, and completes with an error
 * @drops_send: the next packet is lost, and completes well
 */
extern struct strict {
	size_t nr_registered, nr_reads, nr_reordered;
	bool fails_reads, fails_send, drops_send;
} strict;

/* Makes it this process's only provider, under the name cxi. */
void strict_install(void);

#endif /* SELFTESTS_TRANSPORT_OFI_STRICT_H */
