// SPDX-License-Identifier: MIT
#include <string.h>

#include "scene.h"

struct scene scene_over(char *source, char *target, size_t length)
{
	struct scene scene = {
		.owner = rank_join(domain_create()),
		.length = length,
		.source = source,
		.target = target,
	};

	must(source && target);
	fill(source, length, 1);
	memset(target, CANARY, length);
	scene.reader = rank_join(scene.owner.domain);
	scene.queue = queue_open(scene.reader.fd, 64, 64);
	scene.from = region_register(scene.owner.fd, source, length);
	scene.to = region_register(scene.reader.fd, target, length);
	return scene;
}

struct scene scene_open(size_t length)
{
	return scene_over(pages_alloc(length), pages_alloc(length), length);
}

void scene_close(const struct scene *scene)
{
	queue_close(&scene->queue);
	rank_close(&scene->reader);
	rank_close(&scene->owner);
	must(!close(scene->owner.domain));
}

struct zcoll_sqe copy_entry(uint64_t to, uint64_t from, size_t length)
{
	return (struct zcoll_sqe){
		.opcode = ZCOLL_SQE_COPY,
		.length = length,
		.local = to,
		.remote = from,
	};
}

struct zcoll_sqe scene_entry(const struct scene *scene)
{
	return copy_entry(scene->to.id, scene->from.id, scene->length);
}

bool untouched(const char *buf, size_t length)
{
	return !length ||
	       (*buf == (char)CANARY && !memcmp(buf, buf + 1, length - 1));
}

size_t scene_copy(const struct scene *scene, size_t to, size_t from,
		  size_t length)
{
	struct zcoll_sqe sqe =
		copy_entry(scene->to.id + to, scene->from.id + from, length);
	long long by_cpu = counter("cpu_copy_bytes");
	long long by_engine = counter("dma_bytes");
	struct zcoll_cqe cqe = queue_run(&scene->queue, sqe);

	must(cqe.result == (int)length);
	must(!memcmp(scene->target + to, scene->source + from, length));
	memset(scene->target + to, CANARY, length);
	must(untouched(scene->target, scene->length));
	must(counter("dma_bytes") - by_engine == (long long)cqe.value);
	must(counter("cpu_copy_bytes") - by_cpu + cqe.value == length);
	return cqe.value;
}

/* Shared memory, mapped in falling order of page frames. */
char *scattered_alloc(size_t length)
{
	int memory = memfd_create("scattered", 0);
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	size_t nr_pages = length / PAGE;
	char *buf = pages_alloc(length);
	uint64_t frames[nr_pages];
	char *view;

	must(memory >= 0 && pagemap >= 0 && !ftruncate(memory, (off_t)length));
	view = mmap(NULL, length, PROT_RW, MAP_SHARED, memory, 0);
	must(view != MAP_FAILED);
	memset(view, 1, length);
	must(pread(pagemap, frames, sizeof(frames),
		   (off_t)((uintptr_t)view / PAGE * sizeof(*frames))) ==
	     (ssize_t)sizeof(frames));
	for (size_t i = 0; i < nr_pages; i++) {
		size_t place = 0;

		for (size_t j = 0; j < nr_pages; j++)
			place += frames[j] > frames[i];
		must(mmap(buf + place * PAGE, PAGE, PROT_RW,
			  MAP_SHARED | MAP_FIXED, memory,
			  (off_t)(i * PAGE)) != MAP_FAILED);
	}
	must(!munmap(view, length) && !close(memory) && !close(pagemap));
	return buf;
}
