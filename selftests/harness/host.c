// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"
#include "host.h"

int64_t proc_bytes(const char *file, const char *key)
{
	FILE *stream = fopen(file, "re");
	char line[256];

	CHECK(stream);
	while (fgets(line, sizeof(line), stream)) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		fclose(stream);
		return strtoll(line + strlen(key), NULL, 10) * 1024;
	}
	FAIL_RANK("%s has no %s", file, key);
}

int count_entries(const char *folder)
{
	DIR *dir = opendir(folder);
	int count = -2;

	CHECK(dir);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

int count_lines(const char *file)
{
	FILE *stream = fopen(file, "re");
	int count = 0, c;

	CHECK(stream);
	while ((c = getc(stream)) != EOF)
		count += c == '\n';
	fclose(stream);
	return count;
}

void use_cpus(int count)
{
	cpu_set_t cpus;

	CHECK_OK(sched_getaffinity(0, sizeof(cpus), &cpus));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && count-- <= 0)
			CPU_CLR(cpu, &cpus);
	CHECK_OK(sched_setaffinity(0, sizeof(cpus), &cpus));
}

void deny_cma(int error)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1,
			 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
}

static bool write_file(const char *file, const char *text)
{
	FILE *stream = fopen(file, "we");

	if (!stream)
		return false;
	fputs(text, stream);
	return !fclose(stream);
}

static bool enter_user_namespace(void)
{
	char uids[32], gids[32];

	snprintf(uids, sizeof(uids), "0 %u 1", geteuid());
	snprintf(gids, sizeof(gids), "0 %u 1", getegid());
	return !unshare(CLONE_NEWUSER) &&
	       write_file("/proc/self/setgroups", "deny") &&
	       write_file("/proc/self/uid_map", uids) &&
	       write_file("/proc/self/gid_map", gids);
}

bool enter_namespaces(void)
{
	if (geteuid() && !enter_user_namespace())
		return false;
	return !unshare(CLONE_NEWNS | CLONE_NEWIPC) &&
	       !mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL);
}
