// SPDX-License-Identifier: MIT
/* Path ofi on provider verbs, between two guests that have the module. */
#include <signal.h>
#include <sys/mman.h>

#include "transport/ofi/ofi.h"

#include "../../harness/net/site.h"
#include "../../harness/selftest.h"

#define BYTES (512 * KIB)

static struct fi_ops_mr real_ops;
static size_t nr_registered;

static int count_reg(struct fid *domain, const void *buf, size_t len,
		     uint64_t access, uint64_t offset, uint64_t key,
		     uint64_t flags, struct fid_mr **mr, void *context)
{
	nr_registered += !!(access & (FI_READ | FI_REMOTE_READ));
	return real_ops.reg(domain, buf, len, access, offset, key, flags, mr,
			    context);
}

static void count_registrations(void)
{
	static struct fi_ops_mr ops;

	zcoll_lock(&zcoll_ofi_lock);
	real_ops = ops = *zcoll_ofi.domain->mr;
	ops.reg = count_reg;
	zcoll_ofi.domain->mr = &ops;
	zcoll_unlock(&zcoll_ofi_lock);
}

static void *map(void *where)
{
	void *ptr = mmap(where, BYTES, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | (where ? MAP_FIXED : 0),
			 -1, 0);

	CHECK(ptr != MAP_FAILED);
	return ptr;
}

static void check_read(struct rank *r, float *data, unsigned int iter)
{
	struct zcoll_stats delta = site_transfer(r->comm, data, BYTES, iter);

	CHECK_EQ(delta.bytes[ZCOLL_PATH_OFI], r->rank ? BYTES : 0);
	CHECK_EQ(delta.staged, 0);
}

static void reuse(struct rank *r)
{
	char code[32];
	float *data = map(NULL);
	size_t warm;

	memcpy(code, (void *)munmap, sizeof(code));
	CHECK_OK(zcoll_init(&r->comm, NULL));
	CHECK(!strcmp(zcoll_ofi.info->fabric_attr->prov_name, "verbs;ofi_rxm"));
	count_registrations();
	for (unsigned int iter = 0; iter < 3; iter++)
		check_read(r, data, iter);
	warm = nr_registered;
	CHECK(warm);
	for (unsigned int iter = 3; iter < 6; iter++)
		check_read(r, data, iter);
	CHECK_EQ(nr_registered, warm);

	/* Other pages at the same address, at both ends. */
	check_read(r, map(data), 6);
	CHECK(nr_registered > warm);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, BYTES / 2, 0);

	/* libfabric's own cache would have patched it. */
	CHECK(!memcmp(code, (void *)munmap, sizeof(code)));
}

TEST(a_warm_send_registers_nothing_and_a_remapped_one_is_right)
{
	RUN_SITE(.paths = { "ofi", "ofi" }, .no_init = true, .body = reuse);
}

static void survive(struct rank *r)
{
	struct zcoll_comm *smaller;
	struct sum sum = sum_make(r, r->comm, BYTES / 2, 0);

	CHECK_OK(sum_call(&sum, NULL));
	if (r->rank == 2) {
		sum_start(&sum);
		raise(SIGKILL);
	}
	while (!sum_call(&sum, NULL))
		;
	CHECK_MESSAGE("rank 2");
	sum_free(&sum);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	CHECK_OK(zcoll_destroy(r->comm));
	r->comm = smaller;
	CHECK_EQ(zcoll_size(smaller), 3);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, BYTES / 2, 1);
}

TEST(survivors_of_a_death_shrink_and_go_on)
{
	RUN_SITE(.paths = { "ofi", "ofi" }, .ranks_each = 2, .body = survive,
		 .job.killed = site_node ? RANK_BIT(0) : 0);
}

TEST_HARNESS_MAIN
