// SPDX-License-Identifier: MIT
/* With the module loaded but its device out of reach, jobs work and can say why. */
#include "../harness/selftest.h"
#include "../harness/guest.h"
#include "sums.h"

FIXTURE(device)
{
	struct job job;
};

/* @ranks get the device with @mode, or not at all; then the reason and remedy. */
FIXTURE_VARIANT(device)
{
	uint64_t ranks;
	mode_t mode;
	const char *reason;
	const char *remedy;
};

FIXTURE_VARIANT_ADD(device, missing){ ALL_RANKS, 0, "No such file",
				      "into the container" };

FIXTURE_VARIANT_ADD(device, forbidden){ ALL_RANKS, 0600, "Permission denied",
					"udev rule" };

FIXTURE_VARIANT_ADD(device, seen_by_rank_0_only){ ~RANK_BIT(0), 0,
						  "No such file",
						  "into the container" };

FIXTURE_VARIANT_ADD(device, seen_by_rank_1_only){ ~RANK_BIT(1), 0,
						  "No such file",
						  "into the container" };

FIXTURE_VARIANT_ADD(device, forbidden_to_rank_2){ RANK_BIT(2), 0600,
						  "Permission denied",
						  "udev rule" };

static void hide_device(struct rank *r)
{
	const FIXTURE_VARIANT(device) *device = r->arg;

	if (device->ranks & RANK_BIT(r->rank))
		private_dev(device->mode);
	become_user(SOME_USER);
}

FIXTURE_SETUP(device)
{
	self->job = (struct job){ .size = 3,
				  .before_init = hide_device,
				  .arg = variant };
}

FIXTURE_TEARDOWN(device)
{
	check_module_idle();
}

static void fall_back(struct rank *r)
{
	const FIXTURE_VARIANT(device) *device = r->arg;

	CHECK_NEW_SUM_BY(r->comm, MEM_MALLOC, MIB, ZCOLL_PATH_SHM);
	CHECK_NEW_SUM_BY(r->comm, MEM_ZCOLL, MIB, ZCOLL_PATH_MAP);
	CHECK_EQ(module_stat("pinned_bytes"), 0);
	if (!(device->ranks & RANK_BIT(r->rank)))
		check_info("pin", "yes", "through the module", NULL);
	else if (r->rank == 2)
		check_info("pin", "no", device->reason, device->remedy);
}

TEST_F(device, job_falls_back_and_info_gives_reason_and_remedy)
{
	self->job.body = fall_back;
	ASSERT_EQ(0, job_run(&self->job));
	EXPECT_EQ(0, job_notices(&self->job, -1));
}

static void init_is_refused(struct rank *r)
{
	const FIXTURE_VARIANT(device) *device = r->arg;
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, NULL), -EOPNOTSUPP);
	CHECK_MESSAGE("rank %d", __builtin_ctzll(device->ranks));
	CHECK_MESSAGE(DEVICE);
	CHECK_MESSAGE("%s", device->reason);
	job_barrier(r);
	check_module_idle();
}

TEST_F(device, requiring_the_module_fails_init_on_every_rank)
{
	self->job.paths = "pin";
	self->job.no_init = true;
	self->job.body = init_is_refused;
	ASSERT_EQ(0, job_run(&self->job));
}

TEST_HARNESS_MAIN
