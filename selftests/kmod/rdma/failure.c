// SPDX-License-Identifier: MIT
/* Connections that end while they are in use. */
#include <signal.h>
#include <sys/socket.h>

#include "../../harness/kmod/pair.h"

#define READS 64
#define READ_BYTES (2 * MIB)

/* Far more than will be done by the time that the test interferes. */
static void start_reads(const struct end *end, struct zcoll_cqe key)
{
	for (int i = 0; i < READS; i++)
		queue_add(&end->queue, read_entry(end, 0, key));
	must(!queue_ring(&end->queue));
}

/* Whether one fails with @err, and so do all that follow it. */
static bool reads_end_in(const struct end *end, int err)
{
	int failed = 0, wrong = 0;

	for (int i = 0; i < READS; i++) {
		int result = end_result(end);

		if (result == err) {
			failed++;
		} else if (failed || result != READ_BYTES) {
			dprintf(STDERR_FILENO, "# read %d: %d\n", i, result);
			wrong++;
		}
	}
	return failed && !wrong;
}

/*
 * Nobody reads a completion or closes anything until the device has gone.
 *
 * This comes first: in about one run in ten of the other cases, Soft-RoCE in Linux 5.10
 * keeps a reference for an object that has been destroyed, and can then never be removed.
 */
TEST_F(pair, device_removed_under_load)
{
	struct end *a = &self->a, *b = &self->b, caller = end_open();

	ends_connect(a, b);
	ASSERT_EQ(0, end_call(&caller, call_to(HERE, b->port)));
	for (int i = 0; i < 8; i++)
		start_reads(a, end_export(b, 0, READ_BYTES));
	queue_submit(&b->queue, entry(b, ZCOLL_SQE_RECV, READ_BYTES, 8));
	shell("rdma link del rxe0");
	EXPECT_EQ(0, counter("keys"));
	EXPECT_EQ(0, query(a->rank.fd).rdma_devices);
	for (int i = 0; i < 7 * READS; i++)
		end_result(a);
	EXPECT_TRUE(reads_end_in(a, -ENODEV));
	EXPECT_EQ(-ENODEV, end_result(b));
	EXPECT_EQ(-ENODEV, end_establish(&caller));
	EXPECT_EQ(0, end_call(&caller, call_to(HERE, b->port)));
	EXPECT_EQ(-EHOSTUNREACH, end_establish(&caller));
	end_close(&caller);

	/* The same listener serves a new device, once that has its addresses. */
	shell("rdma link add rxe0 type rxe netdev eth0\n"
	      "cd /sys/class/infiniband/rxe0/ports/1/gids\n"
	      "for gid in ffff:0a4d:0001 ^fd77:; do\n"
	      "	until grep -qs $gid ?; do sleep 0.05; done\n"
	      "done");
	ends_connect(a, b);
	fill(b->buf, PAGE, 1);
	EXPECT_EQ(PAGE, end_run(a, read_entry(a, 0, end_export(b, 0, PAGE))));
	EXPECT_TRUE(filled(a->buf, PAGE, 1));
}

/*
 * Starts a process that connects to @end. Each gives the other a key, and starts
 * reading. The keys go by a socket: a message could come before its receive, and
 * Soft-RoCE in Linux 5.10 then spins, perhaps on the CPU that the receiver needs.
 */
static pid_t start_peer(struct end *end)
{
	struct zcoll_cqe key;
	struct end *self = end, peer;
	int sockets[2], fd;
	pid_t pid;

	must(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	if (!end->port)
		end_listen(end);
	pid = spawn();
	fd = sockets[!pid];
	close(sockets[!!pid]);
	if (pid) {
		end_accept(end);
	} else {
		peer = end_open();
		must(!end_call(&peer, call_to(HERE, end->port)));
		self = &peer;
	}
	key = end_export(self, 0, READ_BYTES);
	must(write(fd, &key, sizeof(key)) == sizeof(key));
	must(read(fd, &key, sizeof(key)) == sizeof(key));
	close(fd);
	start_reads(self, key);
	if (pid)
		return pid;
	for (;;)
		pause();
}

/* The victim is both reading and being read. */
TEST_F(pair, peer_killed_in_flight)
{
	struct end *a = &self->a;
	long long pinned = counter("pinned_bytes");

	for (int round = 0; round < 3; round++) {
		pid_t pid = start_peer(a);

		usleep(round * 20000);
		kill(pid, SIGKILL);
		ASSERT_EQ(-SIGKILL, reap(pid));
		EXPECT_TRUE(reads_end_in(a, -ECONNRESET));
		EXPECT_EQ(-ECONNRESET, end_establish(a));
		EXPECT_TRUE(counter_reaches("pinned_bytes", pinned));
		EXPECT_TRUE(counter_reaches("keys", 1));
		ASSERT_EQ(0, end_destroy(a));
	}
}

/* Its descriptor lives on in another process, so only the mm's end tells. */
TEST_F(pair, address_space_ends_first)
{
	struct end *a = &self->a;
	int hold[2];
	pid_t pid;

	end_listen(a);
	ASSERT_EQ(0, pipe(hold));
	pid = spawn();
	if (!pid) {
		struct end peer = end_open();
		char byte;

		must(!end_call(&peer, call_to(HERE, a->port)));
		end_export(&peer, 0, PAGE);
		queue_submit(&peer.queue, entry(&peer, ZCOLL_SQE_RECV, 0, 8));
		close(hold[1]);
		_exit(fork() ? 0 : (int)read(hold[0], &byte, 1));
	}
	end_accept(a);
	ASSERT_EQ(0, reap(pid));
	EXPECT_EQ(-ECONNRESET, end_run(a, entry(a, ZCOLL_SQE_RECV, 0, 8)));
	EXPECT_TRUE(counter_reaches("keys", 0));
	EXPECT_TRUE(counter_reaches("pinned_bytes", 2 * END_BYTES));
	EXPECT_EQ(3, counter("contexts"));
	close(hold[1]);
}

TEST_F(pair, nothing_is_written_after_destroy)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	fill(b->buf, READ_BYTES, 1);
	start_reads(a, end_export(b, 0, READ_BYTES));
	ASSERT_EQ(0, end_destroy(a));
	memset(a->buf, 0, READ_BYTES);
	EXPECT_EQ(READS, queue_unread(&a->queue));
	EXPECT_TRUE(reads_end_in(a, -ECANCELED));
	EXPECT_EQ(-ECONNRESET, end_run(b, entry(b, ZCOLL_SQE_RECV, 0, 8)));
	EXPECT_TRUE(zeroed(a->buf, READ_BYTES));
}

TEST_F(pair, cancel_fails_the_connection)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	queue_add(&a->queue, entry(a, ZCOLL_SQE_SEND, 0, 8));
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_RECV, 0, 8));
	ASSERT_EQ(0, queue_cancel(&a->queue, 0, ZCOLL_SQE_RECV));
	EXPECT_EQ(-ECANCELED, end_result(a));
	EXPECT_EQ(-ECANCELED, end_result(a));
	EXPECT_EQ(-ECANCELED, end_establish(a));
	EXPECT_EQ(-ECONNRESET, end_run(b, entry(b, ZCOLL_SQE_SEND, 0, 8)));
}

/* Steps that the device has are waited for, and no more are posted. */
TEST_F(pair, target_deregistered_in_flight)
{
	struct end *a = &self->a, *b = &self->b;

	ends_connect(a, b);
	start_reads(a, end_export(b, 0, READ_BYTES));
	ASSERT_EQ(0, region_deregister(a->rank.fd, a->place));
	for (int i = 0; i < READS; i++) {
		int result = end_result(a);

		EXPECT_TRUE(result == READ_BYTES || result == -ENOENT);
	}
	EXPECT_EQ(0, query(a->rank.fd).pinned_bytes);
	EXPECT_EQ(0, end_establish(a));
}

TEST_HARNESS_MAIN
