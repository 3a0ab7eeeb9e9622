/* SPDX-License-Identifier: MIT */
/*
 * A provider gives the protocol its queue pairs and its memory keys: the
 * module's for path rdma, or rdma-core's for path verbs. A process has at most
 * one open. Calls that make, end or poll connections are made under the domain's
 * lock. Those that register memory or post work are made under one connection's
 * lock or none, so a provider guards what its connections share.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_PROVIDER_H
#define ZCOLL_TRANSPORT_RDMA_PROVIDER_H

#include <zcoll/zcoll.h>

#include "base/settings.h"
#include "kdev/region.h"
#include "transport/net/connection.h"
#include "transport/rdma/wire.h"

/* A batch is some reads of data, and then one of a guard word. */
#define ZCOLL_NR_BATCHES 4
#define ZCOLL_BATCH_READS 8
/* The least for a batch: an element may lie across two keys. */
#define ZCOLL_MIN_BATCH_READS 3
/* The most that a connection has in flight beside its receives. */
#define ZCOLL_SEND_DEPTH (ZCOLL_NR_SLOTS + ZCOLL_NR_BATCHES * ZCOLL_BATCH_READS)
#define ZCOLL_MAX_INLINE 256

/* The kind of a completion. Its result is a negative errno if it has failed. */
enum zcoll_completion {
	ZCOLL_DONE_OTHER, /* matters only if it has failed */
	ZCOLL_DONE_QP_READY, /* receives can be posted; optional */
	ZCOLL_DONE_ESTABLISHED,
	ZCOLL_DONE_SENT,
	ZCOLL_DONE_RECEIVED, /* the result is the length */
	ZCOLL_DONE_READ,
	ZCOLL_DONE_EXPORTED,
};

/**
 * struct zcoll_qp - a provider's view of a connection
 * @id: at least 1 << 32, and its low 16 bits are 0
 * @state: the provider's own
 * @device: the same for all connections that can use each other's registrations
 * @max_sends: how many sends may be in flight; at most ZCOLL_NR_SLOTS
 * @max_reads: how many reads; at least ZCOLL_MIN_BATCH_READS
 * @max_inline: a send of up to so many bytes needs no registration, and is copied
 *              as it is posted; at most ZCOLL_MAX_INLINE
 * @shares_receives: the provider has receives of its own, and calls
 *                   zcoll_qp_deliver()
 *
 * The provider may change the last five before its first report. Until then they
 * describe a queue pair with receives of its own and ZCOLL_SEND_DEPTH.
 */
struct zcoll_qp {
	uint64_t id;
	void *state;
	const void *device;
	unsigned int max_sends, max_reads, max_inline;
	bool shares_receives;
};

/* Returns the id of a work request. The id may outlive the connection. */
static inline uint64_t zcoll_wr_id(const struct zcoll_qp *qp,
				   enum zcoll_completion kind,
				   unsigned int index)
{
	return qp->id | kind << 8 | index;
}

static inline enum zcoll_completion zcoll_wr_id_kind(uint64_t wr_id)
{
	return wr_id >> 8 & 0xff;
}

/* Local bytes, within the registration @mr that a provider's mr_get() returned. */
struct zcoll_local {
	void *mr;
	char *ptr;
	size_t len;
};

/* Pinned memory of the transport's own. @mr is NULL if there is none. */
struct zcoll_area {
	void *mr;
	char *ptr;
	size_t len;
};

struct zcoll_read {
	struct zcoll_local to;
	uint64_t address;
	uint32_t key;
};

/**
 * struct zcoll_provider - the operations of a provider
 * @path: the path that it implements
 * @probe: returns how many devices it could use; an error if none
 * @open: listens for processes that know @secret, and returns the port. The
 *        connections that it makes have @traffic_class, at both ends.
 * @close: needs all connections and registrations to have ended
 * @after_fork: replaces @close in a forked child
 * @poll: reports completions, with no system call; returns how many
 * @busy_poll: optional, for a provider whose @poll finds only what interrupts have
 *             brought. With @on, it fetches completions for the next @poll, and
 *             interrupts cease until it is called without, or for a few ms.
 * @submit: starts what has been posted, which may have waited for this
 * @notify: sets whether completions wake the network thread
 * @connect: begins to connect to @port, between the addresses of @net_conn
 * @halt: afterwards the device touches no memory for the connection
 * @destroy: follows @halt, once the connection's registrations have been put
 * @area_get: pins memory that the transport cannot do without, for the device of
 *            @qp; or returns NULL
 * @area_put: undoes @area_get
 * @is_cheap: returns whether registering a buffer again will cost nothing
 * @may_register: optional; returns whether a caller's buffer is safe to pin
 * @mr_get: pins a buffer for the device of @qp, or returns NULL
 * @mr_put: undoes @mr_get
 * @pin: keeps a range pinned between uses; NULL if the provider cannot learn
 *       that its pages have changed
 * @unpin: undoes @pin
 * @expire: optional; unpins what is freed or idle, at each tick
 * @expose: lets the other side read the start of @local, at least one byte;
 *          after -EAGAIN, ask again when there has been a completion
 * @receive: posts a receive for slot @index
 * @send: posts send @index, which is inline if @local has no registration
 * @read: posts batch @index; its last read starts when the others have ended
 *
 * Only the errors of @probe and @open have messages.
 */
struct zcoll_provider {
	enum zcoll_path path;
	int (*probe)(void);
	int (*open)(const void *secret, int traffic_class);
	void (*close)(void);
	void (*after_fork)(void);

	int (*poll)(void);
	void (*busy_poll)(bool on);
	int (*submit)(void);
	void (*notify)(bool on);

	int (*connect)(struct zcoll_qp *qp,
		       const struct zcoll_net_conn *net_conn, uint16_t port);
	void (*halt)(struct zcoll_qp *qp);
	void (*destroy)(struct zcoll_qp *qp);

	void *(*area_get)(struct zcoll_qp *qp, void *ptr, size_t len);
	void (*area_put)(void *mr);
	bool (*is_cheap)(const void *ptr, size_t len);
	bool (*may_register)(const void *ptr, size_t len);
	void *(*mr_get)(struct zcoll_qp *qp, void *ptr, size_t len,
			bool writable);
	void (*mr_put)(void *mr);
	void (*pin)(struct zcoll_registration *pin, const void *ptr,
		    size_t len);
	void (*unpin)(struct zcoll_registration *pin);
	void (*expire)(uint64_t now);
	int (*expose)(struct zcoll_qp *qp, const struct zcoll_local *local,
		      struct zcoll_rdma_span *span);

	int (*receive)(struct zcoll_qp *qp, unsigned int index,
		       const struct zcoll_local *local);
	int (*send)(struct zcoll_qp *qp, unsigned int index,
		    const struct zcoll_local *local);
	int (*read)(struct zcoll_qp *qp, unsigned int index,
		    const struct zcoll_read *reads, size_t nr);
};

/* The domain's lock. A provider's handlers run under it. */
extern pthread_mutex_t zcoll_rdma_domain_lock;

extern const struct zcoll_provider zcoll_module_provider, zcoll_verbs_provider;

/* Providers call the rest, under the domain's lock and none of their own. */

/*
 * Makes a connection for a process that has shown the secret. Returns NULL
 * without memory.
 */
struct zcoll_qp *zcoll_qp_accept(uint64_t caller);

/* Returns NULL if the connection has been destroyed. */
struct zcoll_qp *zcoll_qp_find(uint64_t wr_id);

/*
 * Reports a completion. Errors are those of "Connections" in <linux/zcoll.h>. It
 * destroys nothing.
 */
void zcoll_qp_report(uint64_t wr_id, int result);

/* Reports a connection's next message, whose memory is free again on return. */
void zcoll_qp_deliver(struct zcoll_qp *qp, const void *message, size_t len);

/* Maps @len bytes that no child inherits, and pins them for the device of @qp. */
bool zcoll_area_open(struct zcoll_area *area, struct zcoll_qp *qp, size_t len);
void zcoll_area_close(struct zcoll_area *area);

#endif /* ZCOLL_TRANSPORT_RDMA_PROVIDER_H */
