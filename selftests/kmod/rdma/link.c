// SPDX-License-Identifier: MIT
/* Two guests: data over a real link, and then its loss. Node 1 calls node 0. */
#include <arpa/inet.h>
#include <kselftest_harness.h>

#include "../../harness/kmod/end.h"

#define READ_BYTES MIB

static int node;

/* Returns when the other node has called it too, and @word has taken effect. */
static void meet(const char *word)
{
	const char *path = getenv("VM_CONTROL");
	char byte = 0;
	int fd;

	must(path);
	fd = open(path, O_RDWR);
	must(fd >= 0);
	if (word && !node)
		must(dprintf(fd, "%s\n", word) > 0);
	must(dprintf(fd, "sync\n") > 0);
	while (byte != '\n')
		must(read(fd, &byte, 1) == 1);
	close(fd);
}

/* Gives the other node @bytes of @mine, and takes as many of its. */
static void swap(const void *mine, void *theirs, size_t bytes)
{
	struct sockaddr_in root = { .sin_family = AF_INET };
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1, peer = fd;

	root.sin_port = htons(7701);
	must(inet_pton(AF_INET, "10.77.0.1", &root.sin_addr) == 1);
	if (!node) {
		must(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on,
				 sizeof(on)));
		must(!bind(fd, (void *)&root, sizeof(root)) && !listen(fd, 1));
	}
	meet(NULL);
	if (node)
		must(!connect(fd, (void *)&root, sizeof(root)));
	else
		peer = accept(fd, NULL, NULL);
	must(write(peer, mine, bytes) == (ssize_t)bytes);
	must(recv(peer, theirs, bytes, MSG_WAITALL) == (ssize_t)bytes);
	if (peer != fd)
		close(peer);
	close(fd);
}

/* Returns an entry that reads the other node's data. */
static struct zcoll_sqe join(struct end *end, const char *address)
{
	struct zcoll_cqe mine, theirs;
	uint32_t port;

	swap(&end->port, &port, sizeof(port));
	if (node)
		must(!end_call(end, call_to(address, port)));
	else
		end_accept(end);
	mine = end_export(end, 0, READ_BYTES);
	swap(&mine, &theirs, sizeof(mine));
	return read_entry(end, READ_BYTES, theirs);
}

TEST(cut_and_mended)
{
	const char *rank = getenv("ZCOLL_RANK");
	struct end end = end_open();
	struct zcoll_sqe read;

	must(rank);
	node = !strcmp(rank, "1");
	fill(end.buf, READ_BYTES, node);
	end_listen(&end);
	read = join(&end, HERE);
	EXPECT_EQ(READ_BYTES, end_run(&end, read));
	EXPECT_TRUE(filled(end.buf + READ_BYTES, READ_BYTES, !node));

	meet(NULL);
	meet("cut");
	queue_add(&end.queue, entry(&end, ZCOLL_SQE_RECV, 2 * READ_BYTES, 8));
	EXPECT_EQ(-ETIMEDOUT, end_run(&end, read));
	EXPECT_EQ(-ETIMEDOUT, end_result(&end));
	EXPECT_EQ(0, end_destroy(&end));
	meet(NULL);
	meet("mend");

	memset(end.buf + READ_BYTES, 0, READ_BYTES);
	EXPECT_EQ(READ_BYTES, end_run(&end, join(&end, HERE6)));
	EXPECT_TRUE(filled(end.buf + READ_BYTES, READ_BYTES, !node));
	meet(NULL);
	end_close(&end);
	EXPECT_TRUE(rdma_idle());
}

TEST_HARNESS_MAIN
