// SPDX-License-Identifier: MIT
/*
 * Polling. Progress is manual, so a provider connects, retransmits and answers
 * reads only within our calls. Threads that wait make them. While they sleep or
 * compute, the network thread does: when a wait object fires, and by a timer for
 * a provider that has none, or that has work which fires none.
 */
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "transport/ofi/ofi.h"

/* The timer's period starts at the first, and doubles while nothing happens. */
#define MIN_PERIOD_NS (100 * NSEC_PER_USEC)
/* It is at most this while only the timer would show that a message has come. */
#define BLIND_PERIOD_NS NSEC_PER_MSEC
#define MAX_PERIOD_NS (16 * NSEC_PER_MSEC)
/* For a caller that is likely to poll by itself. */
#define SOON_NS (4 * NSEC_PER_MSEC)

/**
 * struct progress - who polls
 * @timer: a timerfd, or -1
 * @timer_ns: what it was last set to, or 0 once it has fired
 * @period_ns: what it is to be set to next
 * @polled: a caller has polled since the last tick
 * @unattended: no caller has polled since one slept, or for a whole tick
 */
static struct progress {
	int timer;
	uint64_t timer_ns, period_ns;
	bool polled, unattended;
} progress = { .timer = -1 };

static void on_timer(struct zcoll_handler *unused)
{
	(void)unused;
	progress.timer_ns = 0;
	progress.period_ns = min_size(2 * progress.period_ns, MAX_PERIOD_NS);
}

static struct zcoll_handler timer_handler = { &zcoll_ofi_lock, on_timer };
/* The network thread polls after any event. */
static struct zcoll_handler wait_handler;

static void set_timer(uint64_t ns)
{
	const struct itimerspec when = { .it_value = to_timespec(ns) };

	if (progress.timer_ns && progress.timer_ns <= ns)
		return;
	timerfd_settime(progress.timer, 0, &when, NULL);
	progress.timer_ns = ns;
}

void zcoll_ofi_progress_soon(void)
{
	set_timer(SOON_NS);
}

/* Sets @ports to those that are in use, or with @all that are open. */
static size_t list_ports(struct zcoll_ofi_port *ports[3], bool all)
{
	size_t nr = 0;

	ports[nr++] = zcoll_ofi.messages;
	if (zcoll_ofi.source && (all || !list_empty(&zcoll_ofi.exports)))
		ports[nr++] = zcoll_ofi.source;
	if (zcoll_ofi.reader && (all || !list_empty(&zcoll_ofi.gets)))
		ports[nr++] = zcoll_ofi.reader;
	return nr;
}

static bool poll_ports(bool all)
{
	struct zcoll_ofi_port *ports[3];
	size_t nr = list_ports(ports, all);
	bool moved = false;

	for (size_t i = 0; i < nr; i++)
		moved |= zcoll_ofi_port_poll(ports[i]);
	zcoll_ofi_receives_post();
	moved |= zcoll_ofi_post_due();
	if (moved)
		progress.period_ns = MIN_PERIOD_NS;
	return moved;
}

/* Returns whether the port's wait object will wake the network thread. */
static bool watch(struct zcoll_ofi_port *port, bool *moved)
{
	struct fid *fid = &port->cq->fid;

	if (port->fd < 0)
		return false;
	for (int attempt = 0; attempt < 2; attempt++) {
		if (!fi_trywait(zcoll_ofi.fabric, &fid, 1))
			return !zcoll_net_add_fd(port->fd,
						 EPOLLIN | EPOLLONESHOT,
						 &wait_handler);
		*moved |= poll_ports(false);
	}
	return false;
}

/* Leaves the polling to the network thread. Returns whether anything moved. */
static bool hand_over(void)
{
	struct zcoll_ofi_port *ports[3];
	size_t nr = list_ports(ports, false);
	bool moved = false, blind = false;

	for (size_t i = 0; i < nr; i++)
		blind |= !watch(ports[i], &moved);
	/* A read that the provider answers in software shows no completion here. */
	if (blind)
		set_timer(
			nr > 1 ? MIN_PERIOD_NS :
				 min_size(progress.period_ns, BLIND_PERIOD_NS));
	else if (nr > 1 || zcoll_ofi.nr_sending || zcoll_ofi.stalled ||
		 !list_empty(&zcoll_ofi.due))
		set_timer(progress.period_ns);
	zcoll_ofi.stalled = false;
	return moved;
}

static bool poll_in_background(void)
{
	bool moved = poll_ports(false);

	if (progress.unattended ||
	    zcoll_wakeup_is_armed(&zcoll_net.arena->head->wakeup))
		return hand_over() || moved;
	if (zcoll_ofi.nr_sending || !list_empty(&zcoll_ofi.due))
		set_timer(SOON_NS);
	return moved;
}

/* A thread that is polling wakes the sleepers if it finds anything. */
static bool poll_domain(bool by_caller)
{
	bool moved;

	if (!by_caller) {
		zcoll_lock(&zcoll_ofi_lock);
		moved = !zcoll_ofi.exiting && poll_in_background();
	} else if (zcoll_trylock(&zcoll_ofi_lock)) {
		progress.polled = true;
		progress.unattended = false;
		moved = !zcoll_ofi.exiting && poll_ports(false);
	} else {
		return false;
	}
	zcoll_unlock(&zcoll_ofi_lock);
	return moved;
}

static bool arm(void)
{
	bool moved;

	zcoll_lock(&zcoll_ofi_lock);
	progress.unattended = true;
	moved = !zcoll_ofi.exiting && hand_over();
	zcoll_unlock(&zcoll_ofi_lock);
	return moved;
}

/* Such an error does not say whose messages it has cost. */
static void check_events(struct zcoll_ofi_port *port)
{
	struct fi_eq_err_entry error = { 0 };
	struct zcoll_ofi_peer *peer;
	struct fi_eq_entry entry;
	uint32_t event;

	if (!port->eq ||
	    fi_eq_read(port->eq, &event, &entry, sizeof(entry), 0) !=
		    -FI_EAVAIL ||
	    fi_eq_readerr(port->eq, &error, 0) <= 0 ||
	    port != zcoll_ofi.messages)
		return;
	zcoll_notice("provider %s of libfabric reports an error: %s",
		     zcoll_ofi.info->fabric_attr->prov_name,
		     zcoll_fi.fi_strerror(error.err));
	list_for_each(peer, &zcoll_ofi.peers, link)
		if (peer->hello_at)
			zcoll_ofi_peer_fail(peer, error.err ?: FI_EOTHER);
}

/* An idle source or reader may still owe an acknowledgement of the provider's. */
static void tick(uint64_t now)
{
	struct zcoll_ofi_port *ports[3];

	zcoll_lock(&zcoll_ofi_lock);
	if (!zcoll_ofi.exiting) {
		progress.unattended |= !progress.polled;
		progress.polled = false;
		if (poll_ports(true))
			zcoll_net_wake();
		for (size_t i = list_ports(ports, true); i--;)
			check_events(ports[i]);
		zcoll_ofi_peers_tick(now);
		zcoll_ofi_slots_tick();
		zcoll_mr_expire(zcoll_ofi.mr_cache, now);
	}
	zcoll_unlock(&zcoll_ofi_lock);
}

static bool has_unsent(void)
{
	bool unsent;

	if (!zcoll_lock_at_exit(&zcoll_ofi_lock))
		return false;
	unsent = !zcoll_ofi.exiting && zcoll_ofi_peers_ask();
	if (unsent)
		set_timer(MIN_PERIOD_NS);
	zcoll_unlock(&zcoll_ofi_lock);
	return unsent;
}

/*
 * libfabric's destructor frees what our threads use. Ours runs earlier,
 * unless the program has linked libfabric before us. By its priority, it follows the
 * one that waits for packets to leave.
 */
static __attribute__((destructor(101))) void at_exit(void)
{
	if (load_relaxed(&progress.timer) < 0 ||
	    !zcoll_lock_at_exit(&zcoll_ofi_lock))
		return;
	zcoll_ofi.exiting = true;
	zcoll_unlock(&zcoll_ofi_lock);
}

int zcoll_ofi_progress_start(void)
{
	progress = (struct progress){
		.timer = timerfd_create(CLOCK_MONOTONIC,
					TFD_CLOEXEC | TFD_NONBLOCK),
		.period_ns = MIN_PERIOD_NS,
	};
	/* Each expiry is an edge, so the timer is never read. */
	if (progress.timer < 0 ||
	    zcoll_net_add_fd(progress.timer, EPOLLIN | EPOLLET, &timer_handler))
		return zcoll_errno("cannot make a timer (see ulimit -n)");
	return 0;
}

void zcoll_ofi_progress_stop(bool in_child)
{
	if (progress.timer < 0)
		return;
	if (!in_child)
		zcoll_net_del_fd(progress.timer);
	close(progress.timer);
	store_relaxed(&progress.timer, -1);
}

static void on_control(struct zcoll_rx_buffer *rx)
{
	zcoll_rx_buffer_free(rx);
}

/* Every endpoint subscribes by TCP, so news of failure goes that way. */
static bool send_status(struct zcoll_attachment *attachment,
			const struct zcoll_frame *frame,
			const struct zcoll_buf *buf)
{
	(void)attachment;
	(void)frame;
	(void)buf;
	return false;
}

static const char *explain(int cause)
{
	if (cause == ECOMM)
		return "a message was lost";
	return cause == ECONNRESET ?
		       "it has died, or refuses or has closed the connection" :
		       zcoll_fi.fi_strerror(cause);
}

const struct zcoll_net_ops zcoll_ofi_net_ops = {
	.name = "libfabric",
	.path = ZCOLL_PATH_OFI,
	.lock = &zcoll_ofi_lock,
	.poll = poll_domain,
	.arm = arm,
	.tick = tick,
	.on_control = on_control,
	.send_status = send_status,
	.has_unsent = has_unsent,
	.explain = explain,
	.close = zcoll_ofi_close,
};
