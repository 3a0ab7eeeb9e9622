// SPDX-License-Identifier: MIT
/*
 * Fails each allocation and each user copy of each call in turn. The call may only
 * report it, and must then work when it is made again. Needs the debug kernel.
 */
#include <kselftest_harness.h>

#include "../../harness/kmod/end.h"
#include "stress.h"

#define KNOBS "/sys/kernel/debug/"
#define BYTES (4 * PAGE)

/* Each step builds on those before it. */
struct scene {
	int fd, domain;
	char *buf, *huge, *view, *watched;
	uint64_t id;
	struct queue queue;
	uint32_t port, connection, accepted;
	struct zcoll_cqe last;
};

static int fail_nth;
static unsigned int nth;
static bool fired;

static void arm(void)
{
	char text[16];
	int len = snprintf(text, sizeof(text), "%u", nth);

	must(!nth || pwrite(fail_nth, text, len, 0) == len);
}

/* What is left of the count is 0 if the fault has happened. */
static int disarm(int result)
{
	char text[16] = "";
	ssize_t len;

	if (!nth)
		return result;
	/* This read copies too, so it may be what takes the fault. */
	len = pread(fail_nth, text, sizeof(text) - 1, 0);
	fired = len > 0 && text[0] == '0';
	while (pwrite(fail_nth, "0", 1, 0) != 1)
		;
	nth = 0;
	return result;
}

static int faulty(int fd, unsigned long code, void *arg)
{
	arm();
	return disarm(command(fd, code, arg));
}

static int faulty_map(void *result, size_t length, int prot, int fd,
		      uint64_t offset)
{
	void *start;

	arm();
	start = mmap(NULL, length, prot, MAP_SHARED, fd, (off_t)offset);
	memcpy(result, &start, sizeof(start));
	return disarm(start == MAP_FAILED ? -errno : 0);
}

static int open_device(struct scene *s)
{
	arm();
	s->fd = open("/dev/zcoll", O_RDWR);
	return disarm(s->fd < 0 ? -errno : 0);
}

static int ask(struct scene *s)
{
	return faulty(
		s->fd, ZCOLL_IOC_QUERY,
		&(struct zcoll_query){ .size = sizeof(struct zcoll_query) });
}

static int create_domain(struct scene *s)
{
	struct zcoll_domain_create arg = { .size = sizeof(arg) };
	int err = faulty(s->fd, ZCOLL_IOC_DOMAIN_CREATE, &arg);

	s->domain = err ? -1 : arg.domain_fd;
	return err;
}

static int join(struct scene *s)
{
	struct zcoll_domain_join arg = { .size = sizeof(arg),
					 .domain_fd = s->domain };

	return faulty(s->fd, ZCOLL_IOC_DOMAIN_JOIN, &arg);
}

static int add_region(struct scene *s, const char *buf, uint32_t flags)
{
	struct zcoll_region_register arg = { .size = sizeof(arg),
					     .flags = flags,
					     .addr = (uintptr_t)buf,
					     .length = BYTES };
	int err = faulty(s->fd, ZCOLL_IOC_REGION_REGISTER, &arg);

	s->id = arg.id;
	return err;
}

static int watch_untouched(struct scene *s)
{
	return add_region(s, s->watched, ZCOLL_REGISTER_WATCH);
}

static int pin_huge(struct scene *s)
{
	return add_region(s, s->huge, 0);
}

static int pin_untouched(struct scene *s)
{
	return add_region(s, s->buf, 0);
}

static int check(struct scene *s)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = s->id };

	return faulty(s->fd, ZCOLL_IOC_REGION_CHECK, &arg);
}

static int check_watch(struct scene *s)
{
	must(!mprotect(s->watched, BYTES, PROT_READ));
	must(!mprotect(s->watched, BYTES, PROT_RW));
	return check(s);
}

static int map_region(struct scene *s)
{
	return faulty_map(&s->view, BYTES, PROT_READ, s->domain, s->id);
}

static int populate_view(struct scene *s)
{
	struct zcoll_populate arg = { .size = sizeof(arg),
				      .addr = (uintptr_t)s->view,
				      .length = BYTES };

	return faulty(s->fd, ZCOLL_IOC_POPULATE, &arg);
}

static int set_up_ring(struct scene *s)
{
	s->queue.fd = s->fd;
	s->queue.setup =
		(struct zcoll_ring_setup){ .size = sizeof(s->queue.setup),
					   .sq_entries = 64,
					   .cq_entries = 64 };
	return faulty(s->fd, ZCOLL_IOC_RING_SETUP, &s->queue.setup);
}

static int map_ring(struct scene *s)
{
	const struct zcoll_ring_setup *setup = &s->queue.setup;
	char *memory;
	int err = faulty_map(&memory, setup->bytes, PROT_RW, s->fd, 0);

	if (err)
		return err;
	s->queue.indices = (void *)memory;
	s->queue.sqes = (void *)(memory + setup->sq_offset);
	s->queue.cqes = (void *)(memory + setup->cq_offset);
	return 0;
}

/* Entries that a failed doorbell has left are rung for again. */
static int run_chain(struct scene *s, const struct zcoll_sqe *chain, size_t nr)
{
	struct zcoll_ring_submit arg = { .size = sizeof(arg) };
	int err;

	if (s->queue.indices->sq_head == s->queue.indices->sq_tail)
		for (size_t i = 0; i < nr; i++)
			queue_add(&s->queue, chain[i]);
	err = faulty(s->fd, ZCOLL_IOC_RING_SUBMIT, &arg);
	if (err)
		return err;
	for (size_t i = 0; i < nr; i++) {
		struct zcoll_cqe cqe = queue_wait(&s->queue);

		if (cqe.result < 0)
			err = err ?: cqe.result;
		else
			s->last = cqe;
	}
	return err;
}

static int submit(struct scene *s)
{
	static const struct zcoll_trace_record record = { .size = 1 };
	const struct zcoll_sqe chain[] = {
		{ .opcode = ZCOLL_SQE_TRACE,
		  .flags = ZCOLL_SQE_LINK,
		  .length = sizeof(record),
		  .value = (uintptr_t)&record },
		{ .opcode = ZCOLL_SQE_COPY,
		  .flags = ZCOLL_SQE_LINK,
		  .length = PAGE,
		  .local = s->id + PAGE,
		  .remote = s->id },
		{ .opcode = ZCOLL_SQE_SIGNAL,
		  .local = s->id + 2 * PAGE,
		  .value = 1 },
	};
	int err;

	fill(s->buf, PAGE, s->queue.indices->sq_head);
	err = run_chain(s, chain, ARRAY_SIZE(chain));
	must(err || !memcmp(s->view, s->view + PAGE, PAGE));
	return err;
}

static int cancel(struct scene *s)
{
	struct zcoll_ring_cancel arg = { sizeof(arg), ZCOLL_CANCEL_ALL, 0 };

	return faulty(s->fd, ZCOLL_IOC_RING_CANCEL, &arg);
}

static int listen_for_calls(struct scene *s)
{
	struct zcoll_rdma_listen arg = { .size = sizeof(arg) };
	int err;

	memcpy(arg.secret, SECRET, sizeof(arg.secret));
	err = faulty(s->fd, ZCOLL_IOC_RDMA_LISTEN, &arg);
	s->port = arg.port;
	return err;
}

static int call(struct scene *s)
{
	struct zcoll_rdma_connect arg = call_to(HERE, s->port);
	int err = faulty(s->fd, ZCOLL_IOC_RDMA_CONNECT, &arg);

	s->connection = arg.connection;
	return err;
}

static int answer(struct scene *s)
{
	int err;

	/* So that the call is there, and the doorbell admits it. */
	usleep(20000);
	err = run_chain(s, &(struct zcoll_sqe){ .opcode = ZCOLL_SQE_ACCEPT },
			1);
	s->accepted = s->last.key;
	return err;
}

static int export(struct scene *s)
{
	struct zcoll_sqe sqe = { .opcode = ZCOLL_SQE_ESTABLISH,
				 .connection = s->accepted };

	if (s->queue.indices->sq_head == s->queue.indices->sq_tail)
		must(!queue_run(&s->queue, sqe).result);
	sqe.opcode = ZCOLL_SQE_EXPORT;
	sqe.local = s->id;
	sqe.length = PAGE;
	return run_chain(s, &sqe, 1);
}

static int read_remote(struct scene *s)
{
	const struct zcoll_sqe sqe = { .opcode = ZCOLL_SQE_READ,
				       .length = 2 * PAGE,
				       .local = s->id + 2 * PAGE,
				       .remote = s->last.value,
				       .connection = s->connection,
				       .key = s->last.key };
	int err = run_chain(s, &sqe, 1);

	must(err || !memcmp(s->view, s->view + 2 * PAGE, 2 * PAGE));
	return err;
}

static int hang_up(struct scene *s)
{
	struct zcoll_rdma_destroy arg = { .size = sizeof(arg),
					  .connection = s->connection };

	return faulty(s->fd, ZCOLL_IOC_RDMA_DESTROY, &arg);
}

static int unpin(struct scene *s)
{
	struct zcoll_region_id arg = { .size = sizeof(arg), .id = s->id };

	return faulty(s->fd, ZCOLL_IOC_REGION_DEREGISTER, &arg);
}

#define STEP(run)         \
	{                 \
#run, run \
	}

static const struct step {
	const char *name;
	int (*run)(struct scene *s);
} steps[] = {
	STEP(open_device),
	STEP(ask),
	STEP(create_domain),
	STEP(join),
	STEP(watch_untouched),
	STEP(check_watch),
	STEP(pin_huge),
	STEP(pin_untouched),
	STEP(check),
	STEP(map_region),
	STEP(populate_view),
	STEP(set_up_ring),
	STEP(map_ring),
	STEP(submit),
	STEP(cancel),
	STEP(listen_for_calls),
	STEP(call),
	STEP(answer),
	STEP(export),
	STEP(read_remote),
	STEP(hang_up),
	STEP(unpin),
};

static void strike(const struct scene *s)
{
	if (s->queue.indices)
		queue_close(&s->queue);
	if (s->view)
		munmap(s->view, BYTES);
	munmap(s->buf - PAGE, BYTES + 2 * PAGE);
	munmap(s->watched - PAGE, BYTES + 2 * PAGE);
	close(s->domain);
	close(s->fd);
}

/* Runs the whole scene, with fault @n in each step that has not run out of them. */
static void play(char *huge, unsigned int n, unsigned int *faults,
		 unsigned int *reported)
{
	struct scene scene = { .buf = pages_alloc(BYTES),
			       .watched = pages_alloc(BYTES),
			       .huge = huge };

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int err;

		nth = faults[i] == n - 1 ? n : 0;
		fired = false;
		err = steps[i].run(&scene);
		faults[i] += fired;
		reported[i] += !!err;
		if (err && (!fired || (err != -ENOMEM && err != -EFAULT) ||
			    (err = steps[i].run(&scene)))) {
			dprintf(STDERR_FILENO, "# %s, fault %u: error %d\n",
				steps[i].name, n, err);
			_exit(1);
		}
	}
	strike(&scene);
}

static void open_knobs(void)
{
	static const char *const settings[][2] = {
		{ KNOBS "failslab/ignore-gfp-wait", "N" },
		{ KNOBS "failslab/verbose", "0" },
		{ KNOBS "fail_page_alloc/ignore-gfp-wait", "N" },
		{ KNOBS "fail_page_alloc/ignore-gfp-highmem", "N" },
		{ KNOBS "fail_page_alloc/min-order", "0" },
		{ KNOBS "fail_page_alloc/verbose", "0" },
		{ KNOBS "fail_usercopy/verbose", "0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		must(!file_write(settings[i][0], settings[i][1]));
}

TEST(each_fault_of_each_call)
{
	unsigned int faults[ARRAY_SIZE(steps)] = { 0 },
		     reported[ARRAY_SIZE(steps)] = { 0 };
	char *huge = thp_alloc(HUGE_PAGE);
	long long pins = kernel_pins();
	bool more = true;

	ASSERT_NE(NULL, huge);
	open_knobs();
	fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	ASSERT_GE(fail_nth, 0);
	for (unsigned int n = 1; more; n++) {
		play(huge, n, faults, reported);
		more = false;
		for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
			more |= faults[i] == n;
	}
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		TH_LOG("%s: %u faults, %u reported", steps[i].name, faults[i],
		       reported[i]);
		EXPECT_GT(reported[i], 0);
	}
	EXPECT_TRUE(rdma_idle());
	EXPECT_EQ(pins, kernel_pins());
	EXPECT_TRUE(nobody_stuck());
}

TEST_HARNESS_MAIN
