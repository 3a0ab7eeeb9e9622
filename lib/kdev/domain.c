// SPDX-License-Identifier: MIT
/* Opening the device, and creating, joining and leaving its domains. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/settings.h"
#include "kdev/cq.h"
#include "kdev/region.h"
#include "kdev/sweep.h"
#include "kdev/peer_context.h"

#define DEFAULT_MAX_MAP_COUNT 65530

static pthread_mutex_t domains_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list domains = LIST_INIT(domains);

/* Loads no second module. One that lacks this command has no second module. */
static int query_core(int fd, struct zcoll_query *query)
{
	int ret = ioctl(fd, ZCOLL_IOC_QUERY_CORE, query);

	return ret && errno == ENOTTY ? ioctl(fd, ZCOLL_IOC_QUERY, query) : ret;
}

int zcoll_device_open(struct zcoll_query *query)
{
	int fd, err;

	if (!zcoll_module_is_allowed())
		return zcoll_error(-ENOENT, "ZCOLL_MODULE is off");
	fd = open(ZCOLL_DEVICE, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return zcoll_errno("cannot open " ZCOLL_DEVICE);
	*query = (struct zcoll_query){ .size = sizeof(*query) };
	if (query_core(fd, query))
		err = zcoll_errno(ZCOLL_DEVICE " does not answer a query");
	else if (query->abi_version != ZCOLL_ABI_VERSION)
		err = zcoll_error(
			-EPROTONOSUPPORT,
			"the module has ABI version %u, the library version %u",
			query->abi_version, ZCOLL_ABI_VERSION);
	else if (!(query->features & ZCOLL_FEATURE_REGIONS))
		err = zcoll_error(-EPROTONOSUPPORT,
				  "the module cannot pin regions");
	else
		return fd;
	close(fd);
	return err;
}

int zcoll_device_channels(int context_fd)
{
	struct zcoll_query query = { .size = sizeof(query) };

	if (query_core(context_fd, &query))
		return zcoll_errno(ZCOLL_DEVICE " does not answer a query");
	if (!(query.features & ZCOLL_FEATURE_COPY))
		return zcoll_error(-EOPNOTSUPP,
				   "the module is too old to copy");
	if (!query.dma_channels)
		return zcoll_error(
			-ENODEV,
			"the module finds no DMA engine that copies memory and reports errors");
	return (int)query.dma_channels;
}

const void *zcoll_domain_map(const struct zcoll_domain *domain, uint64_t offset,
			     size_t len)
{
	void *start = mmap(NULL, len, PROT_READ, MAP_SHARED, domain->fd,
			   (off_t)offset);

	return start == MAP_FAILED ? NULL : start;
}

/* Our own descriptor for the domain behind @fd, or for a new one if -1. */
static int open_domain(int context_fd, int fd)
{
	struct zcoll_domain_create create = { .size = sizeof(create) };

	if (fd >= 0)
		return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (ioctl(context_fd, ZCOLL_IOC_DOMAIN_CREATE, &create))
		return -1;
	return create.domain_fd;
}

/* Use a quarter of the process's limit, and leave the rest to the program. */
static size_t max_mappings(void)
{
	char text[32];

	if (!zcoll_read_file("/proc/sys/vm/max_map_count", text, sizeof(text)))
		return DEFAULT_MAX_MAP_COUNT / 4;
	return strtoul(text, NULL, 10) / 4;
}

static int enter(struct zcoll_domain *domain, int fd)
{
	struct zcoll_domain_join join = { .size = sizeof(join) };
	struct zcoll_query query;
	struct rlimit memlock;
	int err;

	domain->context_fd = zcoll_device_open(&query);
	if (domain->context_fd < 0)
		return domain->context_fd;
	domain->fd = open_domain(domain->context_fd, fd);
	if (domain->fd < 0) {
		err = zcoll_errno("cannot open a domain of the module");
		goto close_context;
	}
	join.domain_fd = domain->fd;
	if (!ioctl(domain->context_fd, ZCOLL_IOC_DOMAIN_JOIN, &join))
		domain->status = zcoll_domain_map(domain, join.status_offset,
						  join.status_bytes);
	if (!domain->status) {
		err = zcoll_errno("cannot join the job's domain");
		goto close_domain;
	}
	domain->max_regions = query.max_regions;
	domain->helps_cache = query.features & ZCOLL_FEATURE_CACHE;
	domain->limited = !getrlimit(RLIMIT_MEMLOCK, &memlock) &&
			  memlock.rlim_cur != RLIM_INFINITY;
	domain->max_mappings = max_mappings();
	domain->status_bytes = join.status_bytes;
	domain->status_offset = join.status_offset;
	return 0;

close_domain:
	close(domain->fd);
close_context:
	close(domain->context_fd);
	return err;
}

static int add_domain(uint64_t id, uint64_t members, int fd,
		      struct zcoll_domain **result)
{
	struct zcoll_domain *domain = calloc(1, sizeof(*domain));
	int err;

	if (!domain)
		return zcoll_no_memory();
	err = enter(domain, fd);
	if (err) {
		free(domain);
		return err;
	}
	domain->id = id;
	domain->members = members;
	domain->refs = 1;
	pthread_mutex_init(&domain->abandoned_lock, NULL);
	list_init(&domain->abandoned);
	pthread_mutex_init(&domain->lock, NULL);
	list_init(&domain->evictable);
	list_init(&domain->mappings);
	list_init(&domain->peer_contexts);
	list_add(&domains, &domain->link);
	*result = domain;
	return 0;
}

/* With no @fd, any domain of @members will do. */
int zcoll_domain_join(uint64_t id, uint64_t members, int fd,
		      struct zcoll_domain **domain)
{
	struct zcoll_domain *known;
	int err = 0;

	zcoll_lock(&domains_lock);
	list_for_each(known, &domains, link)
		if (fd < 0 ? known->members == members : known->id == id)
			break;
	if (known) {
		known->refs++;
		*domain = known;
	} else {
		err = add_domain(id, members, fd, domain);
	}
	zcoll_unlock(&domains_lock);
	return err;
}

int zcoll_domain_create(uint64_t members, struct zcoll_domain **domain)
{
	return zcoll_domain_join(zcoll_random(), members, -1, domain);
}

struct zcoll_domain *zcoll_domain_get(struct zcoll_domain *domain)
{
	zcoll_lock(&domains_lock);
	domain->refs++;
	zcoll_unlock(&domains_lock);
	return domain;
}

void zcoll_domain_put(struct zcoll_domain *domain)
{
	zcoll_lock(&domains_lock);
	if (!--domain->refs) {
		list_del(&domain->link);
		zcoll_cq_close(domain);
		zcoll_sweep_remove(domain);
		zcoll_regions_forget(domain);
		munmap((void *)domain->status, domain->status_bytes);
		close(domain->context_fd);
		close(domain->fd);
		pthread_mutex_destroy(&domain->lock);
		pthread_mutex_destroy(&domain->abandoned_lock);
		free(domain);
	}
	zcoll_unlock(&domains_lock);
}

static void drop_idle(void)
{
	struct zcoll_domain *domain;

	list_for_each(domain, &domains, link)
		zcoll_regions_drop_idle(domain);
}

void zcoll_domains_drop_idle(void)
{
	zcoll_lock(&domains_lock);
	drop_idle();
	zcoll_unlock(&domains_lock);
}

void zcoll_domain_before_fork(void)
{
	zcoll_lock(&domains_lock);
	/* The kernel copies a pinned page for the child, instead of sharing it. */
	drop_idle();
	zcoll_watcher_before_fork(&zcoll_sweeper);
	zcoll_watcher_before_fork(&zcoll_cq_watcher);
}

void zcoll_domain_after_fork(bool in_child)
{
	struct zcoll_domain *domain;

	zcoll_watcher_after_fork(&zcoll_cq_watcher, in_child);
	zcoll_watcher_after_fork(&zcoll_sweeper, in_child);
	if (in_child) {
		/* A long-lived child must not keep the module in use. */
		list_for_each(domain, &domains, link) {
			close(domain->context_fd);
			close(domain->fd);
		}
		list_init(&domains);
		zcoll_mappings_forget();
	}
	zcoll_unlock(&domains_lock);
}
