/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
#ifndef _UAPI_LINUX_ZCOLL_H
#define _UAPI_LINUX_ZCOLL_H

#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: General ioctl format
 *
 * Each open of /dev/zcoll is a context, bound to the opener's address space.
 * Every ioctl takes a structure that starts with its own size, and the size is
 * no part of the command number. Structures only grow at the end. The kernel
 * accepts a longer structure if the part it does not know is zero, and writes
 * back no more than the caller's size. Flags that the kernel does not know and
 * reserved fields must be zero. Layouts are the same for 32-bit callers.
 *
 * Errors mean the same for every command:
 *
 *  - ENOTTY: unknown command
 *  - E2BIG: the unknown tail of the structure is not zero
 *  - EOPNOTSUPP: unknown flag, non-zero reserved field, or a kind of memory
 *    that cannot be shared
 *  - EINVAL: a value is wrong, or the structure is too short
 *  - EBADF: a descriptor is not open
 *  - ENOENT: no such region or connection
 *  - ESTALE: a region's pages are no longer those at its address
 *  - EPERM: the caller's address space is not the context's
 *  - ENOTCONN: the context has not joined a domain
 *  - ENXIO: the context has no ring
 *  - EBUSY: the context has joined a domain, or has a ring or a listener,
 *    already; or the completion queue has no room
 *  - ENOSPC: a limit is reached: one of &struct zcoll_query, or that on the
 *    contexts of one address space
 *  - ENOMEM: out of memory, or over RLIMIT_MEMLOCK
 *  - EFAULT: a bad pointer, or a range that is not mapped writable
 */
#define ZCOLL_IOC_TYPE 0xBC

/* Changes only if compatibility is ever broken. Additions are feature bits. */
#define ZCOLL_ABI_VERSION 1

#define ZCOLL_FEATURE_REGIONS (1ULL << 0)
/* Rings, with ZCOLL_SQE_NOP and ZCOLL_SQE_SIGNAL. */
#define ZCOLL_FEATURE_RING (1ULL << 1)
/* ZCOLL_SQE_COPY; see &zcoll_query.dma_channels for whether engines do it. */
#define ZCOLL_FEATURE_COPY (1ULL << 2)
/* The ZCOLL_IOC_RDMA_* commands, and the entries that use a connection. */
#define ZCOLL_FEATURE_RDMA (1ULL << 3)
/* ZCOLL_SQE_TRACE, and &zcoll_status.tracing. */
#define ZCOLL_FEATURE_TRACE (1ULL << 4)
/* For a registration cache: ZCOLL_REGISTER_CACHED, and POLLPRI. */
#define ZCOLL_FEATURE_CACHE (1ULL << 5)
/* ZCOLL_REGISTER_WATCH, and ZCOLL_REGION_LOST. */
#define ZCOLL_FEATURE_WATCH (1ULL << 6)
/* ZCOLL_SUBMIT_POLL and ZCOLL_SUBMIT_STOP_POLLING. */
#define ZCOLL_FEATURE_POLL (1ULL << 7)
/* ZCOLL_CONNECT_TRAFFIC_CLASS. */
#define ZCOLL_FEATURE_TRAFFIC_CLASS (1ULL << 8)

/**
 * struct zcoll_query - ioctl(ZCOLL_IOC_QUERY)
 * @size: sizeof(struct zcoll_query)
 * @abi_version: Output, ZCOLL_ABI_VERSION of the module
 * @features: Output, ZCOLL_FEATURE_* bits
 * @max_contexts: Output, most contexts in one domain
 * @max_regions: Output, most regions of one context
 * @max_region_bytes: Output, most bytes in one region
 * @pinned_bytes: Output, bytes that this context's regions pin
 * @max_ring_entries: Output, most entries in either queue of a ring
 * @dma_channels: Output, copy-engine channels that this context could use now
 * @max_connections: Output, most connections of one context
 * @rdma_devices: Output, RDMA devices that the caller could use now
 */
struct zcoll_query {
	__u32 size;
	__u32 abi_version;
	__aligned_u64 features;
	__u32 max_contexts;
	__u32 max_regions;
	__aligned_u64 max_region_bytes;
	__aligned_u64 pinned_bytes;
	__u32 max_ring_entries;
	__u32 dma_channels;
	__u32 max_connections;
	__u32 rdma_devices;
};

/* Loads zcoll_rdma.ko. If that fails, ZCOLL_FEATURE_RDMA is absent. */
#define ZCOLL_IOC_QUERY _IO(ZCOLL_IOC_TYPE, 0x00)
/* The same answer as from a kernel without RDMA, and so it loads nothing. */
#define ZCOLL_IOC_QUERY_CORE _IO(ZCOLL_IOC_TYPE, 0x0d)

/**
 * struct zcoll_domain_create - ioctl(ZCOLL_IOC_DOMAIN_CREATE)
 * @size: sizeof(struct zcoll_domain_create)
 * @flags: Must be 0
 * @domain_fd: Output, a close-on-exec descriptor for the new, empty domain
 * @__reserved: Must be 0
 *
 * Holding the descriptor is the only permission needed to join the domain.
 * Members mmap() it, shared and read-only, to see regions and status pages. A
 * mapping lies within one of them, and its context must not have ended.
 */
struct zcoll_domain_create {
	__u32 size;
	__u32 flags;
	__s32 domain_fd;
	__u32 __reserved;
};

#define ZCOLL_IOC_DOMAIN_CREATE _IO(ZCOLL_IOC_TYPE, 0x01)

/**
 * struct zcoll_domain_join - ioctl(ZCOLL_IOC_DOMAIN_JOIN)
 * @size: sizeof(struct zcoll_domain_join)
 * @flags: Must be 0
 * @domain_fd: The domain to join; a context joins one domain, once
 * @status_bytes: Output, length of this context's &struct zcoll_status
 * @status_offset: Output, where members map it in the domain descriptor
 */
struct zcoll_domain_join {
	__u32 size;
	__u32 flags;
	__s32 domain_fd;
	__u32 status_bytes;
	__aligned_u64 status_offset;
};

#define ZCOLL_IOC_DOMAIN_JOIN _IO(ZCOLL_IOC_TYPE, 0x02)

/*
 * The caller can do without this pin. It fails with ENOMEM if it would take the
 * pinned bytes of the user, or of the process, over half of RLIMIT_MEMLOCK.
 */
#define ZCOLL_REGISTER_CACHED (1U << 0)
/*
 * Makes a watch: a region that pins nothing, for a range that the caller is about
 * to pin for writing by other means, such as ibv_reg_mr(). The range is faulted in
 * for writing. While the slot's state is the bare id, that pin holds the pages
 * that the caller sees. Nothing can map a watch, or name a place in it.
 */
#define ZCOLL_REGISTER_WATCH (1U << 1)

/**
 * struct zcoll_region_register - ioctl(ZCOLL_IOC_REGION_REGISTER)
 * @size: sizeof(struct zcoll_region_register)
 * @flags: ZCOLL_REGISTER_*
 * @addr: Start of the range, page aligned
 * @length: Length of the range, a non-zero multiple of the page size
 * @id: Output, the region's id, which is also its offset in the domain
 *      descriptor: page aligned, never 0 and never reused in the domain
 * @slot: Output, the region's index in &zcoll_status.regions
 * @__reserved: Must be 0
 *
 * Pins writable anonymous, shmem or hugetlb memory and lets the members of the
 * domain map it read-only. Once the region is revoked, by deregistration or by
 * the end of its context, their mappings read as zeros.
 */
struct zcoll_region_register {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
	__aligned_u64 id;
	__u32 slot;
	__u32 __reserved;
};

#define ZCOLL_IOC_REGION_REGISTER _IO(ZCOLL_IOC_TYPE, 0x03)

/**
 * struct zcoll_region_id - ioctl(ZCOLL_IOC_REGION_DEREGISTER),
 *                          ioctl(ZCOLL_IOC_REGION_CHECK)
 * @size: sizeof(struct zcoll_region_id)
 * @flags: Must be 0
 * @id: A region of this context
 *
 * DEREGISTER revokes the region and its keys. Its pages are unpinned at once,
 * or when the last device that is using them has finished.
 *
 * CHECK compares the pinned pages with those now at the region's address. If
 * they are the same it clears ZCOLL_REGION_STALE and succeeds. If not it fails
 * with ESTALE, and the region keeps its old pages until it is deregistered. For a
 * watch, it succeeds if the range is mapped writable and the watch is not lost.
 *
 * poll() on the context reports POLLPRI while a region is stale by a change that
 * may have unmapped its pages. A change of protection, or a fork, is not one.
 */
struct zcoll_region_id {
	__u32 size;
	__u32 flags;
	__aligned_u64 id;
};

#define ZCOLL_IOC_REGION_DEREGISTER _IO(ZCOLL_IOC_TYPE, 0x04)
#define ZCOLL_IOC_REGION_CHECK _IO(ZCOLL_IOC_TYPE, 0x05)

/**
 * struct zcoll_populate - ioctl(ZCOLL_IOC_POPULATE)
 * @size: sizeof(struct zcoll_populate)
 * @flags: Must be 0
 * @addr: Page-aligned address within one of the caller's region mappings
 * @length: A non-zero multiple of the page size, within the same mapping
 *
 * Fills in the page tables of the range, so that reading it takes no fault.
 */
struct zcoll_populate {
	__u32 size;
	__u32 flags;
	__aligned_u64 addr;
	__aligned_u64 length;
};

#define ZCOLL_IOC_POPULATE _IO(ZCOLL_IOC_TYPE, 0x06)

/* The owner's page tables changed: CHECK the region before sharing it again. */
#define ZCOLL_REGION_STALE (1ULL << 0)
/* A watch is stale by a change that may have unmapped a page. That is final. */
#define ZCOLL_REGION_LOST (1ULL << 1)
/* The bits of &zcoll_region_status.state that are not the id. */
#define ZCOLL_REGION_FLAGS 0xfffULL

/**
 * struct zcoll_region_status - the state of one region slot
 * @state: The region's id ORed with ZCOLL_REGION_* flags; 0 if the slot is free
 * @length: The region's length; written before @state, which is a release store
 *
 * Revocation clears @state before any mapping is changed. So a reader that
 * reads the data, issues a read barrier and then still finds the id here has
 * read the region's pages, and not zeros.
 */
struct zcoll_region_status {
	__aligned_u64 state;
	__aligned_u64 length;
};

/**
 * struct zcoll_status - what the kernel publishes about a context
 * @tracing: Bit n is set while &enum zcoll_tracepoint n is enabled
 * @__reserved: Room for later features; ignore it
 * @regions: One entry for each of &zcoll_query.max_regions slots
 *
 * A mapping of it outlives the context, and then shows every slot as free.
 */
struct zcoll_status {
	__aligned_u64 tracing;
	__aligned_u64 __reserved[31];
	struct zcoll_region_status regions[];
};

/**
 * DOC: Rings
 *
 * A context may have one ring: a queue of &struct zcoll_sqe that user space
 * fills, and a queue of &struct zcoll_cqe that the kernel fills. Indices run
 * freely; an entry's place is its index modulo the size of its queue. Whoever
 * writes an index does so with a release store, after it has finished with the
 * entries, and the other side reads it with an acquire load.
 *
 * Each entry that the kernel takes gets exactly one completion. It takes none
 * for whose completion there might be no room, so none is ever lost. Entries
 * start in order and complete in any order. poll() on the context reports
 * POLLIN while there is a completion to read.
 *
 * Memory is named by its place: a region's id plus an offset in that region.
 * A range must lie within one region.
 */

/**
 * struct zcoll_ring_setup - ioctl(ZCOLL_IOC_RING_SETUP)
 * @size: sizeof(struct zcoll_ring_setup)
 * @flags: Must be 0
 * @sq_entries: A power of two
 * @cq_entries: A power of two, and at least @sq_entries. It bounds the entries
 *              that are in flight together with the completions not yet read.
 * @sq_offset: Output, of the submission queue in the mapping
 * @cq_offset: Output, of the completion queue
 * @bytes: Output, length of the mapping
 *
 * Map @bytes at offset 0 of the context, shared. They begin with a
 * &struct zcoll_ring_indices.
 */
struct zcoll_ring_setup {
	__u32 size;
	__u32 flags;
	__u32 sq_entries;
	__u32 cq_entries;
	__u32 sq_offset;
	__u32 cq_offset;
	__aligned_u64 bytes;
};

#define ZCOLL_IOC_RING_SETUP _IO(ZCOLL_IOC_TYPE, 0x07)

/**
 * struct zcoll_ring_indices - each side writes a cache line of its own
 * @sq_tail: Written by user space: the next entry that it will fill
 * @cq_head: Written by user space: the next completion that it will read
 * @__reserved1: Ignored
 * @sq_head: Written by the kernel: the next entry that it will take
 * @cq_tail: Written by the kernel: the next completion that it will fill
 * @__reserved2: Ignore it
 */
struct zcoll_ring_indices {
	__u32 sq_tail;
	__u32 cq_head;
	__u32 __reserved1[30];
	__u32 sq_head;
	__u32 cq_tail;
	__u32 __reserved2[30];
};

/*
 * Afterwards, takes what the devices of the context's connections have completed.
 * The completions that this call posts wake nobody. From now on the devices raise no
 * interrupts, until a few milliseconds have passed without such a call.
 */
#define ZCOLL_SUBMIT_POLL (1U << 0)
/* The devices raise interrupts again at once. For a caller that is about to sleep. */
#define ZCOLL_SUBMIT_STOP_POLLING (1U << 1)

/**
 * struct zcoll_ring_submit - ioctl(ZCOLL_IOC_RING_SUBMIT)
 * @size: sizeof(struct zcoll_ring_submit)
 * @flags: 0, or one ZCOLL_SUBMIT_* flag
 *
 * The doorbell. Takes entries up to &zcoll_ring_indices.sq_tail, a whole chain
 * at a time, and starts them. If it fails, &zcoll_ring_indices.sq_head shows
 * how far it came: after EBUSY, read completions and ring again. EINVAL says
 * that one of the caller's indices is impossible.
 */
struct zcoll_ring_submit {
	__u32 size;
	__u32 flags;
};

#define ZCOLL_IOC_RING_SUBMIT _IO(ZCOLL_IOC_TYPE, 0x08)

/* Every entry in flight, whatever its user data. */
#define ZCOLL_CANCEL_ALL (1U << 0)

/**
 * struct zcoll_ring_cancel - ioctl(ZCOLL_IOC_RING_CANCEL)
 * @size: sizeof(struct zcoll_ring_cancel)
 * @flags: ZCOLL_CANCEL_*
 * @user_data: Cancels the chains in which an entry in flight has this
 *
 * Succeeds whether or not there is such an entry, and does not wait for it. What
 * a device has been given cannot be recalled, so memory is in use until its
 * entry completes: with ECANCELED, or with its result if it was too late.
 */
struct zcoll_ring_cancel {
	__u32 size;
	__u32 flags;
	__aligned_u64 user_data;
};

#define ZCOLL_IOC_RING_CANCEL _IO(ZCOLL_IOC_TYPE, 0x09)

/* The most that one entry moves, and the most that a message holds. */
#define ZCOLL_MAX_ENTRY_BYTES (1U << 30)
#define ZCOLL_MAX_MESSAGE_BYTES 16384U

/**
 * enum zcoll_sqe_op - what an entry does; fields that it does not name must be 0
 * @ZCOLL_SQE_NOP: Nothing
 * @ZCOLL_SQE_SIGNAL: Stores value in the aligned 8 bytes at local, with release
 *                    order. Members see it through their mappings.
 * @ZCOLL_SQE_COPY: Copies length bytes to local from remote, a place in any
 *                  region of the domain. The result is length, and the
 *                  completion's value is how many of them an engine moved.
 *                  ENOENT if either region was revoked before the end.
 * @ZCOLL_SQE_ACCEPT: Waits for a caller that knows the listener's secret. The
 *                    completion's key is the new connection, which may not be
 *                    established yet, and its value is the caller's name.
 *                    EINVAL if the context does not listen.
 * @ZCOLL_SQE_ESTABLISH: Waits until connection is established, or has failed
 * @ZCOLL_SQE_SEND: Sends length bytes at local on connection, as one message.
 *                  The result is length.
 * @ZCOLL_SQE_RECV: Posts length bytes at local for a message on connection;
 *                  messages fill such entries in order. The result is the
 *                  message's length. ENOSPC if ZCOLL_MAX_RECEIVES are posted.
 * @ZCOLL_SQE_EXPORT: Lets the other end of connection read, of the length bytes
 *                    at local, as many as the result says: at least one. The
 *                    completion's key and value are what it needs as key and
 *                    remote. They last as long as the region.
 * @ZCOLL_SQE_READ: Reads length bytes to local from the other end of
 *                  connection, given its key and remote. The result is length.
 * @ZCOLL_SQE_TRACE: Fires a tracepoint, if that is enabled, in the task that
 *                   rings the doorbell. value is the address of a
 *                   &struct zcoll_trace_record, and length its size, which may
 *                   grow as an ioctl's does. EINVAL if it is linked behind an
 *                   entry that did not complete within the doorbell.
 */
enum zcoll_sqe_op {
	ZCOLL_SQE_NOP = 1,
	ZCOLL_SQE_SIGNAL = 2,
	ZCOLL_SQE_COPY = 3,
	ZCOLL_SQE_ACCEPT = 4,
	ZCOLL_SQE_ESTABLISH = 5,
	ZCOLL_SQE_SEND = 6,
	ZCOLL_SQE_RECV = 7,
	ZCOLL_SQE_EXPORT = 8,
	ZCOLL_SQE_READ = 9,
	ZCOLL_SQE_TRACE = 10,
};

/*
 * The next entry starts when this one has succeeded. If it fails, the rest of
 * the chain completes with ECANCELED. A chain that the doorbell finds without
 * an end does not start, and completes with EINVAL.
 */
#define ZCOLL_SQE_LINK (1U << 0)

/**
 * struct zcoll_sqe - a submission
 * @opcode: See &enum zcoll_sqe_op
 * @flags: ZCOLL_SQE_LINK
 * @length: In bytes, not 0
 * @user_data: Comes back in the completion
 * @local: A place in a region of this context
 * @remote: Where data comes from
 * @value: What to store
 * @connection: One of this context's
 * @key: A remote key
 * @__reserved: Must be 0
 */
struct zcoll_sqe {
	__u16 opcode;
	__u16 flags;
	__u32 length;
	__aligned_u64 user_data;
	__aligned_u64 local;
	__aligned_u64 remote;
	__aligned_u64 value;
	__u32 connection;
	__u32 key;
	__aligned_u64 __reserved[2];
};

/**
 * struct zcoll_cqe - a completion
 * @user_data: The entry's
 * @result: A negative errno, as for an ioctl; else 0, or see &enum zcoll_sqe_op
 * @key: See &enum zcoll_sqe_op
 * @value: See &enum zcoll_sqe_op
 * @__reserved: Ignore it
 */
struct zcoll_cqe {
	__aligned_u64 user_data;
	__s32 result;
	__u32 key;
	__aligned_u64 value;
	__aligned_u64 __reserved;
};

/* The tracepoints that user space feeds. */
enum zcoll_tracepoint {
	ZCOLL_TRACEPOINT_COLLECTIVE_BEGIN = 0,
	ZCOLL_TRACEPOINT_COLLECTIVE_END = 1,
	ZCOLL_TRACEPOINT_MESSAGE_BEGIN = 2,
	ZCOLL_TRACEPOINT_MESSAGE_END = 3,
};

#define ZCOLL_TRACE_NAME_BYTES 32
#define ZCOLL_TRACE_TEXT_BYTES 48

/**
 * struct zcoll_trace_record - an event, which the kernel only passes on
 * @tracepoint: See &enum zcoll_tracepoint
 * @error: At an end: 0, or a negative errno
 * @communicator: The same on all its ranks
 * @sequence: A collective's number in it
 * @bytes: The operation's size
 * @duration_ns: At an end: the time since it began
 * @waited_ns: At an end: how much of that it had nothing to do
 * @rank: The caller's; less than @size
 * @size: Ranks in the communicator
 * @peer: The root or the other rank, or -1
 * @__reserved: Must be 0
 * @operation: Its name
 * @path: At an end: the name of the data path
 * @algorithm: Its name
 * @label: The application's
 *
 * A text ends at its first NUL, or before its last byte. A space, an equals
 * sign and any byte that is not printable ASCII each become an underscore.
 */
struct zcoll_trace_record {
	__u32 tracepoint;
	__s32 error;
	__aligned_u64 communicator;
	__aligned_u64 sequence;
	__aligned_u64 bytes;
	__aligned_u64 duration_ns;
	__aligned_u64 waited_ns;
	__u32 rank;
	__u32 size;
	__s32 peer;
	__u32 __reserved;
	char operation[ZCOLL_TRACE_NAME_BYTES];
	char path[ZCOLL_TRACE_NAME_BYTES];
	char algorithm[ZCOLL_TRACE_TEXT_BYTES];
	char label[ZCOLL_TRACE_TEXT_BYTES];
};

/**
 * DOC: Connections
 *
 * A connection is a reliable-connected queue pair, made through rdma_cm in the
 * caller's network namespace. Its other end may be any verbs program. Addresses
 * are IPv6, or IPv4 in mapped form; ports are those of RDMA_PS_TCP, in host
 * order. A sender retries without end while no receive is posted. Entries wait
 * for their connection to be established. Until it fails or is destroyed, a
 * connection counts as ZCOLL_CONNECTION_BYTES against RLIMIT_MEMLOCK.
 *
 * A connection that fails stays failed, and its entries complete with:
 *
 *  - ECONNREFUSED: nobody listens there, or the secret or version is wrong
 *  - EHOSTUNREACH: no RDMA device has a route to the address
 *  - ECONNRESET: the other end has closed or died
 *  - ETIMEDOUT: it does not answer; the link or the node is down
 *  - ENODEV: the device has been removed
 *  - EACCES: the other end refused a read; its key is wrong or revoked
 *  - EMSGSIZE: a message was longer than its receive
 *  - ECANCELED: the connection was destroyed, or an entry that the device had
 *    been given was cancelled
 *  - ENOMEM: there was no memory for the queue pair
 *  - EIO: anything else
 */
#define ZCOLL_MAX_RECEIVES 128U
#define ZCOLL_CONNECTION_BYTES 131072U

#define ZCOLL_HELLO_MAGIC 0x726c637aU
#define ZCOLL_HELLO_VERSION 1

/**
 * struct zcoll_hello - the private data of a connection request
 * @magic: ZCOLL_HELLO_MAGIC
 * @version: ZCOLL_HELLO_VERSION
 * @secret: The listener's
 * @caller: The caller's name for itself, which means nothing to the kernel
 */
struct zcoll_hello {
	__le32 magic;
	__le32 version;
	__u8 secret[16];
	__le64 caller;
};

/**
 * struct zcoll_rdma_listen - ioctl(ZCOLL_IOC_RDMA_LISTEN)
 * @size: sizeof(struct zcoll_rdma_listen)
 * @flags: Must be 0
 * @secret: What callers must present
 * @port: Output, where the context now listens, on every address and device
 * @__reserved: Must be 0
 */
struct zcoll_rdma_listen {
	__u32 size;
	__u32 flags;
	__u8 secret[16];
	__u32 port;
	__u32 __reserved;
};

#define ZCOLL_IOC_RDMA_LISTEN _IO(ZCOLL_IOC_TYPE, 0x0a)

/*
 * The connection has, in both directions, the traffic class that is in the top byte
 * of the flags. Without this flag that byte must be 0.
 */
#define ZCOLL_CONNECT_TRAFFIC_CLASS (1U << 0)
#define ZCOLL_CONNECT_TRAFFIC_CLASS_SHIFT 24

/**
 * struct zcoll_rdma_connect - ioctl(ZCOLL_IOC_RDMA_CONNECT)
 * @size: sizeof(struct zcoll_rdma_connect)
 * @flags: ZCOLL_CONNECT_*
 * @source: Our address, which picks the device; all 0 to go by the route
 * @address: The listener's
 * @secret: The listener's
 * @caller: See &struct zcoll_hello
 * @port: The listener's
 * @connection: Output, the connection's id: never 0, and never reused
 *
 * Does not wait. ZCOLL_SQE_ESTABLISH gives the outcome. Like
 * ZCOLL_IOC_RDMA_LISTEN, it fails with EACCES if there are RDMA devices, and the
 * caller can open the node of none in /dev/infiniband.
 */
struct zcoll_rdma_connect {
	__u32 size;
	__u32 flags;
	__u8 source[16];
	__u8 address[16];
	__u8 secret[16];
	__aligned_u64 caller;
	__u32 port;
	__u32 connection;
};

#define ZCOLL_IOC_RDMA_CONNECT _IO(ZCOLL_IOC_TYPE, 0x0b)

/**
 * struct zcoll_rdma_destroy - ioctl(ZCOLL_IOC_RDMA_DESTROY)
 * @size: sizeof(struct zcoll_rdma_destroy)
 * @flags: Must be 0
 * @connection: One of this context's, in any state
 * @__reserved: Must be 0
 *
 * On return the queue pair is gone, and the device touches no memory for it.
 * A fatal signal ends the wait for that.
 */
struct zcoll_rdma_destroy {
	__u32 size;
	__u32 flags;
	__u32 connection;
	__u32 __reserved;
};

#define ZCOLL_IOC_RDMA_DESTROY _IO(ZCOLL_IOC_TYPE, 0x0c)

#endif /* _UAPI_LINUX_ZCOLL_H */
