/* SPDX-License-Identifier: MIT */
/* Peers' regions, as this process maps them. */
#ifndef ZCOLL_KDEV_PEER_CONTEXT_H
#define ZCOLL_KDEV_PEER_CONTEXT_H

#include "kdev/domain.h"

/**
 * struct zcoll_mapping - a peer's whole region, mapped read-only
 * @start: where we map it
 * @id: the region's; the domain offset of @start
 * @state: its word in the owner's status area
 * @refs: one for the peer context's table, and one for each reader
 * @entry: in that table
 * @link: in the domain's list, while it is in the table
 */
struct zcoll_mapping {
	const char *start;
	uint64_t id;
	size_t len;
	const __u64 *state;
	unsigned int refs;
	struct zcoll_mapping **entry;
	struct list link;
};

/**
 * struct zcoll_peer_context - another context of the domain
 * @domain: whose lock guards @refs, @link, @mappings and their counts
 * @status_offset: names the context
 * @refs: communicators that use it
 * @link: in the domain
 * @mappings: by slot; kept until the owner uses the slot for another region, or
 *            the process has too many
 */
struct zcoll_peer_context {
	struct zcoll_domain *domain;
	uint64_t status_offset;
	const struct zcoll_status *status;
	size_t refs;
	struct list link;
	struct zcoll_mapping *mappings[];
};

int zcoll_peer_context_get(struct zcoll_domain *domain, uint64_t status_offset,
			   struct zcoll_peer_context **context);
void zcoll_peer_context_put(struct zcoll_peer_context *context);

/*
 * The mapping of the region in @slot, which must hold @len bytes at domain
 * offset @where. NULL with errno set if not: ENOENT means it was revoked. A new
 * mapping gets page tables for just those bytes; the rest is faulted in.
 */
struct zcoll_mapping *zcoll_mapping_get(struct zcoll_peer_context *context,
					uint32_t slot, uint64_t where,
					size_t len);

/* Returns false if what was read through @mapping may have been zeros. */
bool zcoll_mapping_put(struct zcoll_peer_context *context,
		       struct zcoll_mapping *mapping);

/* Resets the count in a forked child, which inherits no mappings. */
void zcoll_mappings_forget(void);

#endif /* ZCOLL_KDEV_PEER_CONTEXT_H */
