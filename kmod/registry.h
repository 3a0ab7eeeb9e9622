/* SPDX-License-Identifier: GPL-2.0-only */
/* All the contexts that are members of a domain, whoever owns them. */
#ifndef ZCOLL_REGISTRY_H
#define ZCOLL_REGISTRY_H

#include "core.h"

/*
 * While it is held, a listed context keeps its domain, its status area, and
 * whatever it has of @dma and @rdma. It nests inside &zcoll_context.lock. Every
 * job needs it, so never fault, allocate or take a sleeping lock under it.
 */
extern struct mutex zcoll_registry_lock;

int zcoll_registry_reserve(struct zcoll_context *ctx);
void zcoll_registry_publish(struct zcoll_context *ctx);
void zcoll_registry_remove(struct zcoll_context *ctx);
struct zcoll_context *zcoll_registry_find(unsigned long first_id);

#endif /* ZCOLL_REGISTRY_H */
