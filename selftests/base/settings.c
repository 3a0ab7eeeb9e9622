// SPDX-License-Identifier: MIT
/* The ZCOLL_ variables, as Documentation/user/settings.md gives them. */

#include "../harness/selftest.h"

struct setting {
	const char *name, *value;
};

static void apply(struct rank *r)
{
	const struct setting *s = r->arg;

	check_context("%s=%s", s->name, s->value);
	CHECK_OK(setenv(s->name, s->value, 1));
}

static void init_twice(struct rank *r)
{
	struct zcoll_comm *second;

	CHECK_OK(zcoll_init(&second, NULL));
	CHECK_ALLREDUCE(second, MEM_MALLOC, 10, 0);
	CHECK_OK(zcoll_destroy(second));
}

TEST(misspelt_name_gets_one_notice_with_the_right_one)
{
	static const char *const names[][2] = {
		{ "ZCOLL_TIMEOT", "ZCOLL_TIMEOUT" },
		{ "ZCOLL_PAHTS", "ZCOLL_PATHS" },
		{ "ZCOLL_STATSS", "ZCOLL_STATS" },
		{ "ZCOLL_simd", "ZCOLL_SIMD" },
	};
	struct setting s = { .value = "1" };
	struct job job = {
		.size = 2, .before_init = apply, .body = init_twice, .arg = &s
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *text;

		s.name = names[i][0];
		ASSERT_EQ(0, job_run(&job));
		EXPECT_EQ(1, job_notices(&job, 0));
		EXPECT_GE(1, job_notices(&job, 1));
		text = strstr(job_stderr(&job, 0), s.name);
		ASSERT_NE(NULL, text);
		EXPECT_NE(NULL, strstr(text + 1, names[i][1]));
	}
}

TEST(good_values_pass_in_silence)
{
	static const struct setting good[] = {
		{ "ZCOLL_TIMEOUT", "30" },
		{ "ZCOLL_TIMEOUT", "30s" },
		{ "ZCOLL_TIMEOUT", "9.5s" },
		{ "ZCOLL_TIMEOUT", "9000ms" },
		{ "ZCOLL_TIMEOUT", "10m" },
		{ "ZCOLL_TIMEOUT", "2h" },
		{ "ZCOLL_TIMEOUT", "0" },
		{ "ZCOLL_TIMEOUT", "none" },
		{ "ZCOLL_TIMEOUT", "" },
		{ "ZCOLL_PATHS", "shm,cma,map" },
		{ "ZCOLL_PATHS", "" },
		{ "ZCOLL_STATS", "0" },
		{ "ZCOLL_STATS", "" },
		{ "ZCOLL_SIMD", "scalar" },
		{ "ZCOLL_SIMD", "" },
		{ "ZCOLLECT", "1" },
		{ "ZCOLL_TIMEOUT", "5min " },
		{ "ZCOLL_TIMEOUT", "None" },
		{ "ZCOLL_TIMEOUT", " " },
		{ "ZCOLL_PATHS", "'SHM, map'\r" },
		{ "ZCOLL_PATHS", "auto" },
		{ "ZCOLL_STATS", "False" },
		{ "ZCOLL_SIMD", " Scalar" },
		{ "ZCOLL_SIMD", "AUTO" },
		{ "ZCOLL_ALGORITHM", "\"Ring + Pipeline\"" },
		{ "ZCOLL_ALGORITHM", "none" },
		{ "ZCOLL_SIZE", "2 " },
		{ "ZCOLL_TUNING", "NONE" },
		{ "ZCOLL_TRACE_DIR", "none" },
		{ "ZCOLL_PROFILER_PLUGIN", "Off " },
	};
	struct job job = { .size = 2,
			   .before_init = apply,
			   .body = init_twice };

	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		job.arg = &good[i];
		ASSERT_EQ(0, job_run(&job));
		EXPECT_STREQ("", job_stderr(&job, 0));
		EXPECT_STREQ("", job_stderr(&job, 1));
	}
}

/* No rank binds a port on loopback: it only names their Unix socket. */
static void spell_root(struct rank *r)
{
	static const char *const forms[] = { "localhost:%d",
					     "tcp://localhost:%d",
					     " \"TCP://localhost:%d/\" " };
	char root[64];

	snprintf(root, sizeof(root), forms[r->rank], 1 + getppid() % 65535);
	CHECK_OK(setenv("ZCOLL_ROOT", root, 1));
	CHECK_OK(setenv("ZCOLL_JOB", r->rank ? "'my job' " : "my job", 1));
}

TEST(ranks_meet_however_they_spell_the_root)
{
	struct job job = { .size = 3,
			   .timeout = "10",
			   .before_init = spell_root,
			   .body = init_twice };

	ASSERT_EQ(0, job_run(&job));
}

static void init_names_it(struct rank *r)
{
	const struct setting *s = r->arg;
	struct zcoll_comm *comm;

	CHECK_EQ(zcoll_init(&comm, NULL), -EINVAL);
	CHECK_MESSAGE("%s", s->name);
	CHECK_MESSAGE("%s", s->value);
}

TEST(bad_value_fails_init_and_is_named)
{
	static const struct setting bad[] = {
		{ "ZCOLL_TIMEOUT", "soon" },
		{ "ZCOLL_TIMEOUT", "-1" },
		{ "ZCOLL_TIMEOUT", "5x" },
		{ "ZCOLL_TIMEOUT", "ms" },
		{ "ZCOLL_TIMEOUT", "nan" },
		{ "ZCOLL_TIMEOUT", "1.2.3" },
		{ "ZCOLL_PATHS", "fast" },
		{ "ZCOLL_PATHS", "shm,cm" },
		{ "ZCOLL_PATHS", "," },
		{ "ZCOLL_STATS", "2" },
		{ "ZCOLL_STATS", "maybe" },
		{ "ZCOLL_SIMD", "mmx" },
		{ "ZCOLL_RANK", "2" },
		{ "ZCOLL_RANK", "-1" },
		{ "ZCOLL_RANK", "1x" },
		{ "ZCOLL_RANK", "" },
		{ "ZCOLL_SIZE", "0" },
		{ "ZCOLL_SIZE", "4294967298" },
		{ "ZCOLL_SIZE", "" },
		{ "ZCOLL_ROOT", "" },
		{ "ZCOLL_ROOT", "tcp://" },
		{ "ZCOLL_ROOT", "http://localhost:80" },
	};
	struct job job = { .size = 2,
			   .before_init = apply,
			   .body = init_names_it,
			   .no_init = true };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		job.arg = &bad[i];
		EXPECT_EQ(0, job_run(&job));
	}
}

static void time_out(struct rank *r)
{
	struct zcoll_comm *comm;
	int64_t start = now_ms();

	if (r->rank)
		return;
	CHECK_EQ(zcoll_init(&comm, NULL), -ETIMEDOUT);
	CHECK_GE(now_ms() - start, 175);
	CHECK_WITHIN(start + 180, 1000);
}

TEST(each_unit_of_time_means_what_it_says)
{
	static const char *const spellings[] = { "180ms", "0.18", "0.18s",
						 "0.003m", "0.00005h" };
	struct job job = { .size = 2, .body = time_out, .no_init = true };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		job.timeout = spellings[i];
		EXPECT_EQ(0, job_run(&job));
	}
}

static void override_paths(struct rank *r)
{
	struct path_mark mark;

	CHECK_EQ(zcoll_init(&r->comm, ZCOLL_INIT_OPTS(.paths = "fast")),
		 -EINVAL);
	CHECK_MESSAGE("fast");
	CHECK_OK(zcoll_init(&r->comm, ZCOLL_INIT_OPTS(.paths = "cma")));
	mark = path_mark(r->comm);
	CHECK_ALLREDUCE(r->comm, MEM_ZCOLL, 10000, 0);
	CHECK_PATH(&mark, ZCOLL_PATH_CMA);
}

TEST(option_overrides_the_paths_variable)
{
	struct job job = { .size = 2,
			   .paths = "map",
			   .body = override_paths,
			   .no_init = true };

	ASSERT_EQ(0, job_run(&job));
}

static void broadcast(struct zcoll_comm *comm, enum mem_kind kind, size_t bytes)
{
	struct buffer buf = buffer_alloc(kind, bytes, 0);

	CHECK_OK(zcoll_broadcast(comm, buf.data, buf.data, bytes, ZCOLL_U8, 0,
				 NULL));
	buffer_free(&buf);
}

/* Rank 0 destroys its last communicator, and rank 1 leaves that to exit(). */
static void use_two_communicators(struct rank *r)
{
	struct zcoll_comm *second;
	pid_t child;

	CHECK_OK(zcoll_init(&second, NULL));
	broadcast(second, MEM_MALLOC, 100);
	broadcast(second, MEM_MALLOC, 30000);
	CHECK_OK(zcoll_destroy(second));
	CHECK_EQ(lseek(STDERR_FILENO, 0, SEEK_END), 0);

	broadcast(r->comm, MEM_MALLOC, 11);
	broadcast(r->comm, MEM_ZCOLL, 500000);
	CHECK_OK(zcoll_barrier(r->comm, NULL));

	/* A child has nothing to report. */
	child = fork();
	if (!child)
		exit(0);
	CHECK_EQ(waitpid(child, NULL, 0), child);
	if (r->rank == 1)
		exit(0);
}

TEST(stats_line_sums_the_communicators_once)
{
	static const char *const lines[] = {
		"zcoll: rank 0: calls=5 shm=0 cma=0 map=0 pin=0",
		"zcoll: rank 1: calls=5 shm=111 cma=30000 map=500000 pin=0",
	};
	struct setting s = { "ZCOLL_STATS", "Yes" };
	struct job job = { .size = 2,
			   .paths = "map,cma",
			   .before_init = apply,
			   .body = use_two_communicators,
			   .arg = &s };

	ASSERT_EQ(0, job_run(&job));
	for (int rank = 0; rank < 2; rank++) {
		EXPECT_EQ(1, job_notices(&job, rank));
		if (!mentions(job_stderr(&job, rank), lines[rank]))
			EXPECT_STREQ(lines[rank], job_stderr(&job, rank));
	}
}

TEST_HARNESS_MAIN
