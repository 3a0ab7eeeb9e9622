/* SPDX-License-Identifier: MIT */
/*
 * A bare netlink client, by the conventions of ../kmod/util.h. Unlike libnl, it
 * sends whatever it is told to, and reads one message at a time.
 */
#ifndef SELFTESTS_KMOD_NETLINK_MONITOR_H
#define SELFTESTS_KMOD_NETLINK_MONITOR_H

#include <linux/genetlink.h>
#include <linux/zcoll_netlink.h>

#include "../../harness/kmod/util.h"

#define ABSENT UINT64_MAX
#define VALUE(record, name) record_value(record, ZCOLL_NL_A_##name)
#define BYTES(record, name) record_bytes(record, ZCOLL_NL_A_##name)

struct monitor {
	int fd;
	int family;
	int group;
	int nr_reads;
	size_t at;
	size_t end;
	char buf[8192] __attribute__((aligned(NLMSG_ALIGNTO)));
};

struct record {
	struct nlmsghdr header;
	struct genlmsghdr genl;
	char attrs[1024];
};

void monitor_open(struct monitor *mon);
int monitor_listen(const struct monitor *mon);
void monitor_send(const struct monitor *mon, int cmd, int flags, int type,
		  const void *data, size_t length);
/* 1 for a record, 0 at the end of a dump, -EAGAIN if nothing is there. */
int monitor_next(struct monitor *mon, struct record *record);
/* Of one context, unless that is 0. Counts the records, and keeps the last. */
int monitor_dump(struct monitor *mon, int cmd, uint64_t context,
		 struct record *last);

const void *record_bytes(const struct record *record, int type);
uint64_t record_value(const struct record *record, int type);

#endif /* SELFTESTS_KMOD_NETLINK_MONITOR_H */
