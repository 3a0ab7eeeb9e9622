/* SPDX-License-Identifier: MIT */
/*
 * Root ids: "zcoll1:NODE:SECRET:PORT:ADDRESSES". The first three are hex. The
 * rest is where the creator listens if some ranks are not on its node. An id
 * for growing a communicator goes on with "/" and a heritage, in hex.
 */
#ifndef ZCOLL_BOOT_ID_H
#define ZCOLL_BOOT_ID_H

#include <zcoll/zcoll.h>

#include "boot/launcher/launcher.h"

#define ZCOLL_MAX_HERITAGE_MEMBERS 0xffff

/**
 * struct zcoll_heritage - what a newcomer must know of a communicator to join it
 * @timeout_ns: as in &struct zcoll_settings
 * @paths: likewise
 * @flags: likewise
 * @by_placement: likewise
 * @nr_members: those of a round-robin group, or 1
 * @spans_nodes: its ranks are on several nodes
 */
struct zcoll_heritage {
	uint64_t timeout_ns;
	unsigned int paths;
	unsigned int flags;
	bool by_placement;
	size_t nr_members;
	bool spans_nodes;
};

void zcoll_id_make(struct zcoll_id *id);
void zcoll_id_add_heritage(struct zcoll_id *id,
			   const struct zcoll_heritage *heritage);

/* False unless @id is valid, and has one. */
bool zcoll_id_heritage(const struct zcoll_id *id,
		       struct zcoll_heritage *heritage);

/* False only for a valid id that was made on another node. */
bool zcoll_id_is_local(const struct zcoll_id *id);

/* Returns the port on which the id's creator will listen, or 0. */
uint16_t zcoll_id_port(const struct zcoll_id *id);

/* Makes @id the root of @identity, whose rank and size are already set. */
int zcoll_id_take(const struct zcoll_id *id, struct zcoll_identity *identity);

/* For options that have an id, or an allgather with which to distribute one. */
int zcoll_identity_from_opts(const struct zcoll_init_opts *opts,
			     struct zcoll_identity *identity);

#endif /* ZCOLL_BOOT_ID_H */
