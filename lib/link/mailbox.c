// SPDX-License-Identifier: MIT
#include "base/error.h"
#include "link/mailbox.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int zcoll_mailbox_create(const struct zcoll_mailbox_setup *setup,
			 struct zcoll_mailbox **mailbox)
{
	return zcoll_error(-EOPNOTSUPP, "there is no link");
}
int zcoll_mailbox_prepare(struct zcoll_mailbox *mailbox)
{
	return 0;
}
int zcoll_mailbox_connect(struct zcoll_mailbox *mailbox)
{
	return 0;
}
void zcoll_mailbox_post(struct zcoll_mailbox *mailbox,
			struct zcoll_transfer *transfer)
{
}
int zcoll_mailbox_progress(struct zcoll_mailbox *mailbox)
{
	return 0;
}
void zcoll_mailbox_cancel(struct zcoll_mailbox *mailbox, int err)
{
}
void zcoll_mailbox_count(const struct zcoll_mailbox *mailbox, uint64_t *bytes)
{
}
void zcoll_mailbox_close(struct zcoll_mailbox *mailbox)
{
}
void zcoll_mailbox_release(struct zcoll_mailbox *mailbox, bool with_arena)
{
}
