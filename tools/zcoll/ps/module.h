/* SPDX-License-Identifier: MIT */
/* The module's netlink family, through libnl, which is loaded on first use. */
#ifndef ZCOLL_TOOL_PS_MODULE_H
#define ZCOLL_TOOL_PS_MODULE_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <linux/zcoll_netlink.h>

#define ENDPOINT_SIZE (INET6_ADDRSTRLEN + 8)

/* Any message. What it lacks is 0 or empty, but @numa_node is then -1. */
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
 * struct module_view - each list is in order of context, then of connection
 * @family: differs with each load; 0 if the module is absent or unreadable
 * @problem: why it is unreadable, or NULL
 * @contexts: those that this user may see
 * @channels: theirs
 * @connections: likewise
 */
struct module_view {
	int family;
	const char *problem;
	struct records contexts;
	struct records channels;
	struct records connections;
};

struct nl_sock;

void module_read(struct module_view *view);
void module_forget(struct module_view *view);

/* NULL unless there is a module, and this process can hear its events. */
struct nl_sock *module_listen(void);
int module_listener_fd(const struct nl_sock *sock);
/* Appends the events that have come. False if some were lost. */
bool module_hear(struct nl_sock *sock, struct records *events);
void module_hang_up(struct nl_sock *sock);

#endif /* ZCOLL_TOOL_PS_MODULE_H */
