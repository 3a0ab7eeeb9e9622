/* SPDX-License-Identifier: MIT */
/*
 * The short path of a blocking send or receive within a node. It makes no transfer,
 * and reads no clock. Where it does not apply, or anything is amiss, it returns false
 * with nothing done, and the caller runs the message as a batch.
 *
 * The communicator must be plain, and @message checked and without spans.
 */
#ifndef ZCOLL_P2P_IMMEDIATE_H
#define ZCOLL_P2P_IMMEDIATE_H

#include "core/comm.h"

bool zcoll_send_immediate(struct zcoll_comm *comm,
			  const struct zcoll_message *message);

/* Polls for a few microseconds at most. */
bool zcoll_receive_immediate(struct zcoll_comm *comm,
			     const struct zcoll_message *message);

#endif /* ZCOLL_P2P_IMMEDIATE_H */
