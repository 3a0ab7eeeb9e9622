/* SPDX-License-Identifier: MIT */
/* The client of the module's netlink family. It loads libnl on first use. */
#ifndef ZCOLL_TOOL_PS_MODULE_H
#define ZCOLL_TOOL_PS_MODULE_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <linux/zcoll_netlink.h>

#define ENDPOINT_SIZE (INET6_ADDRSTRLEN + 8)

/* A netlink message. An absent attribute is 0 or empty, but @numa_node is then -1. */
struct record {
	enum zcoll_nl_cmd cmd;
	uint64_t context;
	uint64_t domain;
	uint64_t pid;
	uint64_t uid;
	uint64_t regions;
	uint64_t pinned_bytes;
	uint64_t channels;
	uint64_t dma_bytes;
	uint64_t connections;
	uint64_t sent_bytes;
	uint64_t read_bytes;
	uint64_t connection;
	uint64_t state;
	uint64_t error;
	int numa_node;
	bool stalled;
	char device[64];
	char local[ENDPOINT_SIZE];
	char peer[ENDPOINT_SIZE];
};

struct records {
	struct record *at;
	size_t nr;
};

/**
 * struct module_state - what the module reports, sorted by context, then connection
 * @family: the netlink family's id, which differs with each load; 0 if the module
 *          is absent or cannot be queried
 * @problem: why it cannot be queried, or NULL
 * @contexts: the contexts that this user may see
 * @channels: the DMA channels of those contexts
 * @connections: the RDMA connections of those contexts
 */
struct module_state {
	int family;
	const char *problem;
	struct records contexts;
	struct records channels;
	struct records connections;
};

struct nl_sock;

void module_read(struct module_state *state);
void module_clear(struct module_state *state);

/* Returns NULL unless the module is loaded and this process may receive its events. */
struct nl_sock *module_listen(void);
int module_listener_fd(const struct nl_sock *sock);
/* Appends the pending events. Returns false if some were lost. */
bool module_receive(struct nl_sock *sock, struct records *events);
void module_unlisten(struct nl_sock *sock);

#endif /* ZCOLL_TOOL_PS_MODULE_H */
