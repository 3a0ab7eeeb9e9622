/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tracepoints. Their names and fields are ABI: a field may be added at the
 * end, and none may hold a kernel address, a bus address or a remote key.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM zcoll

#if !defined(ZCOLL_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ZCOLL_TRACE_H

#include <linux/tracepoint.h>

#include "dma/internal.h"

/* trace.c */
void zcoll_trace_join(struct zcoll_context *ctx);
const struct zcoll_request_ops *zcoll_trace_ops(void);

/* Regions */

DECLARE_EVENT_CLASS(zcoll_region,
		    TP_PROTO(const struct zcoll_region *region),
		    TP_ARGS(region),
		    TP_STRUCT__entry(__field(u64, context)
				     __field(u64, region)
				     __field(u64, address)
				     __field(u64, bytes)),
		    TP_fast_assign(__entry->context = region->ctx->id;
				   __entry->region = region->id;
				   __entry->address = region->addr;
				   __entry->bytes = region->nr_pages << PAGE_SHIFT;),
		    TP_printk("context=%llu region=0x%llx address=0x%llx bytes=%llu",
			      __entry->context, __entry->region, __entry->address,
			      __entry->bytes));

DEFINE_EVENT(zcoll_region, zcoll_region_pin,
	     TP_PROTO(const struct zcoll_region *region), TP_ARGS(region));

DEFINE_EVENT(zcoll_region, zcoll_region_stale,
	     TP_PROTO(const struct zcoll_region *region), TP_ARGS(region));

DEFINE_EVENT(zcoll_region, zcoll_region_unpin,
	     TP_PROTO(const struct zcoll_region *region), TP_ARGS(region));

/* Rings */

TRACE_DEFINE_ENUM(ZCOLL_SQE_NOP);
TRACE_DEFINE_ENUM(ZCOLL_SQE_SIGNAL);
TRACE_DEFINE_ENUM(ZCOLL_SQE_COPY);
TRACE_DEFINE_ENUM(ZCOLL_SQE_ACCEPT);
TRACE_DEFINE_ENUM(ZCOLL_SQE_ESTABLISH);
TRACE_DEFINE_ENUM(ZCOLL_SQE_SEND);
TRACE_DEFINE_ENUM(ZCOLL_SQE_RECV);
TRACE_DEFINE_ENUM(ZCOLL_SQE_EXPORT);
TRACE_DEFINE_ENUM(ZCOLL_SQE_READ);
TRACE_DEFINE_ENUM(ZCOLL_SQE_TRACE);

#define zcoll_show_opcode(opcode)				\
	__print_symbolic(opcode,				\
			 { ZCOLL_SQE_NOP, "nop" },		\
			 { ZCOLL_SQE_SIGNAL, "signal" },	\
			 { ZCOLL_SQE_COPY, "copy" },		\
			 { ZCOLL_SQE_ACCEPT, "accept" },	\
			 { ZCOLL_SQE_ESTABLISH, "establish" },	\
			 { ZCOLL_SQE_SEND, "send" },		\
			 { ZCOLL_SQE_RECV, "recv" },		\
			 { ZCOLL_SQE_EXPORT, "export" },	\
			 { ZCOLL_SQE_READ, "read" },		\
			 { ZCOLL_SQE_TRACE, "trace" })

TRACE_EVENT(zcoll_ring_setup,
	    TP_PROTO(const struct zcoll_ring *ring),
	    TP_ARGS(ring),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u32, sq_entries)
			     __field(u32, cq_entries)),
	    TP_fast_assign(__entry->context = ring->ctx->id;
			   __entry->sq_entries = ring->sq_entries;
			   __entry->cq_entries = ring->cq_entries;),
	    TP_printk("context=%llu sq_entries=%u cq_entries=%u",
		      __entry->context, __entry->sq_entries, __entry->cq_entries));

/* An entry that carries an event shows only as that event, unless it fails. */
TRACE_EVENT_CONDITION(zcoll_ring_submit,
		      TP_PROTO(const struct zcoll_request *req),
		      TP_ARGS(req),
		      TP_CONDITION(req->sqe.opcode != ZCOLL_SQE_TRACE),
		      TP_STRUCT__entry(__field(u64, context)
				       __field(u64, user_data)
				       __field(u32, opcode)
				       __field(u32, flags)
				       __field(u32, bytes)),
		      TP_fast_assign(__entry->context = req->ctx->id;
				     __entry->user_data = req->sqe.user_data;
				     __entry->opcode = req->sqe.opcode;
				     __entry->flags = req->sqe.flags;
				     __entry->bytes = req->sqe.length;),
		      TP_printk("context=%llu user_data=0x%llx opcode=%s flags=0x%x bytes=%u",
				__entry->context, __entry->user_data,
				zcoll_show_opcode(__entry->opcode), __entry->flags,
				__entry->bytes));

TRACE_EVENT_CONDITION(zcoll_ring_complete,
		      TP_PROTO(const struct zcoll_request *req, int result),
		      TP_ARGS(req, result),
		      TP_CONDITION(req->sqe.opcode != ZCOLL_SQE_TRACE || result < 0),
		      TP_STRUCT__entry(__field(u64, context)
				       __field(u64, user_data)
				       __field(u32, opcode)
				       __field(int, result)),
		      TP_fast_assign(__entry->context = req->ctx->id;
				     __entry->user_data = req->sqe.user_data;
				     __entry->opcode = req->sqe.opcode;
				     __entry->result = result;),
		      TP_printk("context=%llu user_data=0x%llx opcode=%s result=%d",
				__entry->context, __entry->user_data,
				zcoll_show_opcode(__entry->opcode), __entry->result));

/* Copies */

DECLARE_EVENT_CLASS(zcoll_dma,
		    TP_PROTO(const struct zcoll_chunk *chunk, int error),
		    TP_ARGS(chunk, error),
		    TP_STRUCT__entry(__field(u64, context)
				     __field(u64, user_data)
				     __field(int, device)
				     __field(int, channel)
				     __field(u32, offset)
				     __field(u32, bytes)
				     __field(int, error)),
		    TP_fast_assign(__entry->context = chunk->copy->req.ctx->id;
				   __entry->user_data = chunk->copy->req.sqe.user_data;
				   __entry->device = chunk->vchan->channel->dev_id;
				   __entry->channel = chunk->vchan->channel->chan_id;
				   __entry->offset = chunk->offset;
				   __entry->bytes = chunk->bytes;
				   __entry->error = error;),
		    TP_printk("context=%llu user_data=0x%llx device=%d channel=%d offset=%u bytes=%u error=%d",
			      __entry->context, __entry->user_data, __entry->device,
			      __entry->channel, __entry->offset, __entry->bytes,
			      __entry->error));

DEFINE_EVENT(zcoll_dma, zcoll_dma_submit,
	     TP_PROTO(const struct zcoll_chunk *chunk, int error),
	     TP_ARGS(chunk, error));

DEFINE_EVENT(zcoll_dma, zcoll_dma_complete,
	     TP_PROTO(const struct zcoll_chunk *chunk, int error),
	     TP_ARGS(chunk, error));

TRACE_EVENT_CONDITION(zcoll_dma_fallback,
		      TP_PROTO(const struct zcoll_request *req, u32 offset, u32 bytes),
		      TP_ARGS(req, offset, bytes),
		      TP_CONDITION(bytes),
		      TP_STRUCT__entry(__field(u64, context)
				       __field(u64, user_data)
				       __field(u32, offset)
				       __field(u32, bytes)),
		      TP_fast_assign(__entry->context = req->ctx->id;
				     __entry->user_data = req->sqe.user_data;
				     __entry->offset = offset;
				     __entry->bytes = bytes;),
		      TP_printk("context=%llu user_data=0x%llx offset=%u bytes=%u",
				__entry->context, __entry->user_data, __entry->offset,
				__entry->bytes));

/* Connections */

TRACE_EVENT(zcoll_rdma_establish,
	    TP_PROTO(u64 context, u32 connection, bool passive),
	    TP_ARGS(context, connection, passive),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u32, connection)
			     __field(u32, passive)),
	    TP_fast_assign(__entry->context = context;
			   __entry->connection = connection;
			   __entry->passive = passive;),
	    TP_printk("context=%llu connection=%u passive=%u",
		      __entry->context, __entry->connection, __entry->passive));

TRACE_EVENT(zcoll_rdma_close,
	    TP_PROTO(u64 context, u32 connection, int error),
	    TP_ARGS(context, connection, error),
	    TP_STRUCT__entry(__field(u64, context)
			     __field(u32, connection)
			     __field(int, error)),
	    TP_fast_assign(__entry->context = context;
			   __entry->connection = connection;
			   __entry->error = error;),
	    TP_printk("context=%llu connection=%u error=%d",
		      __entry->context, __entry->connection, __entry->error));

DECLARE_EVENT_CLASS(zcoll_rdma_work,
		    TP_PROTO(const struct zcoll_request *req, u32 work_requests, int error),
		    TP_ARGS(req, work_requests, error),
		    TP_STRUCT__entry(__field(u64, context)
				     __field(u64, user_data)
				     __field(u32, connection)
				     __field(u32, opcode)
				     __field(u32, work_requests)
				     __field(int, error)),
		    TP_fast_assign(__entry->context = req->ctx->id;
				   __entry->user_data = req->sqe.user_data;
				   __entry->connection = req->sqe.connection;
				   __entry->opcode = req->sqe.opcode;
				   __entry->work_requests = work_requests;
				   __entry->error = error;),
		    TP_printk("context=%llu user_data=0x%llx connection=%u opcode=%s work_requests=%u error=%d",
			      __entry->context, __entry->user_data, __entry->connection,
			      zcoll_show_opcode(__entry->opcode), __entry->work_requests,
			      __entry->error));

DEFINE_EVENT(zcoll_rdma_work, zcoll_rdma_post,
	     TP_PROTO(const struct zcoll_request *req, u32 work_requests,
		      int error),
	     TP_ARGS(req, work_requests, error));

DEFINE_EVENT(zcoll_rdma_work, zcoll_rdma_complete,
	     TP_PROTO(const struct zcoll_request *req, u32 work_requests,
		      int error),
	     TP_ARGS(req, work_requests, error));

/* Events that user space emits. The hooks tell it when each one is enabled. */

int zcoll_collective_begin_on(void);
void zcoll_collective_begin_off(void);
int zcoll_collective_end_on(void);
void zcoll_collective_end_off(void);
int zcoll_message_begin_on(void);
void zcoll_message_begin_off(void);
int zcoll_message_end_on(void);
void zcoll_message_end_off(void);

DECLARE_EVENT_CLASS(zcoll_begin,
		    TP_PROTO(const struct zcoll_trace_record *record),
		    TP_ARGS(record),
		    TP_STRUCT__entry(__field(u64, communicator)
				     __field(u64, sequence)
				     __field(u64, bytes)
				     __field(u32, rank)
				     __field(u32, size)
				     __field(int, peer)
				     __array(char, operation, ZCOLL_TRACE_NAME_BYTES)
				     __array(char, algorithm, ZCOLL_TRACE_TEXT_BYTES)
				     __array(char, label, ZCOLL_TRACE_TEXT_BYTES)),
		    TP_fast_assign(__entry->communicator = record->communicator;
				   __entry->sequence = record->sequence;
				   __entry->bytes = record->bytes;
				   __entry->rank = record->rank;
				   __entry->size = record->size;
				   __entry->peer = record->peer;
				   memcpy(__entry->operation, record->operation,
					  sizeof(record->operation));
				   memcpy(__entry->algorithm, record->algorithm,
					  sizeof(record->algorithm));
				   memcpy(__entry->label, record->label,
					  sizeof(record->label));),
		    TP_printk("communicator=0x%llx sequence=%llu rank=%u size=%u operation=%s bytes=%llu peer=%d algorithm=%s label=%s",
			      __entry->communicator, __entry->sequence, __entry->rank,
			      __entry->size, __entry->operation, __entry->bytes,
			      __entry->peer, __entry->algorithm, __entry->label));

DECLARE_EVENT_CLASS(zcoll_end,
		    TP_PROTO(const struct zcoll_trace_record *record),
		    TP_ARGS(record),
		    TP_STRUCT__entry(__field(u64, communicator)
				     __field(u64, sequence)
				     __field(u64, bytes)
				     __field(u32, rank)
				     __field(u32, size)
				     __field(int, peer)
				     __array(char, operation, ZCOLL_TRACE_NAME_BYTES)
				     __array(char, algorithm, ZCOLL_TRACE_TEXT_BYTES)
				     __array(char, label, ZCOLL_TRACE_TEXT_BYTES)
				     __array(char, path, ZCOLL_TRACE_NAME_BYTES)
				     __field(int, error)
				     __field(u64, duration_ns)
				     __field(u64, waited_ns)),
		    TP_fast_assign(__entry->communicator = record->communicator;
				   __entry->sequence = record->sequence;
				   __entry->bytes = record->bytes;
				   __entry->rank = record->rank;
				   __entry->size = record->size;
				   __entry->peer = record->peer;
				   memcpy(__entry->operation, record->operation,
					  sizeof(record->operation));
				   memcpy(__entry->algorithm, record->algorithm,
					  sizeof(record->algorithm));
				   memcpy(__entry->label, record->label,
					  sizeof(record->label));
				   memcpy(__entry->path, record->path,
					  sizeof(record->path));
				   __entry->error = record->error;
				   __entry->duration_ns = record->duration_ns;
				   __entry->waited_ns = record->waited_ns;),
		    TP_printk("communicator=0x%llx sequence=%llu rank=%u size=%u operation=%s bytes=%llu peer=%d algorithm=%s label=%s path=%s error=%d duration_ns=%llu waited_ns=%llu",
			      __entry->communicator, __entry->sequence, __entry->rank,
			      __entry->size, __entry->operation, __entry->bytes,
			      __entry->peer, __entry->algorithm, __entry->label,
			      __entry->path, __entry->error, __entry->duration_ns,
			      __entry->waited_ns));

DEFINE_EVENT_FN(zcoll_begin, zcoll_collective_begin,
		TP_PROTO(const struct zcoll_trace_record *record),
		TP_ARGS(record),
		zcoll_collective_begin_on, zcoll_collective_begin_off);

DEFINE_EVENT_FN(zcoll_end, zcoll_collective_end,
		TP_PROTO(const struct zcoll_trace_record *record),
		TP_ARGS(record),
		zcoll_collective_end_on, zcoll_collective_end_off);

DEFINE_EVENT_FN(zcoll_begin, zcoll_message_begin,
		TP_PROTO(const struct zcoll_trace_record *record),
		TP_ARGS(record),
		zcoll_message_begin_on, zcoll_message_begin_off);

DEFINE_EVENT_FN(zcoll_end, zcoll_message_end,
		TP_PROTO(const struct zcoll_trace_record *record),
		TP_ARGS(record),
		zcoll_message_end_on, zcoll_message_end_off);

#endif /* ZCOLL_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
