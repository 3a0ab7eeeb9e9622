// SPDX-License-Identifier: MIT
/* Init, messages and shrink cost a rank what it uses, and not the size of the job. */
#include <stdatomic.h>
#include <sys/syscall.h>

#include "../../harness/selftest.h"
#include "../../harness/net/cluster.h"
#include "../../harness/net/sockets.h"

#undef ARRAY_SIZE
#include "core/comm.h"
#include "p2p/peer.h"
#include "transport/net/context_internal.h"

#define NODES 5
#define EACH 6
#define LAYOUT "000000111111222222333333444444"
#define VICTIM (2 * EACH)

static atomic_int nr_root_calls;

int accept4(int listener, __SOCKADDR_ARG address, socklen_t *len, int flags)
{
	int sock = (int)syscall(SYS_accept4, listener, address, len, flags);
	struct sockaddr_in name = { 0 };
	socklen_t size = sizeof(name);

	/* Both families have the port in the same place. */
	nr_root_calls += sock >= 0 &&
			 !getsockname(sock, (struct sockaddr *)&name, &size) &&
			 name.sin_family != AF_UNIX &&
			 ntohs(name.sin_port) == CLUSTER_PORT;
	return sock;
}

static int length(const struct list *head)
{
	int nr = 0;

	for (const struct list *link = head->next; link != head;
	     link = link->next)
		nr++;
	return nr;
}

static int nr_net_peers(const struct zcoll_comm *comm)
{
	int nr;

	pthread_mutex_lock(&zcoll_net.lock);
	nr = length(&comm->multinode->net_context->added);
	pthread_mutex_unlock(&zcoll_net.lock);
	return nr;
}

static void talk_to_neighbours(struct rank *r)
{
	int next = (r->rank + EACH) % r->size, got;
	int before = (r->rank + r->size - EACH) % r->size;
	const struct zcoll_message both[] = {
		{ ZCOLL_SEND, next, 0, ZCOLL_I32, &r->rank, 1 },
		{ ZCOLL_RECV, before, 0, ZCOLL_I32, &got, 1 },
	};
	int most = r->rank % EACH ? 2 : NODES - 1;
	struct path_mark mark = path_mark(r->comm);
	struct zcoll_comm *copy;

	CHECK_EQ(nr_root_calls, r->rank ? 0 : NODES);
	CHECK_OK(zcoll_batch(r->comm, both, ARRAY_SIZE(both), NULL));
	CHECK_EQ(got, before);
	CHECK_TCP(&mark, sizeof(got));
	job_barrier(r);
	CHECK_LE(count_connections(), most);
	CHECK_LE(nr_net_peers(r->comm), most);
	CHECK_LE(length(&r->comm->p2p->all), EACH + most);
	CHECK_EQ(zcoll_p2p_progress(r->comm->p2p), 0);
	CHECK_EQ(length(&r->comm->p2p->active), 0);
	job_barrier(r);

	CHECK_OK(zcoll_dup(r->comm, &copy, NULL));
	CHECK(zcoll_av_record(copy->multinode->av, next) ==
	      zcoll_av_record(r->comm->multinode->av, next));
	CHECK_OK(zcoll_destroy(copy));
}

TEST(a_rank_has_state_for_the_peers_that_it_uses)
{
	CLUSTER();
	RUN_ON(LAYOUT, .before_init = cluster_say_spread,
	       .body = talk_to_neighbours);
}

static int count_shrink_msgs(const struct zcoll_comm *comm)
{
	const struct net_peer *peer;
	int nr = 0;

	pthread_mutex_lock(&zcoll_net.lock);
	list_for_each(peer, &comm->multinode->net_context->added, link)
		nr += (int)peer->shrink_sent;
	pthread_mutex_unlock(&zcoll_net.lock);
	return nr;
}

/* The victim leads a node, so the other leaders have to find its successor. */
static void survive(struct rank *r)
{
	bool leads = !(r->rank % EACH) || r->rank == VICTIM + 1;
	int contacts = EACH - 1 + (leads ? NODES - 1 : 0);
	struct zcoll_comm *smaller;

	job_barrier(r);
	if (r->rank == VICTIM)
		raise(SIGKILL);
	CHECK_EQ(zcoll_barrier(r->comm, NULL), -ECONNRESET);
	CHECK_MESSAGE("rank %d on node2", VICTIM);
	CHECK_OK(zcoll_shrink(r->comm, &smaller, NULL));
	CHECK_EQ(zcoll_size(smaller), r->size - 1);
	CHECK_ALLREDUCE(smaller, MEM_MALLOC, 1, 1);
	CHECK_LE(count_connections(), contacts);
	CHECK_GE(count_shrink_msgs(r->comm), EACH - 2);
	CHECK_LE(count_shrink_msgs(r->comm), (leads ? 6 : 3) * contacts);
	CHECK_OK(zcoll_barrier(smaller, NULL));
	CHECK_OK(zcoll_destroy(smaller));
}

TEST(a_shrink_joins_the_ranks_of_a_node_and_the_leaders)
{
	CLUSTER();
	RUN_ON(LAYOUT, .body = survive, .killed = RANK_BIT(VICTIM));
}

/* The last rank does not come, so the others stay in the bootstrap. */
static void die_in_init(struct rank *r)
{
	int victim = *(const int *)r->arg;
	pid_t self = getpid();

	cluster_say_spread(r);
	if (r->rank == r->size - 1)
		return;
	/* Rank 1 is the first of its node, and so its proxy. */
	if (r->rank > 1)
		sleep_ms(100 * test_slowdown());
	if (r->rank == victim && !fork()) {
		sleep_ms(300 * test_slowdown());
		kill(self, SIGKILL);
		_exit(0);
	}
	CHECK_EQ(zcoll_init(&r->comm, NULL), -ECONNRESET);
	CHECK_MESSAGE("rank %d on node1 died during init", victim);
}

TEST(a_death_in_the_bootstrap_is_named_on_every_node)
{
	CLUSTER();
	for (int victim = 1; victim < 3; victim++)
		RUN_ON("0111222", .no_init = true, .body = die_in_init,
		       .arg = &victim, .killed = RANK_BIT(victim));
}

TEST_HARNESS_MAIN
