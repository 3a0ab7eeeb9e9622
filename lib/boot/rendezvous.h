/* SPDX-License-Identifier: MIT */
/*
 * The meeting of a job's ranks over TCP, where one of them hosts it. Each hands
 * in a record and gets everyone's back.
 *
 * A launcher may not say whether its job spans nodes. Then the ranks go to the
 * Unix socket first, and look this way only if they are kept waiting there: so a
 * one-node job that starts promptly opens no port and resolves no name.
 */
#ifndef ZCOLL_BOOT_RENDEZVOUS_H
#define ZCOLL_BOOT_RENDEZVOUS_H

#include "boot/inet.h"
#include "boot/launcher.h"

#define ZCOLL_HOST_NAME_SIZE 64

/**
 * struct zcoll_contact - how to reach a process
 * @id: random
 * @key: what a caller must present
 * @address: where it listens
 * @host: for messages
 */
struct zcoll_contact {
	uint64_t id;
	uint64_t key[2];
	struct zcoll_address address;
	char host[ZCOLL_HOST_NAME_SIZE];
};

/**
 * struct zcoll_record - what a rank tells all others
 * @contact: the meeting fills in the IP address, by the route that it took
 * @dock: the id of its end of the communicator
 * @node: equal for ranks that can meet at a Unix socket
 * @paths: its ZCOLL_PATHS
 */
struct zcoll_record {
	struct zcoll_contact contact;
	uint64_t dock;
	uint64_t node;
	uint64_t paths;
};

struct zcoll_rendezvous;

/* Opens nothing yet. @identity outlives it. */
int zcoll_rendezvous_create(const struct zcoll_identity *identity,
			    uint64_t deadline,
			    struct zcoll_rendezvous **result);
void zcoll_rendezvous_destroy(struct zcoll_rendezvous *rendezvous);

/* Never waits. Whether the job has turned out to meet here. */
bool zcoll_rendezvous_found(struct zcoll_rendezvous *rendezvous);

/* Adds to this thread's message what was tried, if anything. */
void zcoll_rendezvous_explain(const struct zcoll_rendezvous *rendezvous);

/* @records is by rank, with ours filled in. */
int zcoll_rendezvous_exchange(struct zcoll_rendezvous *rendezvous,
			      struct zcoll_record *records);

/* For &zcoll_record.node. */
uint64_t zcoll_this_node(void);

#endif /* ZCOLL_BOOT_RENDEZVOUS_H */
