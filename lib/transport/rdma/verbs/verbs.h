/* SPDX-License-Identifier: MIT */
/*
 * The internals of the provider for path verbs, which loads rdma-core on first
 * use.
 */
#ifndef ZCOLL_TRANSPORT_RDMA_VERBS_VERBS_H
#define ZCOLL_TRANSPORT_RDMA_VERBS_VERBS_H

#include "base/error.h"
#include "transport/rdma/provider.h"

#ifndef ZCOLL_NO_VERBS
#define ZCOLL_HAS_VERBS

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

/* clang-format off */
#define ZCOLL_VERBS_CALLS(X) \
	X(ibv_ack_cq_events) X(ibv_alloc_pd) X(ibv_create_comp_channel) \
	X(ibv_create_cq) X(ibv_create_srq) X(ibv_dealloc_pd) X(ibv_dereg_mr) \
	X(ibv_destroy_comp_channel) X(ibv_destroy_cq) X(ibv_destroy_srq) \
	X(ibv_free_device_list) X(ibv_get_cq_event) X(ibv_get_device_list) \
	X(ibv_modify_qp) X(ibv_query_device) X(ibv_reg_mr) \
	X(rdma_accept) X(rdma_ack_cm_event) X(rdma_bind_addr) X(rdma_connect) \
	X(rdma_create_event_channel) X(rdma_create_id) X(rdma_create_qp) \
	X(rdma_destroy_event_channel) X(rdma_destroy_id) X(rdma_destroy_qp) \
	X(rdma_get_cm_event) X(rdma_get_src_port) X(rdma_listen) \
	X(rdma_reject) X(rdma_resolve_addr) X(rdma_resolve_route) \
	X(rdma_set_option)
/* clang-format on */

/* The header's macro would call the library directly. */
#undef ibv_reg_mr

#define ZCOLL_VERBS_POINTER(name) __typeof__(name) *(name);

struct zcoll_verbs_calls {
	ZCOLL_VERBS_CALLS(ZCOLL_VERBS_POINTER)
};

/* Filled in by a probe that succeeds. */
extern struct zcoll_verbs_calls zcoll_verbs;

/*
 * Whether a registration of private memory stays right after fork(); set
 * likewise.
 */
extern bool zcoll_verbs_survives_fork;

#define ZCOLL_SRQ_AREAS 32
/* Lower ids are the indices of shared receives, and higher ones the protocol's. */
#define ZCOLL_FLUSH_WR_ID (ZCOLL_SRQ_AREAS * ZCOLL_NR_SLOTS)

/**
 * struct zcoll_srq - a shared receive queue
 * @ibv: NULL if the device has none; all is 0 then
 * @depth: the most receives that it will have
 * @nr_slots: how many it has
 * @areas: their memory, ZCOLL_NR_SLOTS in each
 */
struct zcoll_srq {
	struct ibv_srq *ibv;
	unsigned int depth, nr_slots;
	struct zcoll_area areas[ZCOLL_SRQ_AREAS];
};

/* A completion queue. No queue pair has reserved @room of its entries. */
struct zcoll_cq {
	struct list link;
	struct ibv_cq *ibv;
	unsigned int room;
};

/**
 * struct zcoll_nic - a device, for as long as it has a queue pair
 * @link: in the list of all devices
 * @context: owned by librdmacm
 * @pd: of all its queue pairs and keys
 * @channel: the completion channel of all @cqs
 * @cqs: its completion queues
 * @cq_entries: the size of each
 * @srq: its shared receive queue
 * @memlock: the process's limit when it was opened
 * @nr_qps: how many queue pairs it has
 * @nr_long: how many of them have long send queues
 * @qps: a hash table of them, by number
 */
struct zcoll_nic {
	struct list link;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct list cqs;
	unsigned int cq_entries;
	struct zcoll_srq srq;
	size_t memlock;
	size_t nr_qps, nr_long;
	struct list qps[251];
};

/**
 * struct zcoll_verbs_qp - the state of a struct zcoll_qp
 * @id: its context is the struct zcoll_qp
 * @hello: what an active side sends
 * @nic: NULL until it is attached
 * @link: in @nic->qps
 * @qp_num: its key there, which outlasts @id->qp
 * @cq: NULL until it has reserved entries
 * @nr_entries: how many it has
 * @is_long: it counts in @nic->nr_long
 * @flushed: its send with ZCOLL_FLUSH_WR_ID has completed
 */
struct zcoll_verbs_qp {
	struct rdma_cm_id *id;
	struct zcoll_hello hello;
	struct zcoll_nic *nic;
	struct list link;
	uint32_t qp_num;
	struct zcoll_cq *cq;
	unsigned int nr_entries;
	bool is_long, flushed;
};

/*
 * Only InfiniBand and RoCE will do. EFA and usNIC have no reliable-connected
 * queue pairs, and iWARP would need the reader's buffers to be open to remote
 * writes.
 */
static inline bool zcoll_verbs_can_use(const struct ibv_device *device)
{
	return device->transport_type == IBV_TRANSPORT_IB;
}

/* load.c */
int zcoll_verbs_probe(void);

/* From now on a forked child's probe fails. */
void zcoll_verbs_set_owner(void);

/* Registers memory, with relaxed ordering where that is to be had. */
struct ibv_mr *zcoll_verbs_reg_mr(struct ibv_pd *pd, void *ptr, size_t len,
				  int access);

/* srq.c */

/* Leaves @nic without one if that cannot be made. */
void zcoll_srq_open(struct zcoll_nic *nic, unsigned int max_receives);
void zcoll_srq_close(struct zcoll_srq *srq);

/* Posts more receives, for @nr_qps queue pairs of which @qp is one. */
int zcoll_srq_fill(struct zcoll_srq *srq, struct zcoll_qp *qp, size_t nr_qps);

/* Reports receive @index to @qp, unless that is NULL, and posts it again. */
void zcoll_srq_complete(struct zcoll_srq *srq, unsigned int index,
			struct zcoll_qp *qp, int result);

/* device.c */

/* Sets @vqp->nic, and opens that device if it is the first to need it. */
int zcoll_nic_attach(struct zcoll_verbs_qp *vqp);

/* Sets @vqp->cq. */
int zcoll_nic_reserve(struct zcoll_verbs_qp *vqp, unsigned int nr_entries);

/* Lets shared receives find the queue pair, once it has been created. */
void zcoll_nic_enter(struct zcoll_verbs_qp *vqp);

/* Undoes as many of the three as were done, once there is no queue pair. */
void zcoll_nic_detach(struct zcoll_verbs_qp *vqp);

int zcoll_nics_poll(void);
void zcoll_nics_notify(bool on);
void zcoll_nics_after_fork(void);

/* qp.c */

/* Creates the queue pair of an id that has a route, and describes it in @qp. */
int zcoll_verbs_qp_create(struct zcoll_qp *qp);

/* Call it when the queue pair is ready to send. */
void zcoll_verbs_qp_set_rnr_timer(struct zcoll_qp *qp);

/* Destroys the queue pair, if there is one. It may report completions. */
void zcoll_verbs_qp_halt(struct zcoll_qp *qp);

int zcoll_verbs_receive(struct zcoll_qp *qp, unsigned int index,
			const struct zcoll_local *local);
int zcoll_verbs_send(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_local *local);
int zcoll_verbs_read(struct zcoll_qp *qp, unsigned int index,
		     const struct zcoll_read *reads, size_t nr);

/* mr.c */

/* Returns -1 without memory. */
int zcoll_verbs_mrs_open(void);
void zcoll_verbs_mrs_close(void);

/* Unpins the oldest unused registration, and returns whether there was one. */
bool zcoll_verbs_evict(void);

bool zcoll_verbs_is_cheap(const void *ptr, size_t len);
bool zcoll_verbs_may_register(const void *ptr, size_t len);
void *zcoll_verbs_area_get(struct zcoll_qp *qp, void *ptr, size_t len);
void zcoll_verbs_area_put(void *mr);
void *zcoll_verbs_mr_get(struct zcoll_qp *qp, void *ptr, size_t len,
			 bool writable);
void zcoll_verbs_mr_put(void *mr);
void zcoll_verbs_pin(struct zcoll_registration *pin, const void *ptr,
		     size_t len);
void zcoll_verbs_unpin(struct zcoll_registration *pin);
void zcoll_verbs_expire(uint64_t now);
int zcoll_verbs_expose(struct zcoll_qp *qp, const struct zcoll_local *local,
		       struct zcoll_rdma_span *span);
uint32_t zcoll_verbs_local_key(const void *mr);

/* Drops the cached registrations of a device with no queue pair. None is in use. */
void zcoll_verbs_forget(const struct zcoll_nic *nic);

#endif /* ZCOLL_HAS_VERBS */
#endif /* ZCOLL_TRANSPORT_RDMA_VERBS_VERBS_H */
