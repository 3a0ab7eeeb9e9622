// SPDX-License-Identifier: MIT
/* Which plugin is loaded, and what becomes of one that cannot be used. */
#include <dlfcn.h>
#include <link.h>

#include "audit.h"
#include "../../harness/selftest.h"

/**
 * struct naming
 * @ours: ZCOLL_PROFILER_PLUGIN, or NULL
 * @theirs: NCCL_PROFILER_PLUGIN, or NULL
 * @file: the checker to look at
 * @loads: it gets events
 * @notice: part of the one line that is printed, or NULL
 */
static const struct naming {
	const char *ours, *theirs, *file;
	bool loads;
	const char *notice;
} namings[] = {
	{ "six", NULL, "libnccl-profiler-six.so", true },
	{ "libnccl-profiler-five.so", "six", "libnccl-profiler-five.so", true },
	{ "/", NULL, "libnccl-profiler-six.so", true },
	{ "STATIC_PLUGIN", NULL, "libnccl-profiler-six.so", true },
	{ NULL, "six", "libnccl-profiler-six.so", false },
	{ NULL, NULL, "libnccl-profiler.so", false },
	{ "none", NULL, "libnccl-profiler.so", false },
	{ "NCCL_PROFILER_PLUGIN", "six", "libnccl-profiler-six.so", true },
	{ "NCCL_PROFILER_PLUGIN", NULL, "libnccl-profiler.so", true },
	{ "NCCL_PROFILER_PLUGIN", "none", "libnccl-profiler.so", false },
	{ "absent", NULL, "libnccl-profiler.so", false,
	  "libnccl-profiler-absent.so: cannot open" },
	{ "STATIC_PLUGIN", NULL, "libnccl-profiler.so", false, "has none of" },
	{ "libm.so.6", NULL, "libnccl-profiler.so", false, "has none of" },
};

/* "/" stands for the checker's full path. */
static void set_names(struct rank *r)
{
	const struct naming *naming = r->arg;
	const char *ours = naming->ours;
	bool global = ours && naming->loads && !strcmp(ours, "STATIC_PLUGIN");
	struct link_map *map;

	CHECK_OK(dlinfo(audit_open(naming->file, global ? RTLD_GLOBAL : 0),
			RTLD_DI_LINKMAP, &map));
	unsetenv("NCCL_PROFILER_PLUGIN");
	if (ours)
		setenv("ZCOLL_PROFILER_PLUGIN",
		       *ours == '/' ? map->l_name : ours, 1);
	if (naming->theirs)
		setenv("NCCL_PROFILER_PLUGIN", naming->theirs, 1);
}

static void use_two_communicators(struct rank *r)
{
	struct zcoll_comm *other;

	CHECK_OK(zcoll_split(r->comm, 0, 0, &other, NULL));
	CHECK_ALLREDUCE(other, MEM_MALLOC, 10, 0);
	CHECK_ALLREDUCE(r->comm, MEM_MALLOC, 10, 0);
	CHECK_OK(zcoll_destroy(other));
}

static void see_if_loaded(struct rank *r)
{
	const struct naming *naming = r->arg;

	use_two_communicators(r);
	CHECK_EQ(seen->nr_inits, naming->loads ? 2 : 0);
	CHECK_EQ(audit_count(NCCL_COLL) > 0, naming->loads);
}

TEST(names)
{
	for (size_t i = 0; i < ARRAY_SIZE(namings); i++) {
		const char *notice = namings[i].notice;
		struct job job = { .size = 1,
				   .before_init = set_names,
				   .body = see_if_loaded,
				   .arg = &namings[i] };

		ASSERT_EQ(0, job_run(&job))
		TH_LOG("case %zu", i);
		ASSERT_EQ(!!notice, job_notices(&job, 0))
		TH_LOG("case %zu", i);
		ASSERT_NE(NULL, strstr(job_stderr(&job, 0), notice ?: ""))
		TH_LOG("case %zu", i);
		job_release(&job);
	}
}

#define RUN_WITH_NOTICE(notice, ...)                              \
	do {                                                      \
		struct job job = { .size = 2, __VA_ARGS__ };      \
                                                                  \
		ASSERT_EQ(0, job_run(&job));                      \
		ASSERT_EQ(1, job_notices(&job, 0));               \
		ASSERT_TRUE(strstr(job_stderr(&job, 0), notice)); \
		job_release(&job);                                \
	} while (0)

static void go_on_unheard(struct rank *r)
{
	use_two_communicators(r);
	CHECK_EQ(audit_types(), 0);
}

static void fail_init(struct rank *r)
{
	audit_v6(r);
	seen->init_result = 3;
}

TEST(init_fails)
{
	RUN_WITH_NOTICE("checker: its init returned 3",
			.before_init = fail_init, .body = go_on_unheard);
}

static void spoil_table(struct rank *r)
{
	const char *const *names = r->arg;
	struct nccl_profiler *table = dlsym(audit_open(names[0], 0), names[1]);

	table->stop = NULL;
	CHECK_OK(setenv("ZCOLL_PROFILER_PLUGIN", names[0], 1));
}

/* Each has the older tables too, so this also shows that the newest is taken. */
TEST(a_function_is_missing)
{
	static const char *const names[][2] = {
		{ "libnccl-profiler-six.so", "ncclProfiler_v6" },
		{ "libnccl-profiler-seven.so", "ncclProfiler_v7" },
		{ "libnccl-profiler-eight.so", "ncclProfiler_v8" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		RUN_WITH_NOTICE("lacks a function", .before_init = spoil_table,
				.body = go_on_unheard, .arg = names[i]);
}

static void warn_at_init(struct rank *r)
{
	audit_v6(r);
	seen->warns = true;
}

TEST(only_warnings_are_printed)
{
	RUN_WITH_NOTICE("zcoll: profiler plugin: odd 7\n",
			.before_init = warn_at_init, .body = audit_finish);
}

static void fork_and_init(struct rank *r)
{
	struct zcoll_comm *own;
	int status;
	pid_t child = fork();

	if (!child) {
		unsetenv("ZCOLL_RANK");
		unsetenv("ZCOLL_SIZE");
		unsetenv("ZCOLL_ROOT");
		zcoll_destroy(r->comm);
		CHECK_OK(zcoll_init(&own, NULL));
		CHECK_OK(zcoll_barrier(own, NULL));
		CHECK_OK(zcoll_destroy(own));
		CHECK(seen->nr_inits == 1 && !seen->contexts[0].finalized);
		CHECK_EQ(audit_types(), 0);
		_exit(0);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	CHECK_OK(zcoll_barrier(r->comm, NULL));
	audit_only(NCCL_COLL);
	audit_finish(r);
}

TEST(a_forked_child_leaves_the_plugin_alone)
{
	RUN_WITH_NOTICE("forked from", .before_init = audit_v6,
			.body = fork_and_init);
}

TEST_HARNESS_MAIN
