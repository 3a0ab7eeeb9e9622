// SPDX-License-Identifier: MIT
/* A verbs program that knows the secret and a key can read, but not write. */
#include <rdma/rdma_verbs.h>

#include "../../harness/kmod/pair.h"

static struct rdma_cm_id *make_id(uint32_t port)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 1,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.sq_sig_all = 1,
	};
	struct rdma_cm_id *id;
	char service[8];

	snprintf(service, sizeof(service), "%u", port);
	must(!rdma_getaddrinfo("10.77.0.1", service, &hints, &address));
	must(!rdma_create_ep(&id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	return id;
}

/* Fills @buf by a read, and then tries to write other data back. */
static void read_then_write(const struct end *owner, char *buf)
{
	struct zcoll_hello hello = { ZCOLL_HELLO_MAGIC, ZCOLL_HELLO_VERSION,
				     SECRET, CALLER };
	struct rdma_conn_param param = { .private_data = &hello,
					 .private_data_len = sizeof(hello),
					 .initiator_depth = 1,
					 .retry_count = 6 };
	struct rdma_cm_id *id = make_id(owner->port);
	struct ibv_mr *mr = rdma_reg_msgs(id, buf, PAGE);
	struct end end = *owner;
	struct zcoll_cqe key;
	struct ibv_wc wc;

	must(mr);
	queue_submit(&end.queue,
		     (struct zcoll_sqe){ .opcode = ZCOLL_SQE_ACCEPT });
	must(!rdma_connect(id, &param));
	end.connection = queue_wait(&end.queue).key;
	key = end_export(&end, 0, PAGE);
	must(!rdma_post_read(id, NULL, buf, PAGE, mr, 0, key.value, key.key));
	must(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	must(filled(buf, PAGE, 1));
	fill(buf, PAGE, 2);
	must(!rdma_post_write(id, NULL, buf, PAGE, mr, 0, key.value, key.key));
	must(rdma_get_send_comp(id, &wc) == 1 && wc.status != IBV_WC_SUCCESS);
	rdma_dereg_mr(mr);
	rdma_destroy_ep(id);
}

TEST_F(pair, a_key_does_not_allow_a_write)
{
	fill(self->a.buf, PAGE, 1);
	end_listen(&self->a);
	read_then_write(&self->a, pages_alloc(PAGE));
	EXPECT_TRUE(filled(self->a.buf, PAGE, 1));
}

TEST_HARNESS_MAIN
