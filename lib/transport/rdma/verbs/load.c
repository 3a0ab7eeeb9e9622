// SPDX-License-Identifier: MIT
/* Loads rdma-core at run time, and probes for devices that path verbs can use. */
#include <dlfcn.h>
#include <glob.h>

#include "transport/rdma/verbs/verbs.h"

#ifdef ZCOLL_HAS_VERBS

struct zcoll_verbs_calls zcoll_verbs;
bool zcoll_verbs_survives_fork;

/* Headers before rdma-core 28 lack the flag. */
#define ACCESS_RELAXED_ORDERING (1 << 20)

static struct ibv_mr *(*reg_mr_iova2)(struct ibv_pd *pd, void *ptr, size_t len,
				      uint64_t iova, unsigned int access);
static pthread_once_t once = PTHREAD_ONCE_INIT;
static char load_error[ZCOLL_MESSAGE_SIZE];
static pid_t owner_pid;

static void *find(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function && !*load_error)
		zcoll_append(load_error, sizeof(load_error),
			     "rdma-core lacks %s", name);
	return function;
}

#define FIND(name) zcoll_verbs.name = find(library, #name);

/* librdmacm brings libibverbs with it. Neither is ever unloaded. */
static void load(void)
{
	void *library = dlopen("librdmacm.so.1", RTLD_NOW | RTLD_LOCAL);
	int (*fork_status)(void);

	if (!library) {
		zcoll_append(load_error, sizeof(load_error),
			     "cannot load rdma-core: %s", dlerror());
		return;
	}
	ZCOLL_VERBS_CALLS(FIND)
	reg_mr_iova2 = dlsym(library, "ibv_reg_mr_iova2");
	/* Older releases lack the call and its constants. IBV_FORK_DISABLED is 0. */
	fork_status = dlsym(library, "ibv_is_fork_initialized");
	zcoll_verbs_survives_fork = fork_status && fork_status();
}

static bool has_device_file(void)
{
	glob_t found;

	if (glob("/dev/infiniband/uverbs*", GLOB_NOSORT, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

int zcoll_verbs_probe(void)
{
	pid_t owner = load_relaxed(&owner_pid);
	struct ibv_device **devices;
	int nr = 0, nr_usable = 0;

	/* librdmacm keeps devices open, and the kernel refuses them to a child. */
	if (owner && owner != getpid())
		return zcoll_error(
			-EBUSY,
			"this process was forked from one that had used verbs");
	if (!has_device_file())
		return zcoll_error(
			-ENETDOWN,
			"there is no RDMA device in /dev/infiniband");
	pthread_once(&once, load);
	if (*load_error)
		return zcoll_error(-ELIBACC, "%s", load_error);
	if (access("/dev/infiniband/rdma_cm", R_OK | W_OK))
		return zcoll_errno("cannot use /dev/infiniband/rdma_cm");
	devices = zcoll_verbs.ibv_get_device_list(&nr);
	for (int i = 0; devices && i < nr; i++)
		nr_usable += zcoll_verbs_can_use(devices[i]);
	if (devices)
		zcoll_verbs.ibv_free_device_list(devices);
	if (!devices || !nr)
		return zcoll_error(
			-ELIBACC,
			"libibverbs has no provider for this node's devices");
	if (!nr_usable)
		return zcoll_error(
			-EPROTONOSUPPORT,
			"no RDMA device of this node is InfiniBand or RoCE");
	return nr_usable;
}

/*
 * Relaxed ordering lets a device's writes reach memory in any order, but all before
 * their completion. We look at no byte before that, and a guard word is read only
 * when the reads before it have completed.
 *
 * The call that takes optional flags came with them, and drops those that the kernel
 * does not know. A vendor's provider may still refuse one.
 */
struct ibv_mr *zcoll_verbs_reg_mr(struct ibv_pd *pd, void *ptr, size_t len,
				  int access)
{
	if (reg_mr_iova2) {
		struct ibv_mr *mr =
			reg_mr_iova2(pd, ptr, len, (uintptr_t)ptr,
				     access | ACCESS_RELAXED_ORDERING);

		if (mr || (errno != EINVAL && errno != EOPNOTSUPP))
			return mr;
	}
	return zcoll_verbs.ibv_reg_mr(pd, ptr, len, access);
}

void zcoll_verbs_set_owner(void)
{
	store_relaxed(&owner_pid, getpid());
}

#endif /* ZCOLL_HAS_VERBS */
