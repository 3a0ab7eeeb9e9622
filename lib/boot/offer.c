// SPDX-License-Identifier: MIT
/* Which of this node's addresses a rank offers as rails. */
#include "boot/rails.h"

void zcoll_rails_offer(struct zcoll_contact *contact, struct zcoll_address met)
{
	contact->addresses[0].ip = met.ip;
	contact->nr_rails = 1;
}
