// SPDX-License-Identifier: MIT
/* The fuzzer's requests to the module's netlink family, and to no other. */
#include <linux/genetlink.h>
#include <linux/zcoll_netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "fuzz.h"

struct request {
	struct nlmsghdr header;
	struct genlmsghdr generic;
	struct nlattr attribute;
	char value[8];
};

static uint16_t find_family(int fd)
{
	struct request request = {
		.header = { .nlmsg_len = sizeof(request),
			    .nlmsg_type = GENL_ID_CTRL,
			    .nlmsg_flags = NLM_F_REQUEST },
		.generic.cmd = CTRL_CMD_GETFAMILY,
		.attribute = { NLA_HDRLEN + sizeof(ZCOLL_NL_FAMILY),
			       CTRL_ATTR_FAMILY_NAME },
		.value = ZCOLL_NL_FAMILY,
	};
	uint32_t reply[256];
	struct nlattr *attribute =
		(void *)((char *)reply + NLMSG_HDRLEN + GENL_HDRLEN);

	must(send(fd, &request, sizeof(request), 0) > 0 &&
	     recv(fd, reply, sizeof(reply), 0) > 0);
	must(((struct nlmsghdr *)reply)->nlmsg_type == GENL_ID_CTRL);
	while (attribute->nla_type != CTRL_ATTR_FAMILY_ID)
		attribute = (void *)((char *)attribute +
				     NLA_ALIGN(attribute->nla_len));
	return *(uint16_t *)(attribute + 1);
}

/* Some dumps are left unread, and some are read in pieces. */
void fuzz_netlink(int context)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_GENERIC);
	uint16_t family = find_family(fd);
	uint64_t id = below(64) + context;
	struct request request = {
		.header = { .nlmsg_len = one_in(2) ? sizeof(request) :
						     NLMSG_HDRLEN + GENL_HDRLEN,
			    .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
		.generic = { .cmd = below(one_in(4) ? 10 : 4),
			     .version = ZCOLL_NL_VERSION },
		.attribute = { NLA_HDRLEN + sizeof(id), ZCOLL_NL_A_CONTEXT },
	};
	struct nlmsghdr reply[256];

	memcpy(request.value, &id, sizeof(id));
	for (int i = 0; i < 3; i++)
		mutate(&request, sizeof(request));
	request.header.nlmsg_type = family;
	send(fd, &request, sizeof(request), 0);
	while (!one_in(8) && recv(fd, reply, one_in(4) ? 32 : sizeof(reply),
				  MSG_DONTWAIT) > 0)
		if (reply->nlmsg_type == family)
			count(&score->dumps);
	close(fd);
}
