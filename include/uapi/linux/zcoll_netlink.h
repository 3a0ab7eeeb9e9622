/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The generic netlink family of zcoll.ko: read-only, for monitors.
 *
 * Commands, attributes and states are only ever added, at the end. Readers skip
 * those that they do not know. The kernel refuses them, with EOPNOTSUPP for a
 * command and EINVAL for an attribute.
 *
 * Every message is about one context that has joined a domain. A reader with
 * CAP_SYS_ADMIN in the initial user namespace sees all. Any other sees those that
 * its own real user opened, from a process that has a pid in its PID namespace.
 * The network namespace makes no difference to a dump.
 *
 * Ids grant nothing, and are not used twice while the module is loaded. A dump
 * goes by rising id, and lists once each object that exists throughout.
 */
#ifndef _UAPI_LINUX_ZCOLL_NETLINK_H
#define _UAPI_LINUX_ZCOLL_NETLINK_H

#define ZCOLL_NL_FAMILY "zcoll"
#define ZCOLL_NL_VERSION 1

/*
 * Joining it takes CAP_SYS_ADMIN, and only the initial network namespace hears
 * anything. All listeners get the same bytes, so an event holds nothing whose
 * meaning depends on a namespace: dump its context for the rest. A kernel that
 * cannot restrict a group does not have this one.
 */
#define ZCOLL_NL_GROUP_EVENTS "events"

/**
 * enum zcoll_nl_cmd - requests, which need NLM_F_DUMP, and events
 * @ZCOLL_NL_CMD_UNSPEC: Unused
 * @ZCOLL_NL_CMD_GET_CONTEXT: A message for each context, with CONTEXT, DOMAIN,
 *     PID, UID, REGIONS, PINNED_BYTES, CHANNELS, DMA_BYTES, CONNECTIONS,
 *     SENT_BYTES and READ_BYTES
 * @ZCOLL_NL_CMD_GET_CHANNEL: One for each DMA channel of each context, with
 *     CONTEXT, DEVICE, NUMA_NODE, STALLED and DMA_BYTES
 * @ZCOLL_NL_CMD_GET_CONNECTION: One for each connection of each context, with
 *     CONTEXT, CONNECTION, STATE, ERROR, SENT_BYTES and READ_BYTES; and DEVICE,
 *     addresses and ports as they become known
 * @ZCOLL_NL_CMD_JOIN: Event, with CONTEXT and DOMAIN
 * @ZCOLL_NL_CMD_LEAVE: Event, with CONTEXT and DOMAIN; the context's last event
 * @ZCOLL_NL_CMD_CONNECTION_UP: Event, with CONTEXT and CONNECTION
 * @ZCOLL_NL_CMD_CONNECTION_DOWN: Event, with CONTEXT, CONNECTION and ERROR; it
 *     may never have been up
 *
 * A request may carry CONTEXT, which narrows the dump to that one. The dump is
 * empty if there is none such that the reader may see.
 */
enum zcoll_nl_cmd {
	ZCOLL_NL_CMD_UNSPEC,
	ZCOLL_NL_CMD_GET_CONTEXT,
	ZCOLL_NL_CMD_GET_CHANNEL,
	ZCOLL_NL_CMD_GET_CONNECTION,
	ZCOLL_NL_CMD_JOIN,
	ZCOLL_NL_CMD_LEAVE,
	ZCOLL_NL_CMD_CONNECTION_UP,
	ZCOLL_NL_CMD_CONNECTION_DOWN,
};

/**
 * enum zcoll_nl_attr - attributes; numbers are in host byte order
 * @ZCOLL_NL_A_UNSPEC: Unused
 * @ZCOLL_NL_A_PAD: Aligns what follows
 * @ZCOLL_NL_A_CONTEXT: u64, never 0
 * @ZCOLL_NL_A_DOMAIN: u64, never 0
 * @ZCOLL_NL_A_PID: u32: the opener's process, in the reader's PID namespace;
 *     absent if it has no number there
 * @ZCOLL_NL_A_UID: u32: the opener's real user, in the socket's user namespace;
 *     the overflow uid if it has no number there
 * @ZCOLL_NL_A_REGIONS: u32
 * @ZCOLL_NL_A_PINNED_BYTES: u64, as charged
 * @ZCOLL_NL_A_CHANNELS: u32: DMA channels that the context has a share of
 * @ZCOLL_NL_A_DMA_BYTES: u64: what engines have copied for this context alone
 * @ZCOLL_NL_A_CONNECTIONS: u32, in any state
 * @ZCOLL_NL_A_SENT_BYTES: u64: of RDMA messages. This and the next include, for
 *     a context, the connections that it has destroyed.
 * @ZCOLL_NL_A_READ_BYTES: u64: of RDMA reads that this end made
 * @ZCOLL_NL_A_DEVICE: string: a DMA channel or an RDMA device, as sysfs names it
 * @ZCOLL_NL_A_NUMA_NODE: u32; absent if the channel has none
 * @ZCOLL_NL_A_STALLED: flag: the engine has stopped answering
 * @ZCOLL_NL_A_CONNECTION: u32: the id by which its context knows it
 * @ZCOLL_NL_A_STATE: u32: an &enum zcoll_nl_state
 * @ZCOLL_NL_A_ERROR: u32: the positive errno that took it down, which is
 *     ECANCELED if its owner did; absent until then
 * @ZCOLL_NL_A_LOCAL_ADDRESS: 16 bytes: IPv6, or IPv4 as ::ffff:a.b.c.d
 * @ZCOLL_NL_A_LOCAL_PORT: u16
 * @ZCOLL_NL_A_PEER_ADDRESS: Like LOCAL_ADDRESS
 * @ZCOLL_NL_A_PEER_PORT: u16
 */
enum zcoll_nl_attr {
	ZCOLL_NL_A_UNSPEC,
	ZCOLL_NL_A_PAD,
	ZCOLL_NL_A_CONTEXT,
	ZCOLL_NL_A_DOMAIN,
	ZCOLL_NL_A_PID,
	ZCOLL_NL_A_UID,
	ZCOLL_NL_A_REGIONS,
	ZCOLL_NL_A_PINNED_BYTES,
	ZCOLL_NL_A_CHANNELS,
	ZCOLL_NL_A_DMA_BYTES,
	ZCOLL_NL_A_CONNECTIONS,
	ZCOLL_NL_A_SENT_BYTES,
	ZCOLL_NL_A_READ_BYTES,
	ZCOLL_NL_A_DEVICE,
	ZCOLL_NL_A_NUMA_NODE,
	ZCOLL_NL_A_STALLED,
	ZCOLL_NL_A_CONNECTION,
	ZCOLL_NL_A_STATE,
	ZCOLL_NL_A_ERROR,
	ZCOLL_NL_A_LOCAL_ADDRESS,
	ZCOLL_NL_A_LOCAL_PORT,
	ZCOLL_NL_A_PEER_ADDRESS,
	ZCOLL_NL_A_PEER_PORT,

	/* private: grows */
	__ZCOLL_NL_A_MAX
};

#define ZCOLL_NL_A_MAX (__ZCOLL_NL_A_MAX - 1)

/**
 * enum zcoll_nl_state - of a connection; it never goes back
 * @ZCOLL_NL_STATE_CONNECTING: It is being set up
 * @ZCOLL_NL_STATE_UP: It carries data
 * @ZCOLL_NL_STATE_DOWN: It has ended, and its owner has yet to destroy it
 */
enum zcoll_nl_state {
	ZCOLL_NL_STATE_CONNECTING,
	ZCOLL_NL_STATE_UP,
	ZCOLL_NL_STATE_DOWN,
};

#endif /* _UAPI_LINUX_ZCOLL_NETLINK_H */
