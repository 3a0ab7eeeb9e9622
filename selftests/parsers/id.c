// SPDX-License-Identifier: MIT
#include "boot/id.h"
#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct zcoll_identity identity = { .size = 2 };
	struct zcoll_id id = { 0 };

	memcpy(&id, data, size < sizeof(id) ? size : sizeof(id));
	if (!zcoll_id_take(&id, &identity))
		require(identity.port == zcoll_id_port(&id));
	return 0;
}
