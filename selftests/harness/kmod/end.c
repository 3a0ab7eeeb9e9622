// SPDX-License-Identifier: MIT
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "end.h"

#define RING_ENTRIES 2048

struct end end_open(void)
{
	struct end end = { .rank = rank_join(domain_create()) };

	end.queue = queue_open(end.rank.fd, RING_ENTRIES, RING_ENTRIES);
	end.buf = pages_alloc(END_BYTES);
	end.place = region_register(end.rank.fd, end.buf, END_BYTES).id;
	return end;
}

void end_close(const struct end *end)
{
	queue_close(&end->queue);
	rank_close(&end->rank);
	must(!close(end->rank.domain));
}

void end_listen(struct end *end)
{
	struct zcoll_rdma_listen arg = { .size = sizeof(arg) };

	memcpy(arg.secret, SECRET, sizeof(arg.secret));
	must(!command(end->rank.fd, ZCOLL_IOC_RDMA_LISTEN, &arg));
	end->port = arg.port;
}

struct zcoll_rdma_connect call_to(const char *address, uint32_t port)
{
	struct zcoll_rdma_connect call = {
		.size = sizeof(call),
		.caller = CALLER,
		.port = port,
	};

	must(inet_pton(AF_INET6, address, call.address) == 1);
	memcpy(call.secret, SECRET, sizeof(call.secret));
	return call;
}

int end_call(struct end *end, struct zcoll_rdma_connect call)
{
	int err = command(end->rank.fd, ZCOLL_IOC_RDMA_CONNECT, &call);

	if (!err)
		end->connection = call.connection;
	return err;
}

int end_establish(const struct end *end)
{
	return end_run(end, (struct zcoll_sqe){
				    .opcode = ZCOLL_SQE_ESTABLISH,
				    .connection = end->connection,
			    });
}

uint64_t end_accept(struct end *end)
{
	struct zcoll_sqe accept = { .opcode = ZCOLL_SQE_ACCEPT };
	struct zcoll_cqe cqe = queue_run(&end->queue, accept);

	must(!cqe.result);
	end->connection = cqe.key;
	return cqe.value;
}

int end_destroy(const struct end *end)
{
	struct zcoll_rdma_destroy arg = {
		.size = sizeof(arg),
		.connection = end->connection,
	};

	return command(end->rank.fd, ZCOLL_IOC_RDMA_DESTROY, &arg);
}

void ends_connect(struct end *a, struct end *b)
{
	if (!b->port)
		end_listen(b);
	must(!end_call(a, call_to(HERE, b->port)));
	must(end_accept(b) == CALLER);
	must(!end_establish(a));
	must(!end_establish(b));
}

struct zcoll_sqe entry(const struct end *end, int opcode, size_t offset,
		       uint32_t length)
{
	return (struct zcoll_sqe){
		.opcode = opcode,
		.length = length,
		.user_data = opcode,
		.local = end->place + offset,
		.connection = end->connection,
	};
}

struct zcoll_sqe read_entry(const struct end *end, size_t offset,
			    struct zcoll_cqe export)
{
	struct zcoll_sqe sqe =
		entry(end, ZCOLL_SQE_READ, offset, export.result);

	sqe.key = export.key;
	sqe.remote = export.value;
	return sqe;
}

struct zcoll_cqe end_export(const struct end *end, size_t offset,
			    uint32_t length)
{
	struct zcoll_cqe cqe = queue_run(
		&end->queue, entry(end, ZCOLL_SQE_EXPORT, offset, length));

	must(cqe.result > 0 && (uint32_t)cqe.result <= length);
	return cqe;
}

int end_run(const struct end *end, struct zcoll_sqe sqe)
{
	return queue_run(&end->queue, sqe).result;
}

int end_result(const struct end *end)
{
	return queue_wait(&end->queue).result;
}

bool ends_talk(const struct end *from, const struct end *to)
{
	static unsigned int seed;

	fill(from->buf, 64, ++seed);
	queue_submit(&to->queue, entry(to, ZCOLL_SQE_RECV, 0, 100));
	return end_run(from, entry(from, ZCOLL_SQE_SEND, 0, 64)) == 64 &&
	       end_result(to) == 64 && filled(to->buf, 64, seed);
}

void set_key_pages(unsigned int pages)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", pages);
	must(!file_write("/sys/module/zcoll/parameters/test_key_pages", text));
}

void shim_load(void)
{
	must(!access(SHIM, F_OK) || !module_load("RDMA_SHIM_PATH"));
}

void shim_set(const char *parameter, size_t value)
{
	char path[128], text[32];

	snprintf(path, sizeof(path), SHIM "%s", parameter);
	snprintf(text, sizeof(text), "%zu", value);
	must(!file_write(path, text));
}

void shell(const char *line)
{
	pid_t pid = spawn();

	if (!pid) {
		execl("/bin/sh", "sh", "-ec", line, NULL);
		_exit(127);
	}
	must(!reap(pid));
}

bool rdma_idle(void)
{
	return module_idle() && counter_reaches("connections", 0) &&
	       counter_reaches("keys", 0) && counter_reaches("requests", 0);
}
