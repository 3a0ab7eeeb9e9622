/* SPDX-License-Identifier: MIT */
/*
 * The binary interface of NCCL's profiler plugins, versions 5 to 8. Version 6
 * adds the copy engine's events, and 7 appends fields, so one layout serves all
 * three. Version 8 puts a time into every call, which moves the other fields.
 */
#ifndef ZCOLL_TRACE_NCCL_H
#define ZCOLL_TRACE_NCCL_H

#include <sys/types.h>

#include "base/util.h"

/* A type of event, and its bit in the activation mask. */
enum nccl_type {
	NCCL_GROUP = BIT(0),
	NCCL_COLL = BIT(1),
	NCCL_P2P = BIT(2),
	NCCL_PROXY_OP = BIT(3),
	NCCL_PROXY_STEP = BIT(4),
	NCCL_PROXY_CTRL = BIT(5),
	NCCL_KERNEL_CH = BIT(6),
	NCCL_NET_PLUGIN = BIT(7),
	NCCL_GROUP_API = BIT(8),
	NCCL_COLL_API = BIT(9),
	NCCL_P2P_API = BIT(10),
	NCCL_KERNEL_LAUNCH = BIT(11),
	NCCL_CE_COLL = BIT(12),
	NCCL_CE_SYNC = BIT(13),
	NCCL_CE_BATCH = BIT(14),
};

#define NCCL_V5_TYPES (BIT(12) - 1)
#define NCCL_V6_TYPES (BIT(15) - 1)

enum nccl_state {
	NCCL_SEND_GPU_WAIT = 8,
	NCCL_SEND_WAIT = 9,
	NCCL_RECV_WAIT = 10,
	NCCL_RECV_FLUSH_WAIT = 11,
	NCCL_RECV_GPU_WAIT = 12,
	NCCL_CTRL_IDLE = 13,
	NCCL_CTRL_ACTIVE = 14,
	NCCL_CTRL_SLEEP = 15,
	NCCL_CTRL_WAKEUP = 16,
	NCCL_CTRL_APPEND = 17,
	NCCL_CTRL_APPEND_END = 18,
	NCCL_OP_IN_PROGRESS = 19,
	NCCL_SEND_PEER_WAIT = 20,
	NCCL_KERNEL_CH_STOP = 22,
	NCCL_GROUP_START_API_STOP = 23,
	NCCL_GROUP_END_API_START = 24,
};

union nccl_state_args {
	size_t bytes;
	int appended;
	uint64_t timer;
};

/* How the descriptors of a collective begin, on the CPU and on a copy engine. */
struct nccl_call {
	uint64_t sequence;
	const char *func;
	const void *in;
	void *out;
	size_t count;
	int root;
	const char *datatype;
};

struct nccl_event {
	uint64_t type;
	void *parent;
	int rank;
	union {
		struct {
			bool captured;
			int depth;
		} group_api;
		struct {
			const char *func;
			size_t count;
			const char *datatype;
			int root;
			void *stream;
			bool captured;
			uint64_t tag;
		} coll_api;
		struct {
			const char *func;
			size_t count;
			const char *datatype;
			void *stream;
			bool captured;
			uint64_t tag;
		} p2p_api;
		struct {
			void *stream;
		} launch;
		struct {
			struct nccl_call call;
			uint8_t nr_channels;
			uint8_t nr_warps;
			const char *algorithm;
			const char *protocol;
			void *group;
			const char *kernel_variant;
			bool symmetric;
			uint64_t tag;
		} coll;
		struct {
			const char *func;
			void *buf;
			const char *datatype;
			size_t count;
			int peer;
			uint8_t nr_channels;
			void *group;
			uint64_t tag;
		} p2p;
		struct {
			pid_t pid;
			uint8_t channel;
			int peer;
			int nr_steps;
			int chunk_bytes;
			int is_send;
		} op;
		struct {
			int number;
		} step;
		struct {
			uint8_t channel;
			uint64_t timer;
		} kernel;
		struct {
			int64_t id;
			void *data;
		} net;
		struct {
			struct nccl_call call;
			const char *sync_strategy;
			bool syncs_within;
			uint32_t batch_size;
			uint32_t nr_batches;
			uint32_t sequence;
			void *stream;
			uint64_t tag;
		} ce_coll;
		struct {
			bool closing;
			int nr_ranks;
		} ce_sync;
		struct {
			int nr_copies;
			size_t bytes;
			bool syncs_within;
		} ce_batch;
	};
};

/* The id of a network event: a kind of network, and the version of its data. */
#define NCCL_NET_IB_V1 (1 << 16 | 1)
#define NCCL_NET_SOCKET_V1 (2 << 16 | 1)

/* Each has one type of data. */
#define NCCL_NET_DATA_TYPE 1

struct nccl_ib_data {
	uint8_t type;
	struct {
		int device;
		uint64_t wr_id;
		int opcode;
		int qp;
		size_t len;
	};
};

struct nccl_socket_data {
	uint8_t type;
	struct {
		int fd;
		int receives;
		size_t len;
	};
};

enum nccl_log_level {
	NCCL_LOG_WARN = 2,
	NCCL_LOG_INFO = 3,
	NCCL_LOG_ABORT = 4,
};

typedef void (*nccl_log_fn)(int level, unsigned long flags, const char *file,
			    int line, const char *fmt, ...);

/* What a plugin exports. Its functions return 0 for success. */
struct nccl_profiler {
	const char *name;
	int (*init)(void **context, uint64_t id, int *mask, const char *name,
		    int nr_nodes, int size, int rank, nccl_log_fn log);
	int (*start)(void *context, void **handle, struct nccl_event *event);
	int (*stop)(void *handle);
	int (*record)(void *handle, int state, union nccl_state_args *args);
	int (*finalize)(void *context);
};

enum nccl_clock {
	NCCL_CLOCK_NONE,
	NCCL_CLOCK_MONOTONIC,
	NCCL_CLOCK_REALTIME,
};

/* What a plugin of version 8 asks for, in its init. */
struct nccl_config_v8 {
	uint32_t clock;
	uint32_t maps_gpu_clock;
};

/* On the clock that the plugin has asked for. 0 stands for no time. */
struct nccl_time {
	uint64_t ns;
	uint64_t uncertainty;
};

/* The coll member is as large as the union. */
#define NCCL_EVENT_FIELDS sizeof(((struct nccl_event *)0)->coll)

struct nccl_event_v8 {
	uint64_t type;
	void *parent;
	int rank;
	struct nccl_time time;
	unsigned char fields[NCCL_EVENT_FIELDS];
};

struct nccl_state_args_v8 {
	struct nccl_time time;
	union nccl_state_args args;
};

struct nccl_profiler_v8 {
	const char *name;
	int (*init)(void **context, uint64_t id, int *mask, const char *name,
		    int nr_nodes, int size, int rank, nccl_log_fn log,
		    struct nccl_config_v8 *config);
	int (*start)(void *context, void **handle, struct nccl_event_v8 *event);
	int (*stop)(void *handle, struct nccl_event_v8 *event);
	int (*record)(void *handle, int state, struct nccl_state_args_v8 *args);
	int (*finalize)(void *context);
};

/* NCCL exists only where pointers have 64 bits. */
#if __SIZEOF_POINTER__ == 8
#define NCCL_SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type)
#define NCCL_AT(type, member, offset) \
	_Static_assert(offsetof(struct type, member) == (offset), #member)

NCCL_SIZE(struct nccl_event, 136);
NCCL_AT(nccl_event, parent, 8);
NCCL_AT(nccl_event, rank, 16);
NCCL_AT(nccl_event, group_api.depth, 28);
NCCL_AT(nccl_event, coll_api.root, 48);
NCCL_AT(nccl_event, coll_api.captured, 64);
NCCL_AT(nccl_event, coll_api.tag, 72);
NCCL_AT(nccl_event, p2p_api.captured, 56);
NCCL_AT(nccl_event, p2p_api.tag, 64);
NCCL_AT(nccl_event, launch.stream, 24);
NCCL_AT(nccl_event, coll.call.root, 64);
NCCL_AT(nccl_event, coll.call.datatype, 72);
NCCL_AT(nccl_event, coll.nr_channels, 80);
NCCL_AT(nccl_event, coll.nr_warps, 81);
NCCL_AT(nccl_event, coll.algorithm, 88);
NCCL_AT(nccl_event, coll.group, 104);
NCCL_AT(nccl_event, coll.kernel_variant, 112);
NCCL_AT(nccl_event, coll.symmetric, 120);
NCCL_AT(nccl_event, coll.tag, 128);
NCCL_AT(nccl_event, p2p.peer, 56);
NCCL_AT(nccl_event, p2p.nr_channels, 60);
NCCL_AT(nccl_event, p2p.group, 64);
NCCL_AT(nccl_event, p2p.tag, 72);
NCCL_AT(nccl_event, op.channel, 28);
NCCL_AT(nccl_event, op.is_send, 44);
NCCL_AT(nccl_event, step.number, 24);
NCCL_AT(nccl_event, kernel.timer, 32);
NCCL_AT(nccl_event, net.data, 32);
NCCL_AT(nccl_event, ce_coll.sync_strategy, 80);
NCCL_AT(nccl_event, ce_coll.batch_size, 92);
NCCL_AT(nccl_event, ce_coll.sequence, 100);
NCCL_AT(nccl_event, ce_coll.stream, 104);
NCCL_AT(nccl_event, ce_coll.tag, 112);
NCCL_AT(nccl_event, ce_sync.nr_ranks, 28);
NCCL_AT(nccl_event, ce_batch.bytes, 32);
NCCL_AT(nccl_event, ce_batch.syncs_within, 40);
NCCL_SIZE(union nccl_state_args, 8);
NCCL_SIZE(struct nccl_ib_data, 40);
NCCL_AT(nccl_ib_data, device, 8);
NCCL_AT(nccl_ib_data, opcode, 24);
NCCL_AT(nccl_ib_data, len, 32);
NCCL_SIZE(struct nccl_socket_data, 24);
NCCL_AT(nccl_socket_data, fd, 8);
NCCL_AT(nccl_socket_data, len, 16);
NCCL_SIZE(struct nccl_profiler, 48);
NCCL_AT(nccl_profiler, start, 16);
NCCL_AT(nccl_profiler, finalize, 40);
NCCL_SIZE(struct nccl_config_v8, 8);
NCCL_SIZE(struct nccl_event_v8, 152);
NCCL_AT(nccl_event_v8, time, 24);
NCCL_AT(nccl_event_v8, fields, 40);
NCCL_SIZE(struct nccl_state_args_v8, 24);
NCCL_AT(nccl_state_args_v8, args, 16);
NCCL_SIZE(struct nccl_profiler_v8, 48);
#endif

#endif /* ZCOLL_TRACE_NCCL_H */
