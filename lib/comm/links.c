// SPDX-License-Identifier: MIT
/*
 * The bandwidth is that of the slowest link. Over TCP the latency is half a round
 * trip of the bootstrap. RDMA bypasses the code that those trips have timed, and often
 * their network too, so it has a fixed latency.
 */
#include "comm/links.h"

#define RDMA_LATENCY_NS 2500
/* No message by TCP takes less, since it needs a system call at each end. */
#define MIN_TCP_LATENCY_NS 4000
/* For a link that reports none: about what path tcp carries over a virtual one. */
#define UNKNOWN_SPEED 10000

static int nr_at_most(const struct zcoll_av *av, int size, uint32_t us)
{
	int nr = 0;

	for (int rank = 0; rank < size; rank++)
		nr += zcoll_av_record(av, rank)->round_trip_us &&
		      zcoll_av_record(av, rank)->round_trip_us <= us;
	return nr;
}

/* The lower median of those that are known, or 0. Any single one may be far out. */
static uint32_t median_round_trip(const struct zcoll_av *av, int size)
{
	int half = (nr_at_most(av, size, UINT32_MAX) + 1) / 2;
	uint32_t low = 0, high = UINT32_MAX;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (nr_at_most(av, size, middle) >= half)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

struct zcoll_wire zcoll_links_wire(const struct zcoll_av *av, int size,
				   unsigned int rails)
{
	uint64_t latency_ns = RDMA_LATENCY_NS;
	uint32_t speed = UINT32_MAX;
	bool rdma = true;

	for (int rank = 0; rank < size; rank++) {
		const struct zcoll_link *links =
			zcoll_av_record(av, rank)->net_addr.links;

		for (int rail = 0; rail < ZCOLL_MAX_RAILS; rail++) {
			if (!(rails & BIT(rail)))
				continue;
			speed = min_size(speed,
					 links[rail].speed ?: UNKNOWN_SPEED);
			rdma &= !!links[rail].has_rdma;
		}
	}
	if (!rdma)
		latency_ns =
			max_size(MIN_TCP_LATENCY_NS,
				 median_round_trip(av, size) * UINT64_C(500));
	return (struct zcoll_wire){ .latency =
					    (double)latency_ns / NSEC_PER_SEC,
				    .bandwidth = speed * (1e6 / 8) };
}
