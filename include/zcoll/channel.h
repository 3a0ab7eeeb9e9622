/* SPDX-License-Identifier: MIT */
/*
 * Transfer channels: one sender and one receiver, which need share nothing but
 * a root id. Errors and options are those of <zcoll/zcoll.h>. In messages the
 * sender is rank 0 and the receiver is rank 1.
 */
#ifndef ZCOLL_CHANNEL_H
#define ZCOLL_CHANNEL_H

#include <zcoll/zcoll.h>

#ifdef __cplusplus
extern "C" {
#endif

struct zcoll_channel;

enum zcoll_role {
	ZCOLL_SENDER,
	ZCOLL_RECEIVER,
};

/**
 * zcoll_channel_open() - wait for the other holder of @id, and connect to it
 * @channel: receives this end; NULL on failure
 * @id: from zcoll_id_create(), in either process; it makes one channel
 * @role: of this end; if the other has the same, both get -EPROTO
 * @opts: a timeout, paths and a name; or NULL
 */
ZCOLL_API int zcoll_channel_open(struct zcoll_channel **channel,
				 const struct zcoll_id *id,
				 enum zcoll_role role,
				 const struct zcoll_init_opts *opts);

/**
 * zcoll_channel_send() - send the bytes of @blobs, in order, as one transfer
 * @channel: a sender
 * @blobs: their counts are in bytes, and may be 0; the array is copied
 * @nr: the number of @blobs
 * @opts: options, or NULL
 *
 * Transfers match in the order in which they start. A send may wait for its
 * receive.
 */
ZCOLL_API int zcoll_channel_send(struct zcoll_channel *channel,
				 const struct zcoll_span *blobs, size_t nr,
				 const struct zcoll_opts *opts);

/**
 * zcoll_channel_recv() - fill @blobs, in order, with the next transfer
 * @channel: a receiver
 * @blobs: cut in any way, but not overlapping
 * @nr: the number of @blobs
 * @opts: options, or NULL
 *
 * The totals must be equal. A longer transfer fails the channel with -EMSGSIZE,
 * and a shorter one with -EPROTO.
 */
ZCOLL_API int zcoll_channel_recv(struct zcoll_channel *channel,
				 const struct zcoll_span *blobs, size_t nr,
				 const struct zcoll_opts *opts);

/** zcoll_channel_warm_up() - on both ends: connect and allocate ahead of use */
ZCOLL_API int zcoll_channel_warm_up(struct zcoll_channel *channel,
				    const struct zcoll_opts *opts);

/** zcoll_channel_register() - as zcoll_register(), for a pool of blobs */
ZCOLL_API int zcoll_channel_register(struct zcoll_channel *channel,
				     const void *ptr, size_t bytes);

/** zcoll_channel_deregister() - undo one zcoll_channel_register() */
ZCOLL_API int zcoll_channel_deregister(struct zcoll_channel *channel,
				       const void *ptr);

/** zcoll_channel_async_error() - how either end has failed, or 0; never waits */
ZCOLL_API int zcoll_channel_async_error(struct zcoll_channel *channel);

/** zcoll_channel_get_stats() - this end's transfers; a receiver counts bytes */
ZCOLL_API int zcoll_channel_get_stats(const struct zcoll_channel *channel,
				      struct zcoll_stats *stats);

/**
 * zcoll_channel_abort() - fail both ends with -ECANCELED
 * @channel: either end; other threads may be inside calls on it
 */
ZCOLL_API int zcoll_channel_abort(struct zcoll_channel *channel);

/**
 * zcoll_channel_shutdown() - on both ends: finish all transfers
 * @channel: refuses further ones with -ESHUTDOWN; it still needs destroying
 * @opts: options, or NULL
 */
ZCOLL_API int zcoll_channel_shutdown(struct zcoll_channel *channel,
				     const struct zcoll_opts *opts);

/**
 * zcoll_channel_destroy() - free this end, without waiting for the other
 * @channel: an end, failed or not, that no thread is using; or NULL
 *
 * Transfers that have not finished are aborted, and end before it returns.
 */
ZCOLL_API int zcoll_channel_destroy(struct zcoll_channel *channel);

#ifdef __cplusplus
}
#endif

#endif /* ZCOLL_CHANNEL_H */
