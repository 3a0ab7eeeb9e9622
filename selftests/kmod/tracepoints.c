// SPDX-License-Identifier: MIT
/* The module's tracepoints, as tracefs shows them, and ZCOLL_SQE_TRACE. */
#include <fnmatch.h>
#include <stdlib.h>

#include <kselftest_harness.h>

#include "../harness/kmod/end.h"

#define TRACEFS "/sys/kernel/tracing/"
#define EVENTS TRACEFS "events/zcoll/"
#define ALL_SWITCHES 0xf

_Static_assert(sizeof(struct zcoll_trace_record) == 224, "ABI");

/* clang-format off */
FIXTURE(traced) {
	struct end end;
	struct zcoll_trace_record record;
};
/* clang-format on */

static void enable(const char *file, bool on)
{
	must(!file_write(file, on ? "1" : "0"));
}

/* How many lines of the trace end in @pattern. */
static int seen(const char *pattern)
{
	FILE *trace = fopen(TRACEFS "trace", "r");
	char line[1024], whole[512];
	int count = 0;

	must(trace);
	snprintf(whole, sizeof(whole), "*%s\n", pattern);
	while (fgets(line, sizeof(line), trace))
		count += !fnmatch(whole, line, 0);
	fclose(trace);
	return count;
}

FIXTURE_SETUP(traced)
{
	close(open(TRACEFS "trace", O_WRONLY | O_TRUNC));
	enable(TRACEFS "tracing_on", true);
	enable(EVENTS "enable", true);
	self->end = end_open();
	self->record = (struct zcoll_trace_record){
		.tracepoint = ZCOLL_TRACEPOINT_COLLECTIVE_END,
		.size = 1,
	};
}

FIXTURE_TEARDOWN(traced)
{
	end_close(&self->end);
	enable(EVENTS "enable", false);
	EXPECT_EQ(0, seen("=0xffff????????????*"));
}

static struct zcoll_sqe trace_entry(const void *record, uint32_t length)
{
	return (struct zcoll_sqe){ .opcode = ZCOLL_SQE_TRACE,
				   .value = (uintptr_t)record,
				   .length = length };
}

static int hand_over(const struct end *end, struct zcoll_trace_record record)
{
	return end_run(end, trace_entry(&record, sizeof(record)));
}

TEST_F(traced, switches_and_records)
{
	const struct zcoll_status *status = self->end.rank.status;
	struct zcoll_trace_record record = {
		.tracepoint = ZCOLL_TRACEPOINT_COLLECTIVE_END,
		.error = -5,
		.communicator = 0xabc,
		.sequence = 1,
		.bytes = 2,
		.duration_ns = 7,
		.waited_ns = 6,
		.rank = 3,
		.size = 4,
		.peer = -1,
		.operation = "a b=c\n\033\377",
		.algorithm = "ring\0hidden",
		.label = "%s",
	};

	memset(record.path, 'p', sizeof(record.path));
	EXPECT_TRUE(query(self->end.rank.fd).features & ZCOLL_FEATURE_TRACE);
	EXPECT_EQ(ALL_SWITCHES, status->tracing);
	EXPECT_EQ(0, hand_over(&self->end, record));

	enable(EVENTS "zcoll_collective_end/enable", false);
	EXPECT_EQ(ALL_SWITCHES & ~(1 << record.tracepoint), status->tracing);
	EXPECT_EQ(0, hand_over(&self->end, record));
	enable(EVENTS "enable", false);
	EXPECT_EQ(0, status->tracing);
	enable(EVENTS "zcoll_message_begin/enable", true);
	EXPECT_EQ(1 << ZCOLL_TRACEPOINT_MESSAGE_BEGIN, status->tracing);

	EXPECT_EQ(1, seen("zcoll_collective_end: communicator=0xabc sequence=1 "
			  "rank=3 size=4 operation=a_b_c___ bytes=2 peer=-1 "
			  "algorithm=ring label=%s "
			  "path=ppppppppppppppppppppppppppppppp error=-5 "
			  "duration_ns=7 waited_ns=6"));
	EXPECT_EQ(0, seen("opcode=trace*"));
}

#define EXPECT_REFUSED(err, field, value)                     \
	do {                                                  \
		struct zcoll_trace_record bad = self->record; \
                                                              \
		bad.field = value;                            \
		EXPECT_EQ(err, hand_over(&self->end, bad));   \
	} while (0)

TEST_F(traced, bad_entries)
{
	const uint32_t size = sizeof(self->record);
	struct end *end = &self->end;
	char *page = pages_alloc(PAGE);
	struct zcoll_sqe sqe = trace_entry(page, size);

	EXPECT_REFUSED(-EOPNOTSUPP, tracepoint, 4);
	EXPECT_REFUSED(-EOPNOTSUPP, __reserved, 1);
	EXPECT_REFUSED(-EINVAL, rank, 1);
	EXPECT_REFUSED(-EINVAL, error, 1);
	EXPECT_REFUSED(-EINVAL, error, -4096);
	memcpy(page, &self->record, size);
	page[size + 8] = 1;
	EXPECT_EQ(-EINVAL, end_run(end, trace_entry(page, 0)));
	EXPECT_EQ(-EINVAL, end_run(end, trace_entry(page, size - 1)));
	EXPECT_EQ(-E2BIG, end_run(end, trace_entry(page, size + 9)));
	EXPECT_EQ(-E2BIG, end_run(end, trace_entry(page, PAGE + 1)));
	EXPECT_EQ(-EFAULT, end_run(end, trace_entry(NULL, size)));
	EXPECT_EQ(-EFAULT, end_run(end, trace_entry(page + PAGE - 8, size)));
	sqe.local = end->place;
	EXPECT_EQ(-EOPNOTSUPP, end_run(end, sqe));
	EXPECT_EQ(0, seen("zcoll_collective_*"));
	EXPECT_EQ(12, seen("zcoll_ring_complete: * opcode=trace result=-*"));

	EXPECT_EQ(0, end_run(end, trace_entry(page, size + 8)));
	EXPECT_EQ(1, seen("zcoll_collective_end: *"));
}

/* An engine completes the copy, so a worker starts what is linked to it. */
TEST_F(traced, regions_and_copies)
{
	struct end *end = &self->end;
	char *page = pages_alloc(PAGE);
	struct region region = region_register(end->rank.fd, page, PAGE);

	queue_add(&end->queue, (struct zcoll_sqe){ .opcode = ZCOLL_SQE_COPY,
						   .flags = ZCOLL_SQE_LINK,
						   .user_data = 0x77,
						   .local = region.id,
						   .remote = end->place,
						   .length = 1024 + 3 });
	queue_submit(&end->queue,
		     trace_entry(&self->record, sizeof(self->record)));
	EXPECT_EQ(1027, end_result(end));
	EXPECT_EQ(-EINVAL, end_result(end));
	must(!madvise(page, PAGE, MADV_DONTNEED) && !munmap(page, PAGE));
	EXPECT_EQ(0, region_deregister(end->rank.fd, region.id));

	EXPECT_EQ(1, seen("zcoll_region_pin: * bytes=4096"));
	EXPECT_EQ(1, seen("zcoll_region_stale: * bytes=4096"));
	EXPECT_EQ(1, seen("zcoll_region_unpin: * bytes=4096"));
	EXPECT_EQ(1, seen("zcoll_ring_setup: *"));
	EXPECT_EQ(
		1,
		seen("zcoll_ring_submit: *=0x77 opcode=copy flags=0x1 bytes=1027"));
	EXPECT_EQ(1,
		  seen("zcoll_ring_complete: *=0x77 opcode=copy result=1027"));
	EXPECT_EQ(
		1,
		seen("zcoll_dma_submit: *=0x77 * offset=0 bytes=1024 error=0"));
	EXPECT_EQ(
		1,
		seen("zcoll_dma_complete: *=0x77 * offset=0 bytes=1024 error=0"));
	EXPECT_EQ(1, seen("zcoll_dma_fallback: *=0x77 offset=1024 bytes=3"));
}

TEST_F(traced, connections)
{
	struct end *a = &self->end, b = end_open();

	ends_connect(a, &b);
	EXPECT_TRUE(ends_talk(a, &b));
	EXPECT_EQ(100, end_run(a, read_entry(a, 0, end_export(&b, 0, 100))));
	queue_submit(&a->queue, entry(a, ZCOLL_SQE_RECV, 0, 1));
	EXPECT_EQ(0, end_destroy(a));
	EXPECT_EQ(-ECANCELED, end_result(a));
	end_close(&b);

	EXPECT_EQ(1, seen("zcoll_rdma_establish: * connection=1 passive=0"));
	EXPECT_EQ(1, seen("zcoll_rdma_establish: * connection=1 passive=1"));
	EXPECT_EQ(
		1,
		seen("zcoll_rdma_post: * opcode=send work_requests=1 error=0"));
	EXPECT_EQ(1, seen("zcoll_rdma_complete: * opcode=export * error=0"));
	EXPECT_EQ(1, seen("zcoll_rdma_complete: * opcode=read * error=0"));
	EXPECT_EQ(1, seen("zcoll_rdma_complete: * opcode=recv * error=-125"));
	EXPECT_EQ(2, seen("zcoll_rdma_close: * connection=1 error=-*"));
}

TEST_HARNESS_MAIN
