/* SPDX-License-Identifier: MIT */
/* Root ids: "zcoll1:", the creator's node, a colon and a secret, both in hex. */
#ifndef ZCOLL_BOOT_ID_H
#define ZCOLL_BOOT_ID_H

#include <zcoll/zcoll.h>

#include "boot/launcher.h"

void zcoll_id_make(struct zcoll_id *id);

/* For options that have an id, or an allgather to spread one with. */
int zcoll_identity_from_opts(const struct zcoll_init_opts *opts,
			     struct zcoll_identity *identity);

#endif /* ZCOLL_BOOT_ID_H */
