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
	X(ibv_create_cq) X(ibv_dealloc_pd) X(ibv_dereg_mr) \
	X(ibv_destroy_comp_channel) X(ibv_destroy_cq) X(ibv_free_device_list) \
	X(ibv_get_cq_event) X(ibv_get_device_list) X(ibv_reg_mr) \
	X(ibv_resize_cq) \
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

/**
 * struct zcoll_nic - a device, for as long as it has a queue pair
 * @link: in the list of all devices
 * @context: owned by librdmacm
 * @pd: of all its queue pairs and keys
 * @channel: the completion channel of @cq
 * @cq: of all its queue pairs
 * @nr_qps: how many queue pairs it has
 */
struct zcoll_nic {
	struct list link;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	size_t nr_qps;
};

/* The state of a struct zcoll_qp. @nic is set once @id has a queue pair. */
struct zcoll_verbs_qp {
	struct rdma_cm_id *id;
	struct zcoll_nic *nic;
	struct zcoll_hello hello;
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

/* device.c */

/* Creates the queue pair of @vqp->id. */
int zcoll_nic_attach(struct zcoll_verbs_qp *vqp);

/* Call it once the queue pair has been destroyed. */
void zcoll_nic_detach(struct zcoll_verbs_qp *vqp);

int zcoll_nics_poll(void);
void zcoll_nics_notify(bool on);
void zcoll_nics_after_fork(void);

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
