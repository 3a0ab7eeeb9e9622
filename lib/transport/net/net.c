// SPDX-License-Identifier: MIT
/*
 * Starting and stopping the process's networking, polling, and the network
 * thread.
 */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/thread.h"
#include "boot/socket.h"
#include "transport/net/attachment.h"

#define MAX_EVENTS 32
/* How long a process that makes no call may take to answer a peer. */
#define TICK_MS 50
#define LINGER_NS (2 * NSEC_PER_SEC)

struct zcoll_net zcoll_net = { .start_lock = PTHREAD_MUTEX_INITIALIZER,
			       .lock = PTHREAD_MUTEX_INITIALIZER };

/* zcoll_net.start_lock guards these two. */
static pthread_t thread;
static int stop_fd;

static struct zcoll_handler on_accept = { &zcoll_net.lock, zcoll_net_accept };
static struct zcoll_handler on_data, on_stop;

static int nr_ops(void)
{
	return load_acquire(&zcoll_net.nr_ops);
}

void zcoll_net_register(const struct zcoll_net_ops *ops)
{
	zcoll_net.ops[zcoll_net.nr_ops] = ops;
	store_release(&zcoll_net.nr_ops, zcoll_net.nr_ops + 1);
}

void zcoll_net_on_control(struct zcoll_rx_buffer *rx)
{
	for (int i = 0; i < nr_ops(); i++) {
		if (zcoll_net.ops[i]->path == rx->frame.word) {
			zcoll_net.ops[i]->on_control(rx);
			return;
		}
	}
	zcoll_rx_buffer_free(rx);
}

static bool poll_open(void)
{
	struct zcoll_net_conn *only = load_acquire(&zcoll_net.only_conn);
	struct epoll_event events[MAX_EVENTS];
	bool moved = false;
	int nr;

	/* With one connection, epoll would only add a system call. */
	if (only)
		return zcoll_net_conn_poll(only);
	nr = epoll_wait(zcoll_net.data_epoll, events, MAX_EVENTS, 0);
	for (int i = 0; i < nr; i++)
		moved |= zcoll_net_conn_poll(events[i].data.ptr);
	return moved;
}

void zcoll_net_wake(void)
{
	fence_full();
	zcoll_wakeup_wake(&zcoll_net.arena->head->wakeup);
}

static bool poll_transports(bool by_caller)
{
	bool moved = false;

	for (int i = 0; i < nr_ops(); i++)
		moved |= zcoll_net.ops[i]->poll(by_caller);
	return moved;
}

static bool callers_poll_sockets(void)
{
	return !nr_ops() || load_relaxed(&zcoll_net.nr_tcp_contexts);
}

bool zcoll_net_poll(void)
{
	bool moved = false;

	if (callers_poll_sockets()) {
		moved = poll_open();
		if (!load_relaxed(&zcoll_net.polled))
			store_relaxed(&zcoll_net.polled, true);
	}
	moved |= poll_transports(true);
	/* What arrived may be for a thread that sleeps. */
	if (moved)
		zcoll_net_wake();
	return moved;
}

int zcoll_net_add_fd(int fd, uint32_t events, struct zcoll_handler *handler)
{
	struct epoll_event event = { .events = events, .data.ptr = handler };

	if (!epoll_ctl(zcoll_net.control_epoll, EPOLL_CTL_MOD, fd, &event))
		return 0;
	return epoll_ctl(zcoll_net.control_epoll, EPOLL_CTL_ADD, fd, &event);
}

void zcoll_net_del_fd(int fd)
{
	epoll_ctl(zcoll_net.control_epoll, EPOLL_CTL_DEL, fd, NULL);
}

/*
 * One-shot, or the network thread would wake for all that the pollers read. A
 * caller may find @armed set although the event has fired. The network thread
 * then has yet to clear it, after which it polls and wakes the sleepers.
 */
static bool arm(void)
{
	if (__atomic_exchange_n(&zcoll_net.armed, true, __ATOMIC_SEQ_CST) ||
	    !zcoll_net_add_fd(zcoll_net.data_epoll, EPOLLIN | EPOLLONESHOT,
			      &on_data))
		return true;
	store_relaxed(&zcoll_net.armed, false);
	return false;
}

static void disarm(void)
{
	__atomic_store_n(&zcoll_net.armed, false, __ATOMIC_SEQ_CST);
}

/* Has the network thread go on polling, as if no caller had. */
static void hand_over(void)
{
	__atomic_store_n(&zcoll_net.polled, false, __ATOMIC_SEQ_CST);
	arm();
}

void zcoll_net_arm(void)
{
	if (!load_relaxed(&zcoll_net.users))
		return;
	zcoll_lock(&zcoll_net.start_lock);
	if (zcoll_net.users)
		arm();
	for (int i = 0; i < nr_ops(); i++)
		if (zcoll_net.ops[i]->arm())
			zcoll_net_wake();
	zcoll_unlock(&zcoll_net.start_lock);
}

void zcoll_net_hand_over(void)
{
	if (load_relaxed(&zcoll_net.nr_blocked))
		hand_over();
}

static void tick(uint64_t now)
{
	zcoll_lock(&zcoll_net.lock);
	zcoll_net_retry(now);
	zcoll_net_expire_exclusions(now);
	if (zcoll_net.accept_failed)
		zcoll_net_accept(&on_accept);
	zcoll_unlock(&zcoll_net.lock);
	for (int i = 0; i < nr_ops(); i++)
		zcoll_net.ops[i]->tick(now);
}

static void run_handlers(const struct epoll_event *events, int nr)
{
	for (int i = 0; i < nr; i++) {
		struct zcoll_handler *handler = events[i].data.ptr;

		if (!handler->ready)
			continue;
		zcoll_lock(handler->lock);
		handler->ready(handler);
		zcoll_unlock(handler->lock);
	}
}

static bool has_event(const struct epoll_event *events, int nr,
		      const struct zcoll_handler *handler)
{
	for (int i = 0; i < nr; i++)
		if (events[i].data.ptr == handler)
			return true;
	return false;
}

static void *net_thread(void *unused)
{
	uint64_t next_tick = 0;
	bool stopping = false;

	(void)unused;
	while (!stopping) {
		struct epoll_event events[MAX_EVENTS];
		int nr = epoll_wait(zcoll_net.control_epoll, events, MAX_EVENTS,
				    TICK_MS);
		bool data = has_event(events, nr, &on_data);
		bool moved = nr > 0, polled;

		stopping = has_event(events, nr, &on_stop);
		if (data)
			disarm();
		if (data || !load_relaxed(&zcoll_net.armed))
			moved |= poll_open();
		run_handlers(events, nr);
		if (awake_ns() >= next_tick) {
			next_tick = awake_ns() + TICK_MS * NSEC_PER_MSEC;
			tick(awake_ns());
		}
		moved |= poll_transports(false);
		polled = __atomic_exchange_n(&zcoll_net.polled, false,
					     __ATOMIC_SEQ_CST);
		/* With no poller at work, keep a backlog or a burst moving. */
		if (((moved || load_relaxed(&zcoll_net.nr_blocked)) &&
		     !polled) ||
		    !callers_poll_sockets())
			arm();
		if (moved)
			zcoll_net_wake();
	}
	return NULL;
}

static void close_transports(bool in_child)
{
	for (int i = 0; i < nr_ops(); i++)
		zcoll_net.ops[i]->close(in_child);
	store_relaxed(&zcoll_net.nr_ops, 0);
}

static void close_descriptors(void)
{
	close(stop_fd);
	close(zcoll_net.data_epoll);
	close(zcoll_net.control_epoll);
}

static void free_conns(struct list *conns)
{
	struct zcoll_net_conn *conn, *next;

	list_for_each_safe(conn, next, conns, link) {
		zcoll_net_conn_abort(conn, 0);
		pthread_mutex_destroy(&conn->lock);
		free(conn);
	}
}

static void release(void)
{
	close_transports(false);
	zcoll_net_expire_exclusions(UINT64_MAX);
	free_conns(&zcoll_net.conns);
	free_conns(&zcoll_net.retired);
	for (size_t i = 0; i < ZCOLL_MAX_PENDING; i++)
		zcoll_pending_conn_close(&zcoll_net.pending[i]);
	zcoll_queues_reset(&zcoll_net.conns_by_id);
	zcoll_net_pool_reset(false);
	if (zcoll_net.listener >= 0)
		zcoll_socket_close(zcoll_net.listener);
	close_descriptors();
	zcoll_arena_put();
}

static int open_descriptors(void)
{
	zcoll_net.listener = zcoll_inet_listen(0);
	zcoll_net.control_epoll = epoll_create1(EPOLL_CLOEXEC);
	zcoll_net.data_epoll = epoll_create1(EPOLL_CLOEXEC);
	stop_fd = eventfd(0, EFD_CLOEXEC);
	if (zcoll_net.listener < 0)
		return zcoll_error(zcoll_net.listener,
				   "cannot listen for other nodes: %s",
				   strerror(-zcoll_net.listener));
	/* Edge-triggered, so that running out of descriptors is no busy loop. */
	if (zcoll_net.control_epoll < 0 || zcoll_net.data_epoll < 0 ||
	    stop_fd < 0 ||
	    zcoll_net_add_fd(zcoll_net.listener, EPOLLIN | EPOLLET,
			     &on_accept) ||
	    zcoll_net_add_fd(stop_fd, EPOLLIN, &on_stop) || !arm())
		return zcoll_errno("cannot watch the network (see ulimit -n)");
	return 0;
}

static int start(void)
{
	struct zcoll_net_addr *self = &zcoll_net.self;
	int err = zcoll_arena_get(&zcoll_net.arena);

	if (err)
		return err;
	list_init(&zcoll_net.conns);
	zcoll_queues_reset(&zcoll_net.conns_by_id);
	zcoll_net.nr_conns = zcoll_net.nr_kept = 0;
	list_init(&zcoll_net.retired);
	list_init(&zcoll_net.connecting);
	list_init(&zcoll_net.exclusions);
	list_init(&zcoll_net.contexts);
	zcoll_net.only_conn = NULL;
	zcoll_net.nr_blocked = 0;
	zcoll_net.nr_tcp_contexts = 0;
	zcoll_net.armed = false;
	for (size_t i = 0; i < ZCOLL_MAX_PENDING; i++)
		zcoll_net.pending[i].sock = -1;
	err = open_descriptors();

	memset(self, 0, sizeof(*self));
	self->id = zcoll_random();
	self->key[0] = zcoll_random();
	self->key[1] = zcoll_random();
	self->addresses[0].port = zcoll_inet_local(zcoll_net.listener).port;
	self->nr_rails = 1;
	self->cpus = zcoll_cpu_range();
	gethostname(self->host, sizeof(self->host) - 1);
	if (!err)
		err = zcoll_thread_start(&thread, net_thread, "zcoll-net");
	if (err)
		release();
	return err;
}

/* Needs zcoll_net.start_lock. exit() calls it too. */
static bool has_unsent(void)
{
	struct zcoll_net_conn *conn;
	bool unsent;

	if (!zcoll_lock_at_exit(&zcoll_net.lock))
		return false;
	list_for_each(conn, &zcoll_net.conns, link)
		if (zcoll_net_conn_has_unsent(conn))
			break;
	unsent = conn || zcoll_net_has_unsent_exclusion();
	zcoll_unlock(&zcoll_net.lock);
	for (int i = 0; !unsent && i < nr_ops(); i++)
		unsent = zcoll_net.ops[i]->has_unsent();
	return unsent;
}

/* Closing a socket with unread input resets it, and drops what it has not sent. */
static void linger(void)
{
	const struct timespec nap = to_timespec(200 * NSEC_PER_USEC);
	uint64_t deadline = awake_ns() + LINGER_NS;

	while (has_unsent() && awake_ns() < deadline) {
		bool moved = poll_open();

		if (!poll_transports(true) && !moved)
			nanosleep(&nap, NULL);
	}
}

/*
 * Reading and writing are left to the network thread, since they allocate:
 * exit() may come from a signal handler that has interrupted the program's
 * malloc().
 */
void zcoll_net_linger(void)
{
	const struct timespec nap = to_timespec(200 * NSEC_PER_USEC);
	uint64_t deadline = awake_ns() + LINGER_NS;

	while (load_relaxed(&zcoll_net.users) && awake_ns() < deadline &&
	       zcoll_lock_at_exit(&zcoll_net.start_lock)) {
		bool unsent = zcoll_net.users && has_unsent();

		if (unsent)
			hand_over();
		zcoll_unlock(&zcoll_net.start_lock);
		if (!unsent)
			break;
		nanosleep(&nap, NULL);
	}
}

int zcoll_net_get(void)
{
	int err;

	zcoll_lock(&zcoll_net.start_lock);
	err = zcoll_net.users ? 0 : start();
	if (!err)
		store_relaxed(&zcoll_net.users, zcoll_net.users + 1);
	zcoll_unlock(&zcoll_net.start_lock);
	return err;
}

void zcoll_net_put(void)
{
	zcoll_lock(&zcoll_net.start_lock);
	store_relaxed(&zcoll_net.users, zcoll_net.users - 1);
	if (!zcoll_net.users) {
		linger();
		eventfd_write(stop_fd, 1);
		pthread_join(thread, NULL);
		release();
	}
	zcoll_unlock(&zcoll_net.start_lock);
}

void zcoll_net_before_fork(void)
{
	zcoll_lock(&zcoll_net.start_lock);
	for (int i = 0; i < nr_ops(); i++)
		zcoll_lock(zcoll_net.ops[i]->lock);
	zcoll_lock(&zcoll_net.lock);
}

/* The epoll sets are shared with the parent, so the child must not edit them. */
void zcoll_net_after_fork(bool in_child)
{
	zcoll_unlock(&zcoll_net.lock);
	for (int i = 0; i < nr_ops(); i++)
		zcoll_unlock(zcoll_net.ops[i]->lock);
	if (in_child && zcoll_net.users) {
		close_transports(true);
		zcoll_net_pool_reset(true);
		close_descriptors();
		zcoll_net.users = 0;
	}
	zcoll_unlock(&zcoll_net.start_lock);
}
