/* SPDX-License-Identifier: MIT */
/*
 * The TCP bootstrap. One rank is its server. Each rank sends the server a
 * record, and gets those of all ranks back. One rank of each node, its proxy, does so
 * for the rest, so the server has a connection for each node.
 *
 * A launcher may not say whether its job spans nodes. Then the ranks try the
 * Unix bootstrap first, and this one only if that keeps them waiting. So a
 * one-node job that starts promptly opens no port and resolves no name.
 */
#ifndef ZCOLL_BOOT_TCP_BOOTSTRAP_H
#define ZCOLL_BOOT_TCP_BOOTSTRAP_H

#include "topo/nics.h"
#include "boot/inet.h"
#include "boot/launcher/launcher.h"

#define ZCOLL_HOST_NAME_SIZE 64
#define ZCOLL_MAX_RAILS 4
#define ZCOLL_TRANSPORT_ADDR_BYTES 64

/* A rank's interface on a rail. @speed is in Mb/s, and 0 if it is unknown. */
struct zcoll_link {
	uint32_t speed;
	uint32_t has_rdma;
};

/* An RDMA port that may become a rail. @speed is in Mb/s, and 0 if it is unused. */
struct zcoll_rdma_candidate {
	struct in6_addr ip;
	uint32_t speed;
	uint16_t prefix;
	uint16_t distance;
};

/**
 * struct zcoll_net_addr - how to reach a process
 * @id: random
 * @key: what a connecting peer must present
 * @addresses: where it listens, by rail; all have the same port
 * @prefixes: the bits of each that name its network; 0 if unknown
 * @distances: from the process to each one's device, as NUMA counts; 0 if
 *             unknown
 * @links: what each one's interface can do
 * @nr_rails: after the bootstrap, the same for all ranks: see rails.h
 * @spare_rails: also the same for all; a bit for each that is used only if no
 *               other works
 * @chosen: the addresses are those of ZCOLL_INTERFACES
 * @cpus: where the process runs, for @distances
 * @uses_rdma_ports: one of its transports needs those, so they make the best rails
 * @rdma_candidates: for the bootstrap, fastest first
 * @host: for messages
 */
struct zcoll_net_addr {
	uint64_t id;
	uint64_t key[2];
	struct zcoll_address addresses[ZCOLL_MAX_RAILS];
	uint8_t prefixes[ZCOLL_MAX_RAILS];
	uint8_t distances[ZCOLL_MAX_RAILS];
	struct zcoll_link links[ZCOLL_MAX_RAILS];
	uint8_t nr_rails;
	uint8_t spare_rails;
	uint16_t chosen;
	struct zcoll_cpu_range cpus;
	uint16_t uses_rdma_ports;
	struct zcoll_rdma_candidate rdma_candidates[ZCOLL_MAX_RAILS];
	char host[ZCOLL_HOST_NAME_SIZE];
};

/**
 * struct zcoll_record - what a rank tells all others
 * @net_addr: the bootstrap fills in the rails, from the route that it took
 * @net_context: the id of its end of the communicator
 * @node: equal for ranks that can share a Unix socket
 * @paths: its ZCOLL_PATHS
 * @round_trip_us: to the bootstrap's server, which fills it in; 0 on that node
 * @transport_addrs: opaque; see zcoll_transport_addr()
 */
struct zcoll_record {
	struct zcoll_net_addr net_addr;
	uint64_t net_context;
	uint64_t node;
	uint32_t paths;
	uint32_t round_trip_us;
	uint8_t transport_addrs[ZCOLL_TRANSPORT_ADDR_BYTES];
};

struct zcoll_av;
struct zcoll_tcp_bootstrap;

/* Opens nothing yet. @identity outlives it. */
int zcoll_tcp_bootstrap_create(const struct zcoll_identity *identity,
			       uint64_t deadline,
			       struct zcoll_tcp_bootstrap **result);
void zcoll_tcp_bootstrap_destroy(struct zcoll_tcp_bootstrap *server);

/* Whether the job has turned out to need the TCP bootstrap. Never waits. */
bool zcoll_tcp_bootstrap_found(struct zcoll_tcp_bootstrap *server);

/* Adds to this thread's message what was tried, if anything. */
void zcoll_tcp_bootstrap_explain(const struct zcoll_tcp_bootstrap *server);

/* Exchanges @ours for the records of all ranks. */
int zcoll_tcp_bootstrap_exchange(struct zcoll_tcp_bootstrap *server,
				 const struct zcoll_record *ours,
				 struct zcoll_av **av);

/* Identifies this node, for &zcoll_record.node. */
uint64_t zcoll_this_node(void);

#endif /* ZCOLL_BOOT_TCP_BOOTSTRAP_H */
