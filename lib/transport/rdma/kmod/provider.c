// SPDX-License-Identifier: MIT
/*
 * The provider for path rdma: the module's connections, in a context and a
 * domain of their own.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/lock.h"
#include "kdev/kring.h"
#include "kdev/rdma.h"
#include "transport/rdma/provider.h"

#define SQ_ENTRIES 256
#define CQ_ENTRIES 65536
#define NR_ACCEPTS 8
#define ACCEPT_WR_ID 0
#define ACCEPT_PAUSE_NS (100 * NSEC_PER_MSEC)
/*
 * The two further entries are for establishing the connection and for one
 * export.
 */
#define ENTRIES_EACH (ZCOLL_SEND_DEPTH + ZCOLL_NR_SLOTS + 2)

/* @span starts at address @place of region @region, whose status is in @slot. */
struct key {
	struct list link;
	uint64_t region, place;
	uint32_t slot;
	struct zcoll_rdma_span span;
};

/**
 * struct connection - the state of a queue pair
 * @id: the module's id for it
 * @first: while it is being adopted, the entries of its first doorbell
 * @nr_first: how many
 * @lock: guards the rest, which completions change too
 * @keys: all that have been exported, the latest first
 * @exporting: the key whose export is in flight, if any
 * @refused: the place whose export has just failed, or 0
 */
struct connection {
	uint32_t id;
	struct zcoll_sqe *first;
	size_t nr_first;
	pthread_mutex_t lock;
	struct list keys;
	struct key *exporting;
	uint64_t refused;
};

/*
 * @sq_lock guards the submission side of @ring. @nr_accepts are in flight; after
 * one has failed, more wait for @accept_at.
 */
static struct {
	struct zcoll_domain *domain;
	pthread_mutex_t sq_lock;
	struct zcoll_kring ring;
	size_t nr_connections;
	unsigned int nr_accepts;
	uint64_t accept_at;
	int traffic_class;
} module;

static struct zcoll_handler on_completion;

static int module_probe(void)
{
	return zcoll_device_rdma(true);
}

static int module_submit(void)
{
	int err;

	zcoll_lock(&module.sq_lock);
	err = zcoll_kring_submit(&module.ring);
	zcoll_unlock(&module.sq_lock);
	return err;
}

/* If it fails, interrupts bring the completions. */
static void module_busy_poll(bool on)
{
	zcoll_lock(&module.sq_lock);
	zcoll_kring_enter(&module.ring,
			  on ? ZCOLL_SUBMIT_POLL : ZCOLL_SUBMIT_STOP_POLLING);
	zcoll_unlock(&module.sq_lock);
}

/*
 * The @nr entries go in one doorbell. The limit on connections leaves room for the
 * completions.
 */
static int post(const struct zcoll_sqe *sqes, size_t nr)
{
	bool fits;

	zcoll_lock(&module.sq_lock);
	if (zcoll_kring_room(&module.ring) < nr)
		zcoll_kring_submit(&module.ring);
	fits = zcoll_kring_room(&module.ring) >= nr;
	for (size_t i = 0; fits && i < nr; i++)
		zcoll_kring_add(&module.ring, &sqes[i]);
	zcoll_unlock(&module.sq_lock);
	return fits ? 0 : -ENOBUFS;
}

static void post_accepts(void)
{
	const struct zcoll_sqe sqe = { .opcode = ZCOLL_SQE_ACCEPT,
				       .user_data = ACCEPT_WR_ID };

	while (module.nr_accepts < NR_ACCEPTS && !post(&sqe, 1))
		module.nr_accepts++;
	module_submit();
}

static void module_close(void)
{
	zcoll_net_del_fd(module.domain->context_fd);
	zcoll_kring_close(&module.ring);
	zcoll_domain_put(module.domain);
}

static int module_open(const void *secret, int traffic_class)
{
	struct zcoll_rdma_listen listen = { .size = sizeof(listen) };
	int fd, err;

	memset(&module, 0, sizeof(module));
	module.traffic_class = traffic_class;
	pthread_mutex_init(&module.sq_lock, NULL);
	err = zcoll_domain_create(zcoll_random(), &module.domain);
	if (err)
		return err;
	fd = module.domain->context_fd;
	memcpy(listen.secret, secret, sizeof(listen.secret));
	err = zcoll_kring_open(&module.ring, fd, SQ_ENTRIES, CQ_ENTRIES);
	if (!err && (ioctl(fd, ZCOLL_IOC_RDMA_LISTEN, &listen) ||
		     zcoll_net_add_fd(fd, 0, &on_completion)))
		err = zcoll_errno("the module cannot listen for RDMA");
	if (err) {
		module_close();
		return err;
	}
	post_accepts();
	return (int)listen.port;
}

/* The domain closes its own descriptors. */
static void module_after_fork(void)
{
}

/* Edge-triggered, so that it need not be armed again for each sleep. */
static void module_notify(bool on)
{
	zcoll_net_add_fd(module.ring.fd, on ? EPOLLIN | EPOLLET : 0,
			 &on_completion);
}

static void destroy_id(uint32_t id)
{
	struct zcoll_rdma_destroy destroy = { .size = sizeof(destroy),
					      .connection = id };

	while (ioctl(module.ring.fd, ZCOLL_IOC_RDMA_DESTROY, &destroy) &&
	       errno == EINTR)
		continue;
}

/* Takes over connection @id. */
static int adopt(struct zcoll_qp *qp, uint32_t id)
{
	struct zcoll_sqe sqes[1 + ZCOLL_NR_SLOTS] = { {
		.opcode = ZCOLL_SQE_ESTABLISH,
		.user_data = zcoll_wr_id(qp, ZCOLL_DONE_ESTABLISHED, 0),
		.connection = id,
	} };
	bool full = module.nr_connections ==
		    (CQ_ENTRIES - NR_ACCEPTS) / ENTRIES_EACH;
	struct connection *connection = full ? NULL :
					       calloc(1, sizeof(*connection));
	int err;

	if (!connection) {
		destroy_id(id);
		return full ? -ENOSPC : -ENOMEM;
	}
	connection->id = id;
	pthread_mutex_init(&connection->lock, NULL);
	list_init(&connection->keys);
	qp->state = connection;
	module.nr_connections++;
	/* On iWARP the first doorbell accepts, so it must include the receives. */
	connection->first = sqes;
	connection->nr_first = 1;
	zcoll_qp_report(zcoll_wr_id(qp, ZCOLL_DONE_QP_READY, 0), 0);
	connection->first = NULL;
	err = post(sqes, connection->nr_first);
	if (err)
		return err;
	return module_submit();
}

static int module_connect(struct zcoll_qp *qp,
			  const struct zcoll_net_conn *net_conn, uint16_t port)
{
	struct zcoll_rdma_connect connect = {
		.size = sizeof(connect),
		.caller = zcoll_net.self.id,
		.port = port,
	};

	if (module.traffic_class != ZCOLL_NO_TRAFFIC_CLASS)
		connect.flags = ZCOLL_CONNECT_TRAFFIC_CLASS |
				(uint32_t)module.traffic_class
					<< ZCOLL_CONNECT_TRAFFIC_CLASS_SHIFT;
	memcpy(connect.source, &net_conn->source.ip, sizeof(connect.source));
	memcpy(connect.address, &net_conn->address.ip, sizeof(connect.address));
	memcpy(connect.secret, net_conn->key, sizeof(connect.secret));
	if (ioctl(module.ring.fd, ZCOLL_IOC_RDMA_CONNECT, &connect)) {
		if (errno != ENOMEM)
			return last_errno();
		/* A connection counts against the memlock limit too. */
		zcoll_domains_drop_idle();
		if (ioctl(module.ring.fd, ZCOLL_IOC_RDMA_CONNECT, &connect))
			return last_errno();
	}
	return adopt(qp, connect.connection);
}

static void module_halt(struct zcoll_qp *qp)
{
	destroy_id(((struct connection *)qp->state)->id);
}

static void module_destroy(struct zcoll_qp *qp)
{
	struct connection *connection = qp->state;
	struct key *key, *next;

	list_for_each_safe(key, next, &connection->keys, link)
		free(key);
	free(connection->exporting);
	free(connection);
	module.nr_connections--;
}

static void accepted(const struct zcoll_cqe *cqe)
{
	struct zcoll_qp *qp;

	module.nr_accepts--;
	if (cqe->result < 0) {
		module.accept_at = now_ns() + ACCEPT_PAUSE_NS;
		return;
	}
	qp = zcoll_qp_accept(cqe->value);
	if (qp)
		zcoll_qp_report(qp->id, adopt(qp, cqe->key));
	else
		destroy_id(cqe->key);
}

/* A failure here is charged to the buffer. A connection's shows elsewhere too. */
static void exported(const struct zcoll_cqe *cqe)
{
	struct zcoll_qp *qp = zcoll_qp_find(cqe->user_data);
	struct connection *connection = qp ? qp->state : NULL;
	struct key *key;

	if (!connection)
		return;
	zcoll_lock(&connection->lock);
	key = connection->exporting;
	connection->exporting = NULL;
	if (cqe->result > 0) {
		key->span = (struct zcoll_rdma_span){ cqe->value, cqe->key,
						      cqe->result };
		list_add(&connection->keys, &key->link);
	} else {
		connection->refused = key->place;
		free(key);
	}
	zcoll_unlock(&connection->lock);
	zcoll_qp_report(cqe->user_data, 0);
}

static int module_poll(void)
{
	struct zcoll_cqe cqe;
	int nr = 0;

	for (; zcoll_kring_reap(&module.ring, &cqe); nr++) {
		if (cqe.user_data == ACCEPT_WR_ID)
			accepted(&cqe);
		else if (zcoll_wr_id_kind(cqe.user_data) == ZCOLL_DONE_EXPORTED)
			exported(&cqe);
		else
			zcoll_qp_report(cqe.user_data, cqe.result);
	}
	if (module.nr_accepts < NR_ACCEPTS && now_ns() >= module.accept_at)
		post_accepts();
	return nr;
}

static bool module_is_cheap(const void *ptr, size_t len)
{
	(void)ptr;
	(void)len;
	return true;
}

static void *module_area_get(struct zcoll_qp *qp, void *ptr, size_t len)
{
	(void)qp;
	return zcoll_region_require(module.domain, ptr, len);
}

static void *module_mr_get(struct zcoll_qp *qp, void *ptr, size_t len,
			   bool writable)
{
	(void)qp;
	(void)writable;
	return zcoll_region_get(module.domain, ptr, len, true);
}

static void module_mr_put(void *region)
{
	zcoll_region_put(module.domain, region);
}

static void module_pin(struct zcoll_registration *pin, const void *ptr,
		       size_t len)
{
	zcoll_registration_add(module.domain, pin, ptr, len);
}

static void module_unpin(struct zcoll_registration *pin)
{
	zcoll_registration_remove(module.domain, pin);
}

static uint64_t place_of(const struct zcoll_local *local)
{
	const struct zcoll_region *region = local->mr;

	return region->id + ((uintptr_t)local->ptr - region->range.start);
}

/* Also frees the keys of revoked regions that it passes. */
static const struct key *find_key(struct connection *connection, uint64_t place)
{
	const struct zcoll_status *status = module.domain->status;
	struct key *key, *next;

	list_for_each_safe(key, next, &connection->keys, link) {
		uint64_t state =
			load_relaxed(&status->regions[key->slot].state);

		if ((state & ~ZCOLL_REGION_FLAGS) != key->region) {
			list_del(&key->link);
			free(key);
		} else if (place - key->place < key->span.len) {
			return key;
		}
	}
	return NULL;
}

/* Asks for the rest of the region, which later buffers may lie in. */
static int export(struct zcoll_qp *qp, const struct zcoll_local *local)
{
	const struct zcoll_region *region = local->mr;
	struct connection *connection = qp->state;
	const struct zcoll_sqe sqe = {
		.opcode = ZCOLL_SQE_EXPORT,
		.length = min_size(region->range.end - (uintptr_t)local->ptr,
				   ZCOLL_MAX_ENTRY_BYTES),
		.user_data = zcoll_wr_id(qp, ZCOLL_DONE_EXPORTED, 0),
		.local = place_of(local),
		.connection = connection->id,
	};
	struct key *key = malloc(sizeof(*key));

	if (!key || post(&sqe, 1)) {
		free(key);
		return -ENOMEM;
	}
	*key = (struct key){ .region = region->id,
			     .place = sqe.local,
			     .slot = region->slot };
	connection->exporting = key;
	return -EAGAIN;
}

static int module_expose(struct zcoll_qp *qp, const struct zcoll_local *local,
			 struct zcoll_rdma_span *span)
{
	struct connection *connection = qp->state;
	uint64_t place = place_of(local);
	const struct key *key;
	int err = 0;

	zcoll_lock(&connection->lock);
	key = find_key(connection, place);
	if (key) {
		*span = key->span;
		span->address += place - key->place;
		span->len =
			min_size(span->len - (place - key->place), local->len);
	} else if (connection->refused == place) {
		connection->refused = 0;
		err = -ENOMEM;
	} else {
		err = connection->exporting ? -EAGAIN : export(qp, local);
	}
	zcoll_unlock(&connection->lock);
	return err;
}

static struct zcoll_sqe entry(const struct zcoll_qp *qp,
			      enum zcoll_sqe_op opcode, uint64_t wr_id,
			      const struct zcoll_local *local)
{
	const struct connection *connection = qp->state;

	return (struct zcoll_sqe){
		.opcode = opcode,
		.length = local->len,
		.user_data = wr_id,
		.local = place_of(local),
		.connection = connection->id,
	};
}

static int module_receive(struct zcoll_qp *qp, unsigned int index,
			  const struct zcoll_local *local)
{
	const struct zcoll_sqe sqe =
		entry(qp, ZCOLL_SQE_RECV,
		      zcoll_wr_id(qp, ZCOLL_DONE_RECEIVED, index), local);
	struct connection *connection = qp->state;

	if (!connection->first)
		return post(&sqe, 1);
	connection->first[connection->nr_first++] = sqe;
	return 0;
}

static int module_send(struct zcoll_qp *qp, unsigned int index,
		       const struct zcoll_local *local)
{
	const struct zcoll_sqe sqe =
		entry(qp, ZCOLL_SQE_SEND,
		      zcoll_wr_id(qp, ZCOLL_DONE_SENT, index), local);

	return post(&sqe, 1);
}

static int module_read(struct zcoll_qp *qp, unsigned int index,
		       const struct zcoll_read *reads, size_t nr)
{
	struct zcoll_sqe sqes[ZCOLL_BATCH_READS];

	for (size_t i = 0; i < nr; i++) {
		bool last = i == nr - 1;
		uint64_t wr_id = zcoll_wr_id(
			qp, last ? ZCOLL_DONE_READ : ZCOLL_DONE_OTHER, index);

		sqes[i] = entry(qp, ZCOLL_SQE_READ, wr_id, &reads[i].to);
		sqes[i].flags = last ? 0 : ZCOLL_SQE_LINK;
		sqes[i].remote = reads[i].address;
		sqes[i].key = reads[i].key;
	}
	return post(sqes, nr);
}

const struct zcoll_provider zcoll_module_provider = {
	.path = ZCOLL_PATH_RDMA,
	.probe = module_probe,
	.open = module_open,
	.close = module_close,
	.after_fork = module_after_fork,
	.poll = module_poll,
	.busy_poll = module_busy_poll,
	.submit = module_submit,
	.notify = module_notify,
	.connect = module_connect,
	.halt = module_halt,
	.destroy = module_destroy,
	.area_get = module_area_get,
	.area_put = module_mr_put,
	.is_cheap = module_is_cheap,
	.mr_get = module_mr_get,
	.mr_put = module_mr_put,
	.pin = module_pin,
	.unpin = module_unpin,
	.expose = module_expose,
	.receive = module_receive,
	.send = module_send,
	.read = module_read,
};
