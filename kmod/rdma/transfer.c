// SPDX-License-Identifier: GPL-2.0-only
/* The work requests that move data: messages, and reads. */
#include <linux/slab.h>
#include <rdma/rw.h>

#include "internal.h"

/* The most pages in one of rdma_rw's MRs, so that a step needs only one MR. */
#define ZCOLL_STEP_PAGES 256U
/* The most work requests that a step may become. */
#define ZCOLL_STEP_SLOTS 32U

/**
 * struct zcoll_step - a part of a READ entry
 * @chain: Its work requests
 * @rw: The rdma_rw context that built @chain
 * @length: In bytes
 * @nr_sg: Entries in @sg
 * @sg: Where the data goes
 */
struct zcoll_step {
	struct zcoll_wr_chain chain;
	struct rdma_rw_ctx rw;
	u32 length;
	unsigned int nr_sg;
	struct scatterlist sg[];
};

static enum dma_data_direction zcoll_message_dir(const struct zcoll_entry *entry)
{
	return entry->req.sqe.opcode == ZCOLL_SQE_SEND ? DMA_TO_DEVICE :
							 DMA_FROM_DEVICE;
}

static void zcoll_message_end(struct zcoll_wr_chain *chain,
			      const struct ib_wc *wc)
{
	struct zcoll_entry *entry = chain->entry;
	const struct zcoll_sqe *sqe = &entry->req.sqe;

	ib_dma_unmap_sg(entry->conn->pd->nic->ib, entry->sg, entry->nr_sg,
			zcoll_message_dir(entry));
	if (!wc)
		return;
	if (sqe->opcode == ZCOLL_SQE_SEND) {
		zcoll_stat_add(ZCOLL_STAT_RDMA_SENT_BYTES, sqe->length);
		zcoll_info_add_bytes(entry->conn, sqe->length, 0);
		zcoll_entry_finish(entry, sqe->length);
	} else {
		/*
		 * A write with immediate data consumes a receive, but fills no
		 * bytes.
		 */
		zcoll_entry_finish(entry,
				   wc->opcode == IB_WC_RECV ? wc->byte_len : 0);
	}
}

/*
 * Maps the message for the device, and takes @entry off its list. Returns the
 * number of @sges, or 0 if it has failed the entry.
 */
static int zcoll_message_map(struct zcoll_entry *entry, struct ib_sge *sges)
{
	const struct zcoll_sqe *sqe = &entry->req.sqe;
	struct ib_pd *pd = entry->conn->pd->ib;
	struct scatterlist *sg;
	int i, n;

	entry->nr_sg = zcoll_sg_fill(pd->device, entry->sg, entry->region,
				     sqe->local, sqe->length);
	n = ib_dma_map_sg(pd->device, entry->sg, entry->nr_sg,
			  zcoll_message_dir(entry));
	if (!n) {
		zcoll_entry_finish(entry, -ENOMEM);
		return 0;
	}
	for_each_sg(entry->sg, sg, n, i) {
		sges[i].addr = sg_dma_address(sg);
		sges[i].length = sg_dma_len(sg);
		sges[i].lkey = pd->local_dma_lkey;
	}
	entry->chain.end = zcoll_message_end;
	list_del_init(&entry->queue);
	return n;
}

bool zcoll_send_post(struct zcoll_entry *entry)
{
	struct ib_sge sges[ZCOLL_MESSAGE_PAGES];
	struct ib_send_wr wr = {
		.wr_cqe = &entry->chain.cqe,
		.sg_list = sges,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};

	if (!entry->conn->send_room)
		return false;
	entry->chain.slots = 1;
	wr.num_sge = zcoll_message_map(entry, sges);
	if (wr.num_sge)
		zcoll_wr_chain_send(&entry->chain, &wr);
	return true;
}

bool zcoll_receive_post(struct zcoll_entry *entry)
{
	struct ib_sge sges[ZCOLL_MESSAGE_PAGES];
	struct ib_recv_wr wr = { .wr_cqe = &entry->chain.cqe, .sg_list = sges };

	wr.num_sge = zcoll_message_map(entry, sges);
	if (wr.num_sge)
		zcoll_wr_chain_recv(&entry->chain, &wr);
	return true;
}

/* A READ finishes when nothing is left to post and its last step has completed. */
static void zcoll_read_try_finish(struct zcoll_entry *entry)
{
	if (!entry->nr_chains && list_empty(&entry->queue))
		zcoll_entry_finish(entry,
				   entry->result ?: (int)entry->req.sqe.length);
}

static void zcoll_step_end(struct zcoll_wr_chain *chain, const struct ib_wc *wc)
{
	struct zcoll_step *step = container_of(chain, typeof(*step), chain);
	struct zcoll_entry *entry = chain->entry;
	struct zcoll_conn *conn = entry->conn;

	rdma_rw_ctx_destroy(&step->rw, conn->qp, conn->qp->port, step->sg,
			    step->nr_sg, DMA_FROM_DEVICE);
	conn->nr_reads--;
	if (wc) {
		zcoll_stat_add(ZCOLL_STAT_RDMA_READ_BYTES, step->length);
		zcoll_info_add_bytes(conn, 0, step->length);
		zcoll_read_try_finish(entry);
	}
	kfree(step);
}

static unsigned int zcoll_step_pages(const struct ib_qp *qp)
{
	unsigned int pages = min(qp->device->attrs.max_fast_reg_page_list_len,
				 ZCOLL_STEP_PAGES);

	/* iWARP always reads into an MR; the others may use plain lists. */
	if (rdma_protocol_iwarp(qp->device, qp->port))
		return pages;
	return min(pages, ZCOLL_STEP_SLOTS * qp->max_read_sge);
}

static int zcoll_step_post(struct zcoll_entry *entry)
{
	const struct zcoll_sqe *sqe = &entry->req.sqe;
	u64 place = sqe->local + entry->offset;
	struct zcoll_conn *conn = entry->conn;
	u32 length, skip = offset_in_page(place);
	struct ib_qp *qp = conn->qp;
	struct zcoll_step *step;
	int slots;

	length = min_t(u32, sqe->length - entry->offset,
		       zcoll_step_pages(qp) * PAGE_SIZE - skip);
	length = min(length, conn->max_message);
	step = kzalloc(struct_size(step, sg, PFN_UP(skip + length)),
		       GFP_KERNEL_ACCOUNT);
	if (!step)
		return -ENOMEM;
	step->length = length;
	step->nr_sg = zcoll_sg_fill(qp->device, step->sg, entry->region, place,
				    length);
	slots = rdma_rw_ctx_init(&step->rw, qp, qp->port, step->sg, step->nr_sg,
				 0, sqe->remote + entry->offset, sqe->key,
				 DMA_FROM_DEVICE);
	if (slots < 0) {
		kfree(step);
		return slots == -ENOMEM ? slots : -EIO;
	}
	step->chain.entry = entry;
	step->chain.slots = slots;
	step->chain.end = zcoll_step_end;
	entry->offset += length;
	conn->nr_reads++;
	zcoll_wr_chain_send(&step->chain, rdma_rw_ctx_wrs(&step->rw, qp, qp->port,
							  &step->chain.cqe, NULL));
	return 0;
}

bool zcoll_read_post(struct zcoll_entry *entry)
{
	struct zcoll_conn *conn = entry->conn;

	if (conn->nr_reads == ZCOLL_READ_DEPTH ||
	    conn->send_room < ZCOLL_STEP_SLOTS)
		return false;
	if (READ_ONCE(entry->region->revoked))
		entry->result = -ENOENT;
	else if (!conn->reads_out)
		entry->result = -EOPNOTSUPP;
	else
		entry->result = zcoll_step_post(entry);
	if (entry->result || entry->offset == entry->req.sqe.length) {
		list_del_init(&entry->queue);
		zcoll_read_try_finish(entry);
	}
	return true;
}
