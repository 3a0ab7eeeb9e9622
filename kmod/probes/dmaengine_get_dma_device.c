// SPDX-License-Identifier: GPL-2.0-only
#include <linux/dmaengine.h>

static inline bool probe(struct dma_chan *chan)
{
	return dmaengine_get_dma_device(chan);
}
