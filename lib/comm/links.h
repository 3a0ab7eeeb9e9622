/* SPDX-License-Identifier: MIT */
/* The cost model's figures for the network, from what start-up has found. */
#ifndef ZCOLL_COMM_LINKS_H
#define ZCOLL_COMM_LINKS_H

#include "boot/av.h"
#include "plan/plan.h"

/*
 * The latency and bandwidth of a rail between the first @size ranks of @av. @rails has
 * a bit for each that is in use. All ranks have the same records, and so get the
 * same figures.
 */
struct zcoll_wire zcoll_links_wire(const struct zcoll_av *av, int size,
				   unsigned int rails);

#endif /* ZCOLL_COMM_LINKS_H */
