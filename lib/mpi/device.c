// SPDX-License-Identifier: MIT
/*
 * Telling a GPU's memory from the host's. We load no driver, and need none's headers:
 * the few constants and layouts here are those of their documented C interfaces.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "mpi/device.h"
#include "mpi/mode.h"

#define CU_POINTER_ATTRIBUTE_MEMORY_TYPE 2
#define CU_MEMORYTYPE_HOST 1
#define CUDA_ERROR_INVALID_VALUE 1
#define CUDA_ERROR_NOT_INITIALIZED 3
#define CUDA_ERROR_DEINITIALIZED 4
#define CUDA_ERROR_STUB_LIBRARY 34
#define CUDA_ERROR_NO_DEVICE 100

#define HIP_ERROR_INVALID_VALUE 1
#define HIP_ERROR_NOT_INITIALIZED 3
#define HIP_ERROR_NO_DEVICE 100
#define HIP_ERROR_INVALID_DEVICE 101
#define HIP_VERSION_6 60000000

#define HSA_STATUS_ERROR_NOT_INITIALIZED 0x100b
#define HSA_EXT_POINTER_TYPE_UNKNOWN 0
#define HSA_EXT_POINTER_TYPE_LOCKED 2

#define ZE_STRUCTURE_TYPE_CONTEXT_DESC 0xd
#define ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES 0x17
#define ZE_MEMORY_TYPE_HOST 1
#define ZE_MAX_DRIVERS 8

/* @query is NULL if its library lacks that call. @loaded is a release store after it. */
struct driver {
	const char *file;
	const char *symbol;
	bool (*holds)(const struct driver *driver, const void *ptr);
	void *library;
	void *query;
	bool loaded;
};

static bool cuda_holds(const struct driver *driver, const void *ptr)
{
	int (*get_attribute)(void *, int, unsigned long long) = driver->query;
	unsigned int type = 0;

	switch (get_attribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
			      (uintptr_t)ptr)) {
	case 0:
		return type > CU_MEMORYTYPE_HOST;
	case CUDA_ERROR_INVALID_VALUE:
	case CUDA_ERROR_NOT_INITIALIZED:
	case CUDA_ERROR_DEINITIALIZED:
	case CUDA_ERROR_STUB_LIBRARY:
	case CUDA_ERROR_NO_DEVICE:
		return false;
	default:
		return true;
	}
}

static struct {
	int host_type;
	int (*get_last_error)(void);
} hip;

static const struct driver *hip_driver;

/* Version 6 has renumbered the types, and made 0 that of ordinary memory. */
static void hip_prepare(void)
{
	int (*get_version)(int *) =
		dlsym(hip_driver->library, "hipRuntimeGetVersion");
	int version = HIP_VERSION_6;

	if (get_version)
		get_version(&version);
	hip.host_type = version >= HIP_VERSION_6;
	hip.get_last_error = dlsym(hip_driver->library, "hipGetLastError");
}

static bool hip_holds(const struct driver *driver, const void *ptr)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int (*get_attributes)(void *, const void *) = driver->query;
	struct {
		int type, device;
		void *device_pointer, *host_pointer;
		int managed;
		unsigned int flags;
	} attributes = { 0 };
	int err;

	store_relaxed(&hip_driver, driver);
	pthread_once(&once, hip_prepare);
	err = get_attributes(&attributes, ptr);
	if (!err)
		return attributes.type > hip.host_type || attributes.managed;
	/* Or the program would find our error among its own. */
	if (hip.get_last_error)
		hip.get_last_error();
	return err != HIP_ERROR_INVALID_VALUE &&
	       err != HIP_ERROR_NOT_INITIALIZED && err != HIP_ERROR_NO_DEVICE &&
	       err != HIP_ERROR_INVALID_DEVICE;
}

/* For programs that use an AMD GPU without HIP, as OpenMP does. */
static bool hsa_holds(const struct driver *driver, const void *ptr)
{
	int (*get_info)(const void *, void *, void *, void *, void *) =
		driver->query;
	struct {
		uint32_t size, type;
		uint64_t rest[5];
	} info = { .size = sizeof(info) };
	int err = get_info(ptr, &info, NULL, NULL, NULL);

	if (err)
		return err != HSA_STATUS_ERROR_NOT_INITIALIZED;
	return info.type != HSA_EXT_POINTER_TYPE_UNKNOWN &&
	       info.type != HSA_EXT_POINTER_TYPE_LOCKED;
}

/* A query needs a context, so we keep one for each of the loader's drivers. */
static struct {
	const struct driver *driver;
	bool failed;
	uint32_t nr;
	void *contexts[ZE_MAX_DRIVERS];
} ze;

static void ze_prepare(void)
{
	void *library = ze.driver->library, *handles[ZE_MAX_DRIVERS];
	int (*init)(uint32_t) = dlsym(library, "zeInit");
	int (*get_drivers)(uint32_t *, void **) = dlsym(library, "zeDriverGet");
	int (*create)(void *, const void *, void **) =
		dlsym(library, "zeContextCreate");
	const struct {
		int stype;
		const void *next;
		uint32_t flags;
	} description = { .stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC };
	uint32_t nr = ZE_MAX_DRIVERS;

	ze.failed = !init || !get_drivers || !create;
	/* It fails on a node that has no device. */
	if (ze.failed || init(0))
		return;
	ze.failed = get_drivers(&nr, handles);
	for (; !ze.failed && ze.nr < nr; ze.nr++)
		ze.failed = create(handles[ze.nr], &description,
				   &ze.contexts[ze.nr]);
}

static bool ze_holds(const struct driver *driver, const void *ptr)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int (*get_properties)(void *, const void *, void *, void **) =
		driver->query;

	store_relaxed(&ze.driver, driver);
	pthread_once(&once, ze_prepare);
	for (uint32_t i = 0; !ze.failed && i < ze.nr; i++) {
		struct {
			int stype;
			void *next;
			int type;
			uint64_t id, page_size;
		} properties = {
			.stype = ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES
		};

		if (get_properties(ze.contexts[i], ptr, &properties, NULL) ||
		    properties.type > ZE_MEMORY_TYPE_HOST)
			return true;
	}
	return ze.failed;
}

static struct driver drivers[] = {
	{ .file = "/libcuda.so",
	  .symbol = "cuPointerGetAttribute",
	  .holds = cuda_holds },
	{ .file = "/libamdhip64.so",
	  .symbol = "hipPointerGetAttributes",
	  .holds = hip_holds },
	{ .file = "/libhsa-runtime64.so",
	  .symbol = "hsa_amd_pointer_info",
	  .holds = hsa_holds },
	{ .file = "/libze_loader.so",
	  .symbol = "zeMemGetAllocProperties",
	  .holds = ze_holds },
};

/* How many libraries had been loaded when the drivers were last looked for. */
static unsigned long long nr_seen;
static bool any_loaded;

static int count_loads(struct dl_phdr_info *info, size_t size, void *nr)
{
	(void)size;
	*(unsigned long long *)nr = info->dlpi_adds;
	return 1;
}

struct search {
	const char *file;
	char path[PATH_MAX];
};

static int find_path(struct dl_phdr_info *info, size_t size, void *arg)
{
	struct search *search = arg;

	(void)size;
	return strstr(info->dlpi_name, search->file) &&
	       snprintf(search->path, sizeof(search->path), "%s",
			info->dlpi_name);
}

/* A driver stays open, since we keep its addresses. */
static void look_for(struct driver *driver)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct search search = { .file = driver->file };
	void *library, *query;

	if (load_acquire(&driver->loaded) ||
	    !dl_iterate_phdr(find_path, &search))
		return;
	library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
	query = library ? dlsym(library, driver->symbol) : NULL;
	pthread_mutex_lock(&lock);
	if (!driver->loaded) {
		driver->library = library;
		driver->query = query;
		store_release(&driver->loaded, true);
	}
	pthread_mutex_unlock(&lock);
	store_release(&any_loaded, true);
}

bool device_possible(void)
{
	unsigned long long nr = 0;

	dl_iterate_phdr(count_loads, &nr);
	if (unlikely(nr != load_acquire(&nr_seen))) {
		for (size_t i = 0; i < ARRAY_SIZE(drivers); i++)
			if (!mode_of_process()->trusts_buffers)
				look_for(&drivers[i]);
		store_release(&nr_seen, nr);
	}
	return load_acquire(&any_loaded);
}

bool device_holds(const void *ptr)
{
	for (size_t i = 0; i < ARRAY_SIZE(drivers); i++) {
		const struct driver *driver = &drivers[i];

		if (load_acquire(&driver->loaded) &&
		    (!driver->query || driver->holds(driver, ptr)))
			return true;
	}
	return false;
}
