// SPDX-License-Identifier: MIT
/* Runs the smoke program linked, allocating and checked in other ways. */
#include <limits.h>
#include <sys/personality.h>

#include "../harness/each_path.h"

/* @file is relative to this program's folder. */
struct program {
	const char *file;
	const char *symbol;
	const char *preload;
};

static void exec_program(struct rank *r)
{
	const struct program *program = r->arg;
	char folder[PATH_MAX] = "";

	CHECK(readlink("/proc/self/exe", folder, sizeof(folder) - 1) > 0);
	*strrchr(folder, '/') = '\0';
	CHECK_OK(chdir(folder));
	if (program->preload)
		setenv("LD_PRELOAD", program->preload, 1);

	/* gcc 12's sanitizers cannot start if addresses are too random. */
	if (program->symbol && !program->preload)
		personality(ADDR_NO_RANDOMIZE);
	execl(program->file, program->file, program->symbol, NULL);
	FAIL_RANK("cannot run %s", program->file);
}

/* It must succeed and print nothing. */
static int run_smoke(const char *path, const char *file, const char *symbol,
		     const char *preload)
{
	struct program program = { file, symbol, preload };
	struct job job = { .size = 3,
			   .paths = path,
			   .body = exec_program,
			   .arg = &program,
			   .no_init = true,
			   .seconds = 60 };
	int err = job_run(&job);

	for (int rank = 0; !err && rank < job.size; rank++) {
		fputs(job_stderr(&job, rank), stdout);
		err = *job_stderr(&job, rank) ? -1 : 0;
	}
	return err;
}

TEST_F(path, static_library)
{
	ASSERT_EQ(0, run_smoke(variant->name, "smoke-static", NULL, NULL));
}

TEST_F(path, jemalloc)
{
	ASSERT_EQ(0, run_smoke(variant->name, "smoke", "mallctl",
			       "libjemalloc.so.2"));
}

TEST_F(path, tcmalloc)
{
	ASSERT_EQ(0, run_smoke(variant->name, "smoke", "tc_malloc",
			       "libtcmalloc_minimal.so.4"));
}

TEST_F(path, address_sanitizer)
{
	ASSERT_EQ(0, run_smoke(variant->name, "smoke-address", "__asan_init",
			       NULL));
}

TEST_F(path, thread_sanitizer)
{
	ASSERT_EQ(0, run_smoke(variant->name, "smoke-thread", "__tsan_init",
			       NULL));
}

TEST_HARNESS_MAIN
