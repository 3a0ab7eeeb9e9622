/* SPDX-License-Identifier: MIT */
/* Lets other entry points send and receive under their own name. */
#ifndef ZCOLL_API_MESSAGE_H
#define ZCOLL_API_MESSAGE_H

#include <zcoll/zcoll.h>

/* zcoll_batch() under the name @op, which must be a static string. */
int zcoll_exchange(const char *op, struct zcoll_comm *comm,
		   const struct zcoll_message *messages, size_t nr,
		   const struct zcoll_opts *user);

#endif /* ZCOLL_API_MESSAGE_H */
