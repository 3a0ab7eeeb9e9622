// SPDX-License-Identifier: MIT
#include <string.h>
#include <sys/socket.h>

#include "monitor.h"

static const struct nlattr *find(const char *at, size_t length, int type)
{
	for (const char *end = at + length; at < end;) {
		const struct nlattr *attr = (const void *)at;

		if ((attr->nla_type & NLA_TYPE_MASK) == type)
			return attr;
		at += NLA_ALIGN(attr->nla_len);
	}
	return NULL;
}

static const struct nlattr *find_in(const struct nlattr *nest, int type)
{
	must(nest);
	return find((const char *)(nest + 1), nest->nla_len - NLA_HDRLEN, type);
}

static const struct nlattr *record_attr(const struct record *record, int type)
{
	return find(record->attrs,
		    record->header.nlmsg_len - offsetof(struct record, attrs),
		    type);
}

static uint64_t number(const struct nlattr *attr)
{
	uint64_t value = 0;

	if (!attr)
		return ABSENT;
	must(attr->nla_len <= NLA_HDRLEN + sizeof(value));
	/* The guests are little-endian. */
	memcpy(&value, attr + 1, attr->nla_len - NLA_HDRLEN);
	return value;
}

const void *record_bytes(const struct record *record, int type)
{
	const struct nlattr *attr = record_attr(record, type);

	must(attr);
	return attr + 1;
}

uint64_t record_value(const struct record *record, int type)
{
	return number(record_attr(record, type));
}

void monitor_send(const struct monitor *mon, int cmd, int flags, int type,
		  const void *data, size_t length)
{
	struct nlattr attr = { NLA_HDRLEN + length, type };
	struct record request = {
		.header.nlmsg_len = offsetof(struct record, attrs),
		.header.nlmsg_type = mon->family,
		.header.nlmsg_flags = NLM_F_REQUEST | flags,
		.genl.cmd = cmd,
	};

	if (data) {
		memcpy(request.attrs, &attr, NLA_HDRLEN);
		memcpy(request.attrs + NLA_HDRLEN, data, length);
		request.header.nlmsg_len += NLA_ALIGN(attr.nla_len);
	}
	must(send(mon->fd, &request, request.header.nlmsg_len, 0) > 0);
}

/* The kernel queues replies and events before the call that causes them ends. */
int monitor_next(struct monitor *mon, struct record *record)
{
	const struct nlmsghdr *header;

	if (mon->at == mon->end) {
		ssize_t got =
			recv(mon->fd, mon->buf, sizeof(mon->buf), MSG_DONTWAIT);

		if (got < 0)
			return -errno;
		mon->at = 0;
		mon->end = got;
		mon->nr_reads++;
	}
	header = (const void *)(mon->buf + mon->at);
	mon->at += NLMSG_ALIGN(header->nlmsg_len);
	if (header->nlmsg_type < NLMSG_MIN_TYPE)
		return *(const int *)NLMSG_DATA(header);
	must(header->nlmsg_len <= sizeof(*record));
	memcpy(record, header, header->nlmsg_len);
	return 1;
}

int monitor_dump(struct monitor *mon, int cmd, uint64_t context,
		 struct record *last)
{
	int count = 0, ret;

	monitor_send(mon, cmd, NLM_F_DUMP, ZCOLL_NL_A_CONTEXT,
		     context ? &context : NULL, sizeof(context));
	while ((ret = monitor_next(mon, last)) > 0) {
		must(last->genl.cmd == cmd);
		count++;
	}
	return ret ?: count;
}

void monitor_open(struct monitor *mon)
{
	const struct nlattr *group;
	struct record reply = {};

	*mon = (struct monitor){ .family = GENL_ID_CTRL };
	mon->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
	must(mon->fd >= 0);
	monitor_send(mon, CTRL_CMD_GETFAMILY, 0, CTRL_ATTR_FAMILY_NAME,
		     ZCOLL_NL_FAMILY, sizeof(ZCOLL_NL_FAMILY));
	must(monitor_next(mon, &reply) == 1);
	mon->family = (int)record_value(&reply, CTRL_ATTR_FAMILY_ID);
	group = find_in(record_attr(&reply, CTRL_ATTR_MCAST_GROUPS), 1);
	mon->group = (int)number(find_in(group, CTRL_ATTR_MCAST_GRP_ID));
}

int monitor_listen(const struct monitor *mon)
{
	if (setsockopt(mon->fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP,
		       &mon->group, sizeof(mon->group)))
		return -errno;
	return 0;
}
