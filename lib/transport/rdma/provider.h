/* SPDX-License-Identifier: MIT */
/*
 * A driver gives the protocol its queue pairs and its memory keys: the module's
 * for path rdma, or rdma-core's for path verbs. A process has one open at most.
 * All calls but the probe are made under zcoll_net.lock.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_PROVIDER_H
#define ZCOLL_TRANSPORT_RDMA_PROVIDER_H

#include <zcoll/zcoll.h>

#include "kdev/region.h"
#include "transport/net/connection.h"
#include "transport/rdma/wire.h"

/* A batch is some reads of data, and then one of a guard word. */
#define ZCOLL_NR_BATCHES 4
#define ZCOLL_BATCH_READS 8
/* The most that a connection has in flight beside its receives. */
#define ZCOLL_SEND_DEPTH (ZCOLL_NR_SLOTS + ZCOLL_NR_BATCHES * ZCOLL_BATCH_READS)

/* What a completion is of. The result is a negative errno, if it has failed. */
enum zcoll_completion {
	ZCOLL_DONE_OTHER, /* which matters only if it has */
	ZCOLL_DONE_PAIRED, /* receives can be posted; a driver may omit this */
	ZCOLL_DONE_ESTABLISHED,
	ZCOLL_DONE_SENT,
	ZCOLL_DONE_RECEIVED, /* the result is the length */
	ZCOLL_DONE_READ,
	ZCOLL_DONE_EXPORTED,
};

/* A connection to its driver, who owns @state. The low 16 bits of @id are 0. */
struct zcoll_endpoint {
	uint64_t id;
	void *state;
};

/* Names a completion. It may outlive the connection. */
static inline uint64_t zcoll_ticket(const struct zcoll_endpoint *endpoint,
				    enum zcoll_completion kind,
				    unsigned int index)
{
	return endpoint->id | kind << 8 | index;
}

static inline enum zcoll_completion zcoll_ticket_kind(uint64_t ticket)
{
	return ticket >> 8 & 0xff;
}

/* Some of our bytes, within what a driver's grip() gave as @memory. */
struct zcoll_local {
	void *memory;
	char *ptr;
	size_t len;
};

struct zcoll_read {
	struct zcoll_local to;
	uint64_t address;
	uint32_t key;
};

/**
 * struct zcoll_driver - only the first two give messages with their errors
 * @path: its name
 * @probe: how many devices it could use; an error if none
 * @open: listens for callers that know @secret, and returns the port
 * @close: when there is no connection, and no memory is gripped or held
 * @abandon: in a forked child, instead
 * @poll: reports completions, with no system call; returns how many
 * @submit: starts what has been posted, which may have waited for this
 * @alert: whether completions are to wake the watcher
 * @connect: begins to call @port at @remote, from our address on its rail
 * @halt: afterwards the device touches no memory for the connection
 * @destroy: follows that, once all that was gripped for it has been dropped
 * @is_cheap: whether gripping a buffer again will cost nothing
 * @may_grip: if set, whether a caller's buffer is safe to pin
 * @grip: pins a buffer for @endpoint's device, or gives NULL
 * @drop: undoes that
 * @hold: keeps a range pinned between grips; NULL if the driver cannot learn
 *        that its pages have changed
 * @unhold: undoes that
 * @expire: if set, unpins what is freed or idle; called at each tick
 * @expose: lets the other side read the start of @local, at least one byte;
 *          after -EAGAIN, ask again when there has been a completion
 * @receive: posts slot @index
 * @send: likewise
 * @read: posts batch @index; its last read starts when the others have ended
 */
struct zcoll_driver {
	enum zcoll_path path;
	int (*probe)(void);
	int (*open)(const void *secret);
	void (*close)(void);
	void (*abandon)(void);

	int (*poll)(void);
	int (*submit)(void);
	void (*alert)(bool on);

	int (*connect)(struct zcoll_endpoint *endpoint,
		       const struct zcoll_remote *remote, uint16_t port);
	void (*halt)(struct zcoll_endpoint *endpoint);
	void (*destroy)(struct zcoll_endpoint *endpoint);

	bool (*is_cheap)(const void *ptr, size_t len);
	bool (*may_grip)(const void *ptr, size_t len);
	void *(*grip)(struct zcoll_endpoint *endpoint, void *ptr, size_t len,
		      bool writable);
	void (*drop)(void *memory);
	void (*hold)(struct zcoll_hold *hold, const void *ptr, size_t len);
	void (*unhold)(struct zcoll_hold *hold);
	void (*expire)(uint64_t now);
	int (*expose)(struct zcoll_endpoint *endpoint,
		      const struct zcoll_local *local,
		      struct zcoll_rdma_span *span);

	int (*receive)(struct zcoll_endpoint *endpoint, unsigned int index,
		       const struct zcoll_local *local);
	int (*send)(struct zcoll_endpoint *endpoint, unsigned int index,
		    const struct zcoll_local *local);
	int (*read)(struct zcoll_endpoint *endpoint, unsigned int index,
		    const struct zcoll_read *reads, size_t nr);
};

extern const struct zcoll_driver zcoll_module_driver, zcoll_verbs_driver;

/* What drivers call. */

/* For a process that has shown the secret. NULL if there is no memory. */
struct zcoll_endpoint *zcoll_endpoint_called(uint64_t caller);

/* NULL if the connection has gone. */
struct zcoll_endpoint *zcoll_endpoint_find(uint64_t ticket);

/* Errors are those of "Connections" in <linux/zcoll.h>. Destroys nothing. */
void zcoll_endpoint_report(uint64_t ticket, int result);

#endif /* ZCOLL_TRANSPORT_RDMA_PROVIDER_H */
