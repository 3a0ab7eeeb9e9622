// SPDX-License-Identifier: MIT
/* Queries the module's generic netlink family, and subscribes to its events. */
#include <stdlib.h>
#include <unistd.h>

#include "module.h"

/* Checks sysfs first, because each query for an absent family runs modprobe. */
static bool is_absent(void)
{
	return !access("/sys/module", F_OK) &&
	       access("/sys/module/zcoll", F_OK);
}

void module_clear(struct module_state *state)
{
	free(state->contexts.at);
	free(state->channels.at);
	free(state->connections.at);
	*state = (struct module_state){ 0 };
}

#ifndef ZCOLL_NO_LIBNL_GENL

#include <arpa/inet.h>
#include <dlfcn.h>
#include <netlink/genl/ctrl.h>
#include <netlink/genl/genl.h>
#include <stdio.h>

#define LISTENER_BYTES (1 << 20)
#define MAX_EVENTS_AT_ONCE 4096

#define FOR_EACH_FUNCTION(DO)           \
	DO(genl_connect)                \
	DO(genl_ctrl_resolve)           \
	DO(genl_ctrl_resolve_grp)       \
	DO(genl_send_simple)            \
	DO(genlmsg_hdr)                 \
	DO(genlmsg_parse)               \
	DO(nl_geterror)                 \
	DO(nl_recvmsgs_default)         \
	DO(nl_socket_add_membership)    \
	DO(nl_socket_alloc)             \
	DO(nl_socket_disable_seq_check) \
	DO(nl_socket_free)              \
	DO(nl_socket_get_fd)            \
	DO(nl_socket_modify_cb)         \
	DO(nl_socket_set_buffer_size)   \
	DO(nl_socket_set_nonblocking)   \
	DO(nla_data)                    \
	DO(nla_get_u16)                 \
	DO(nla_get_u32)                 \
	DO(nla_get_u64)                 \
	DO(nlmsg_hdr)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define DECLARE(name) typeof(name) *name;
#define RESOLVE(name) &&(nl.name = dlsym(library, #name))

static struct {
	FOR_EACH_FUNCTION(DECLARE)
} nl;

static struct nla_policy policy[ZCOLL_NL_A_MAX + 1] = {
	[ZCOLL_NL_A_CONTEXT] = { .type = NLA_U64 },
	[ZCOLL_NL_A_DOMAIN] = { .type = NLA_U64 },
	[ZCOLL_NL_A_PID] = { .type = NLA_U32 },
	[ZCOLL_NL_A_UID] = { .type = NLA_U32 },
	[ZCOLL_NL_A_REGIONS] = { .type = NLA_U32 },
	[ZCOLL_NL_A_PINNED_BYTES] = { .type = NLA_U64 },
	[ZCOLL_NL_A_CHANNELS] = { .type = NLA_U32 },
	[ZCOLL_NL_A_DMA_BYTES] = { .type = NLA_U64 },
	[ZCOLL_NL_A_CONNECTIONS] = { .type = NLA_U32 },
	[ZCOLL_NL_A_SENT_BYTES] = { .type = NLA_U64 },
	[ZCOLL_NL_A_READ_BYTES] = { .type = NLA_U64 },
	[ZCOLL_NL_A_DEVICE] = { .type = NLA_STRING },
	[ZCOLL_NL_A_NUMA_NODE] = { .type = NLA_U32 },
	[ZCOLL_NL_A_CONNECTION] = { .type = NLA_U32 },
	[ZCOLL_NL_A_STATE] = { .type = NLA_U32 },
	[ZCOLL_NL_A_ERROR] = { .type = NLA_U32 },
	[ZCOLL_NL_A_LOCAL_ADDRESS] = { .minlen = sizeof(struct in6_addr) },
	[ZCOLL_NL_A_LOCAL_PORT] = { .type = NLA_U16 },
	[ZCOLL_NL_A_PEER_ADDRESS] = { .minlen = sizeof(struct in6_addr) },
	[ZCOLL_NL_A_PEER_PORT] = { .type = NLA_U16 },
};

static bool load(void)
{
	static bool loaded;
	void *library;

	if (!loaded) {
		library = dlopen("libnl-genl-3.so.200", RTLD_NOW | RTLD_LOCAL);
		loaded = library FOR_EACH_FUNCTION(RESOLVE);
	}
	return loaded;
}

static uint64_t number(struct nlattr **attrs, int type)
{
	if (!attrs[type])
		return 0;
	return policy[type].type == NLA_U64 ? nl.nla_get_u64(attrs[type]) :
					      nl.nla_get_u32(attrs[type]);
}

static void read_endpoint(char text[ENDPOINT_SIZE], struct nlattr *address,
			  struct nlattr *port)
{
	char host[INET6_ADDRSTRLEN];
	const struct in6_addr *ip;

	if (!address || !port)
		return;
	ip = nl.nla_data(address);
	if (IN6_IS_ADDR_V4MAPPED(ip))
		snprintf(text, ENDPOINT_SIZE, "%s:%u",
			 inet_ntop(AF_INET, ip->s6_addr + 12, host,
				   sizeof(host)),
			 nl.nla_get_u16(port));
	else
		snprintf(text, ENDPOINT_SIZE, "[%s]:%u",
			 inet_ntop(AF_INET6, ip, host, sizeof(host)),
			 nl.nla_get_u16(port));
}

static void read_record(struct record *record, int cmd, struct nlattr **attrs)
{
	*record = (struct record){
		.cmd = cmd,
		.context = number(attrs, ZCOLL_NL_A_CONTEXT),
		.domain = number(attrs, ZCOLL_NL_A_DOMAIN),
		.pid = number(attrs, ZCOLL_NL_A_PID),
		.uid = number(attrs, ZCOLL_NL_A_UID),
		.regions = number(attrs, ZCOLL_NL_A_REGIONS),
		.pinned_bytes = number(attrs, ZCOLL_NL_A_PINNED_BYTES),
		.channels = number(attrs, ZCOLL_NL_A_CHANNELS),
		.dma_bytes = number(attrs, ZCOLL_NL_A_DMA_BYTES),
		.connections = number(attrs, ZCOLL_NL_A_CONNECTIONS),
		.sent_bytes = number(attrs, ZCOLL_NL_A_SENT_BYTES),
		.read_bytes = number(attrs, ZCOLL_NL_A_READ_BYTES),
		.connection = number(attrs, ZCOLL_NL_A_CONNECTION),
		.state = number(attrs, ZCOLL_NL_A_STATE),
		.error = number(attrs, ZCOLL_NL_A_ERROR),
		.numa_node = -1,
		.stalled = attrs[ZCOLL_NL_A_STALLED],
	};
	if (attrs[ZCOLL_NL_A_NUMA_NODE])
		record->numa_node = (int)number(attrs, ZCOLL_NL_A_NUMA_NODE);
	if (attrs[ZCOLL_NL_A_DEVICE])
		snprintf(record->device, sizeof(record->device), "%s",
			 (const char *)nl.nla_data(attrs[ZCOLL_NL_A_DEVICE]));
	read_endpoint(record->local, attrs[ZCOLL_NL_A_LOCAL_ADDRESS],
		      attrs[ZCOLL_NL_A_LOCAL_PORT]);
	read_endpoint(record->peer, attrs[ZCOLL_NL_A_PEER_ADDRESS],
		      attrs[ZCOLL_NL_A_PEER_PORT]);
}

/* libnl passes a negative result on to its caller. */
static int take_message(struct nl_msg *msg, void *arg)
{
	struct nlmsghdr *header = nl.nlmsg_hdr(msg);
	struct nlattr *attrs[ZCOLL_NL_A_MAX + 1];
	struct records *records = arg;
	struct record *at;
	int err = nl.genlmsg_parse(header, 0, attrs, ZCOLL_NL_A_MAX, policy);

	if (err)
		return err;
	at = reallocarray(records->at, records->nr + 1, sizeof(*at));
	if (!at)
		return -NLE_NOMEM;
	records->at = at;
	read_record(&at[records->nr++], nl.genlmsg_hdr(header)->cmd, attrs);
	return NL_OK;
}

static int receive(struct nl_sock *sock, struct records *records)
{
	return nl.nl_socket_modify_cb(sock, NL_CB_VALID, NL_CB_CUSTOM, take_message, records) ?:
		       nl.nl_recvmsgs_default(sock);
}

static int dump(struct nl_sock *sock, int family, int cmd,
		struct records *records)
{
	int ret = nl.genl_send_simple(sock, family, cmd, ZCOLL_NL_VERSION,
				      NLM_F_DUMP);

	return ret < 0 ? ret : receive(sock, records);
}

static int dump_all(struct nl_sock *sock, struct module_state *state)
{
	int family = nl.genl_connect(sock) ?:
			     nl.genl_ctrl_resolve(sock, ZCOLL_NL_FAMILY);

	if (family < 0)
		return family;
	state->family = family;
	return dump(sock, family, ZCOLL_NL_CMD_GET_CONTEXT, &state->contexts) ?:
		       dump(sock, family, ZCOLL_NL_CMD_GET_CHANNEL, &state->channels) ?:
		       dump(sock, family, ZCOLL_NL_CMD_GET_CONNECTION,
			    &state->connections);
}

void module_read(struct module_state *state)
{
	struct nl_sock *sock;
	int err = -NLE_NOMEM;

	*state = (struct module_state){ 0 };
	if (is_absent())
		return;
	if (!load()) {
		state->problem = "libnl-genl-3 is not installed";
		return;
	}
	sock = nl.nl_socket_alloc();
	if (sock)
		err = dump_all(sock, state);
	nl.nl_socket_free(sock);
	if (err)
		module_clear(state);
	if (err && err != -NLE_OBJ_NOTFOUND)
		state->problem = nl.nl_geterror(err);
}

/*
 * Events go only to the initial network namespace, although a subscription may
 * succeed elsewhere. Only that namespace has this sysctl.
 */
static bool in_initial_network(void)
{
	return !access("/proc/sys/net/core/netdev_max_backlog", F_OK);
}

struct nl_sock *module_listen(void)
{
	struct nl_sock *sock;
	int group;

	if (is_absent() || !in_initial_network() || !load())
		return NULL;
	sock = nl.nl_socket_alloc();
	if (!sock)
		return NULL;
	group = nl.genl_connect(sock) ?:
			nl.genl_ctrl_resolve_grp(sock, ZCOLL_NL_FAMILY,
						 ZCOLL_NL_GROUP_EVENTS);
	if (group < 0 || nl.nl_socket_add_membership(sock, group) ||
	    nl.nl_socket_set_buffer_size(sock, LISTENER_BYTES, 0) ||
	    nl.nl_socket_set_nonblocking(sock)) {
		nl.nl_socket_free(sock);
		return NULL;
	}
	nl.nl_socket_disable_seq_check(sock);
	return sock;
}

int module_listener_fd(const struct nl_sock *sock)
{
	return sock ? nl.nl_socket_get_fd(sock) : -1;
}

bool module_receive(struct nl_sock *sock, struct records *events)
{
	int err = 0;

	for (int i = 0; sock && !err && i < MAX_EVENTS_AT_ONCE; i++)
		err = receive(sock, events);
	return !err || err == -NLE_AGAIN;
}

void module_unlisten(struct nl_sock *sock)
{
	if (sock)
		nl.nl_socket_free(sock);
}

#else

void module_read(struct module_state *state)
{
	*state = (struct module_state){ 0 };
	if (!is_absent())
		state->problem =
			"zcoll was built without libnl-genl-3's headers";
}

struct nl_sock *module_listen(void)
{
	return NULL;
}

int module_listener_fd(const struct nl_sock *sock)
{
	(void)sock;
	return -1;
}

bool module_receive(struct nl_sock *sock, struct records *events)
{
	(void)sock;
	(void)events;
	return true;
}

void module_unlisten(struct nl_sock *sock)
{
	(void)sock;
}

#endif
