// SPDX-License-Identifier: MIT
/* Buffers that stay pinned: the caller's, and those of persistent requests. */
#include <stdlib.h>

#include "base/lock.h"
#include "coll/register.h"
#include "transport/transport.h"

/*
 * @key, in the communicator's tree, is an empty interval at @owner; or at the
 * buffer, if it is the caller's. @local pins it for this node, if @has_local.
 * @remote registers it with @transport, if that is set.
 */
struct registration {
	struct zcoll_interval_node key;
	const void *owner;
	bool has_local;
	const struct zcoll_transport *transport;
	struct zcoll_registration local, remote;
};

static bool needs_pin(const struct zcoll_node *node, const void *ptr,
		      size_t len)
{
	uint64_t address;

	if (len && (node->paths & node->settings.paths & BIT(ZCOLL_PATH_DMA)))
		return true;
	if ((node->paths & BIT(ZCOLL_PATH_MAP)) &&
	    zcoll_arena_find(ptr, len, &address))
		return false;
	return len && (node->paths & BIT(ZCOLL_PATH_PIN));
}

static int add(struct zcoll_comm *comm, const void *owner, const void *ptr,
	       size_t len)
{
	bool has_local = needs_pin(comm->node, ptr, len);
	const struct zcoll_transport *transport =
		comm->multinode ? zcoll_transport_for_memory(zcoll_av_record(
					  comm->multinode->av, comm->rank)) :
				  NULL;
	struct registration *registration;

	if (owner && !has_local && !transport)
		return 0;
	registration = calloc(1, sizeof(*registration));
	if (!registration)
		return zcoll_no_memory();
	registration->owner = owner;
	registration->key.start = (uintptr_t)(owner ?: ptr);
	registration->key.end = registration->key.start;
	registration->has_local = has_local;
	if (has_local)
		zcoll_registration_add(comm->node->domain, &registration->local,
				       ptr, len);
	if (transport &&
	    transport->mem_register(&registration->remote, ptr, len))
		registration->transport = transport;
	zcoll_lock(&comm->lock);
	zcoll_interval_insert(&comm->registrations, &registration->key);
	zcoll_unlock(&comm->lock);
	return 0;
}

static struct registration *registration_of(struct zcoll_interval_node *key)
{
	return container_of(key, struct registration, key);
}

static void drop(struct zcoll_comm *comm, struct registration *registration)
{
	if (registration->has_local)
		zcoll_registration_remove(comm->node->domain,
					  &registration->local);
	if (registration->transport)
		registration->transport->mem_deregister(&registration->remote);
	zcoll_interval_remove(&comm->registrations, &registration->key);
	free(registration);
}

/* One of the caller's, by @ptr; or all of another @owner's. */
static bool drop_matching(struct zcoll_comm *comm, const void *owner,
			  const void *ptr)
{
	uintptr_t at = (uintptr_t)(owner ?: ptr);
	bool found = false;

	zcoll_lock(&comm->lock);
	zcoll_for_each_covering(key, &comm->registrations, at, at) {
		if (registration_of(key)->owner != owner)
			continue;
		drop(comm, registration_of(key));
		found = true;
		if (!owner)
			break;
	}
	zcoll_unlock(&comm->lock);
	return found;
}

int zcoll_comm_register(struct zcoll_comm *comm, const void *owner,
			const void *ptr, size_t len)
{
	for_each_member(member, comm) {
		int err = add(member, owner, ptr, len);

		if (err)
			return err;
	}
	return 0;
}

int zcoll_comm_deregister(struct zcoll_comm *comm, const void *ptr)
{
	bool found = false;

	for_each_member(member, comm)
		found |= drop_matching(member, NULL, ptr);
	if (!found)
		return zcoll_error(-EINVAL, "deregister: %p is not registered",
				   ptr);
	return 0;
}

void zcoll_comm_deregister_owner(struct zcoll_comm *comm, const void *owner)
{
	for_each_member(member, comm)
		if (load_relaxed(&member->node))
			drop_matching(member, owner, NULL);
}

void zcoll_comm_deregister_all(struct zcoll_comm *comm)
{
	zcoll_lock(&comm->lock);
	zcoll_for_each_interval(key, &comm->registrations)
		drop(comm, registration_of(key));
	zcoll_unlock(&comm->lock);
}
