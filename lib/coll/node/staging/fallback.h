/* SPDX-License-Identifier: MIT */
/*
 * The fallback in the middle of a call. A reader that cannot read an exported
 * buffer asks the owner to stage the range. The owner cannot finish before its
 * readers, so it will wait, and it serves such requests while it waits. No call
 * has to start again, which one that works in place could not do.
 */
#ifndef ZCOLL_COLL_NODE_STAGING_FALLBACK_H
#define ZCOLL_COLL_NODE_STAGING_FALLBACK_H

#include "core/node.h"

int zcoll_fallback_read(struct zcoll_node *node, int owner,
			enum zcoll_side side, size_t offset,
			const struct zcoll_buf *to, size_t to_offset,
			size_t len);

/* Serves one request, if there is one and the last answer has been read. */
void zcoll_fallback_serve(struct zcoll_node *node);

#endif /* ZCOLL_COLL_NODE_STAGING_FALLBACK_H */
