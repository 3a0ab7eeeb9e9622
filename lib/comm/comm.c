// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "comm/comm.h"

/* @hold is in use if @held. */
struct registration {
	const void *ptr;
	bool held;
	struct zcoll_hold hold;
	struct list link;
};

int zcoll_comm_create(const struct zcoll_identity *identity,
		      const struct zcoll_settings *settings, const char *name,
		      struct zcoll_comm **result)
{
	struct zcoll_comm *comm = calloc(1, sizeof(*comm));
	int err;

	if (!comm)
		return zcoll_no_memory();
	zcoll_process_init();
	err = zcoll_node_start(identity, settings, name, &comm->node);
	if (err) {
		free(comm);
		return err;
	}
	comm->rank = identity->rank;
	comm->size = identity->size;
	pthread_mutex_init(&comm->lock, NULL);
	list_init(&comm->registrations);
	zcoll_process_add(comm);
	*result = comm;
	return 0;
}

static void drop_registration(const struct zcoll_comm *comm,
			      struct registration *registration)
{
	if (registration->held && comm->node)
		zcoll_hold_remove(comm->node->domain, &registration->hold);
	free(registration);
}

void zcoll_comm_destroy(struct zcoll_comm *comm)
{
	struct registration *registration, *next;

	list_for_each_safe(registration, next, &comm->registrations, link)
		drop_registration(comm, registration);
	if (comm->node) {
		zcoll_process_remove(comm);
		zcoll_node_destroy(comm->node);
	}
	free(comm);
}

static bool needs_pin(const struct zcoll_node *node, const void *ptr,
		      size_t len)
{
	uint64_t address;

	if ((node->paths & BIT(ZCOLL_PATH_MAP)) &&
	    zcoll_arena_find(ptr, len, &address))
		return false;
	return len && (node->paths & BIT(ZCOLL_PATH_PIN));
}

int zcoll_comm_register(struct zcoll_comm *comm, const void *ptr, size_t len)
{
	struct registration *registration = calloc(1, sizeof(*registration));

	if (!registration)
		return zcoll_no_memory();
	registration->ptr = ptr;
	registration->held = needs_pin(comm->node, ptr, len);
	if (registration->held)
		zcoll_hold_add(comm->node->domain, &registration->hold, ptr,
			       len);
	pthread_mutex_lock(&comm->lock);
	list_add(&comm->registrations, &registration->link);
	pthread_mutex_unlock(&comm->lock);
	return 0;
}

int zcoll_comm_deregister(struct zcoll_comm *comm, const void *ptr)
{
	struct registration *registration;

	pthread_mutex_lock(&comm->lock);
	list_for_each(registration, &comm->registrations, link)
		if (registration->ptr == ptr)
			break;
	if (registration)
		list_del(&registration->link);
	pthread_mutex_unlock(&comm->lock);
	if (!registration)
		return zcoll_error(-EINVAL, "deregister: %p is not registered",
				   ptr);
	drop_registration(comm, registration);
	return 0;
}
