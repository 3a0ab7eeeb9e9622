// SPDX-License-Identifier: MIT
#include <dlfcn.h>
#include <stdlib.h>

#include "audit.h"

struct checker *seen;
static size_t forgotten;

void *audit_open(const char *file, int flags)
{
	void *library = dlopen(file, RTLD_NOW | flags);

	if (!library)
		FAIL_RANK("%s", dlerror());
	seen = dlsym(library, "checker");
	CHECK(seen);
	seen->first_mask = ALL_BUT_CONTROL;
	return library;
}

void audit_v5(struct rank *r)
{
	audit_open("libnccl-profiler-five.so", 0);
	CHECK_OK(setenv("ZCOLL_PROFILER_PLUGIN", "five", 1));
}

void audit_v6(struct rank *r)
{
	audit_open("libnccl-profiler-six.so", 0);
	CHECK_OK(setenv("ZCOLL_PROFILER_PLUGIN", "six", 1));
}

void audit_v7(struct rank *r)
{
	audit_open("libnccl-profiler-seven.so", 0);
	CHECK_OK(setenv("ZCOLL_PROFILER_PLUGIN", "seven", 1));
}

void audit_v8(struct rank *r)
{
	audit_open("libnccl-profiler-eight.so", 0);
	CHECK_OK(setenv("ZCOLL_PROFILER_PLUGIN", "eight", 1));
}

void audit_forget(void)
{
	forgotten = load_acquire(&seen->nr_records);
}

const struct record *audit_next(const struct record *record, unsigned int types)
{
	const struct record *end =
		seen->records + load_acquire(&seen->nr_records);

	for (record = record ? record + 1 : seen->records + forgotten;
	     record < end; record++)
		if (record->event.type & types)
			return record;
	return NULL;
}

int audit_count(unsigned int types)
{
	int nr = 0;

	for_each_record(record, types)
		nr++;
	return nr;
}

const struct record *audit_only(unsigned int type)
{
	if (audit_count(type) != 1)
		FAIL_RANK("%d events of type %#x", audit_count(type), type);
	return audit_next(NULL, type);
}

unsigned int audit_types(void)
{
	unsigned int types = 0;

	for_each_record(record, EVERYTHING)
		types |= record->event.type;
	return types;
}

void audit_finish(struct rank *r)
{
	zcoll_destroy(r->comm);
	r->comm = NULL;
	CHECK_GE(seen->nr_inits, 1);
	for (int i = 0; i < seen->nr_inits; i++)
		CHECK(seen->contexts[i].finalized);
}

static void pass_message(struct rank *r, size_t bytes)
{
	struct buffer buf = buffer_alloc(MEM_MALLOC, bytes, 0);
	size_t count = bytes / sizeof(float);

	if (!r->rank) {
		values_fill(buf.data, count, 0, 1);
		CHECK_OK(zcoll_send(r->comm, buf.data, count, ZCOLL_F32, 1, 0,
				    NULL));
	} else {
		CHECK_OK(zcoll_recv(r->comm, buf.data, count, ZCOLL_F32, 0, 0,
				    NULL, NULL));
		CHECK_VALUES(buf.data, count, 0, 1);
	}
	buffer_free(&buf);
}

size_t audit_message(struct rank *r, size_t bytes, int64_t id)
{
	const struct record *op;
	size_t requested = 0;

	check_context("a message of %zu bytes", bytes);
	audit_forget();
	pass_message(r, bytes);
	op = audit_only(NCCL_PROXY_OP);
	CHECK(op->stopped && op->event.parent == audit_only(NCCL_P2P));
	CHECK_EQ(op->event.op.peer, !r->rank);
	CHECK_EQ(op->event.op.is_send, !r->rank);
	CHECK_EQ(op->bytes, bytes);
	for_each_record(step, NCCL_PROXY_STEP)
		CHECK_EQ(step->nr_states, 3);
	for_each_record(request, NCCL_NET_PLUGIN) {
		CHECK_EQ(request->event.net.id, id);
		requested += id == NCCL_NET_IB_V1 ? request->ib.len :
						    request->socket.len;
	}
	return requested;
}
