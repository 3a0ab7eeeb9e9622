/* SPDX-License-Identifier: MIT */
/*
 * Root ids: "zcoll1:NODE:SECRET:PORT:ADDRESSES". The first three are hex. The
 * rest is where the creator listens if some ranks are not on its node.
 */
#ifndef ZCOLL_BOOT_ID_H
#define ZCOLL_BOOT_ID_H

#include <zcoll/zcoll.h>

#include "boot/launcher/launcher.h"

void zcoll_id_make(struct zcoll_id *id);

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
