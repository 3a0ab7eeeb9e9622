// SPDX-License-Identifier: MIT
/*
 * A stand-in for each GPU driver, with the calls that tell kinds of memory apart, as their
 * manuals describe them. TEST_HIP_VERSION picks HIP's conventions.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "device.h"

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static bool is_device(const void *ptr)
{
	return device_view(ptr) != ptr;
}

/* CUDA knows nothing of ordinary memory: CUDA_ERROR_INVALID_VALUE. */
int cuPointerGetAttribute(void *data, int attribute, unsigned long long ptr)
{
	if (attribute != 2)
		abort();
	if (!is_device((void *)(uintptr_t)ptr))
		return 1;
	*(unsigned int *)data = 2;
	return 0;
}

static int hip_error;

int hipRuntimeGetVersion(int *version)
{
	*version =
		(int)strtol(getenv("TEST_HIP_VERSION") ?: "60200000", NULL, 10);
	return 0;
}

int hipGetLastError(void)
{
	int err = hip_error;

	hip_error = 0;
	return err;
}

/* The first field is the type. Before version 6, ordinary memory was an error. */
int hipPointerGetAttributes(int *attributes, const void *ptr)
{
	int version;

	hipRuntimeGetVersion(&version);
	if (hip_error)
		abort();
	if (version >= 60000000)
		*attributes = is_device(ptr) ? 2 : 0;
	else if (is_device(ptr))
		*attributes = 1;
	else
		hip_error = 1;
	return hip_error;
}

/* The structure starts with its size and the type. */
int hsa_amd_pointer_info(const void *ptr, uint32_t *info, void *alloc, void *nr,
			 void *agents)
{
	if (info[0] < 8 || alloc || nr || agents)
		abort();
	info[1] = is_device(ptr);
	return 0;
}

/* Level Zero has two drivers here, and the memory is the second's. */
static int ze_drivers[2];
static bool ze_ready;

int zeInit(uint32_t flags)
{
	ze_ready = flags <= 1;
	return 0;
}

int zeDriverGet(uint32_t *nr, void **drivers)
{
	if (!ze_ready)
		return 0x78000001;
	*nr = *nr && *nr < 2 ? *nr : 2;
	for (uint32_t i = 0; drivers && i < *nr; i++)
		drivers[i] = &ze_drivers[i];
	return 0;
}

int zeContextCreate(void *driver, const int *description, void **context)
{
	*context = driver;
	return *description == 0xd ? 0 : 0x78000004;
}

/* The type follows the structure's tag and a pointer. */
int zeMemGetAllocProperties(void *context, const void *ptr, int *properties,
			    void **device)
{
	if (properties[0] != 0x17 || device)
		abort();
	properties[4] = context == &ze_drivers[1] && is_device(ptr) ? 2 : 0;
	return 0;
}
