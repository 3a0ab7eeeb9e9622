/* SPDX-License-Identifier: MIT */
/* zcoll check: what the report says of the nodes, and what it must not say. */
#ifndef ZCOLL_TOOL_CHECK_FACTS_H
#define ZCOLL_TOOL_CHECK_FACTS_H

#include "../common/cli.h"

#define FACT_SIZE 256
#define NAME_SIZE 64

enum text_fact {
	FACT_CPU,
	FACT_ARCHITECTURE,
	FACT_SIMD,
	FACT_GOVERNOR,
	FACT_SYSTEM,
	FACT_KERNEL,
	FACT_LIBC,
	FACT_HUGE_PAGES,
	FACT_IOMMU,
	FACT_MODULE,
	FACT_ADAPTERS,
	FACT_INTERFACES,
	NR_TEXT_FACTS,
};

enum number_fact {
	FACT_RANKS,
	FACT_BOUND_CPUS,
	FACT_CPUS,
	FACT_SOCKETS,
	FACT_NUMA_NODES,
	FACT_CACHES,
	FACT_MEMORY,
	FACT_PAGE,
	FACT_MEMLOCK,
	FACT_VIRTUAL,
	NR_NUMBER_FACTS,
};

extern const char *const text_fact_names[NR_TEXT_FACTS];
extern const char *const number_fact_names[NR_NUMBER_FACTS];

/* A node. An empty text is absent or unknown, and UINT64_MAX is no limit. */
struct facts {
	char texts[NR_TEXT_FACTS][FACT_SIZE];
	uint64_t numbers[NR_NUMBER_FACTS];
};

/* A rank. Rank 0 needs the names, to keep them out of the report. */
struct identity {
	uint64_t node;
	char host[NAME_SIZE];
	char user[NAME_SIZE];
};

/* So many @nodes have the same @facts. */
struct node_kind {
	struct facts facts;
	int nodes;
};

struct survey {
	struct identity *identities;
	struct node_kind *kinds;
	int nr_kinds;
};

void read_identity(struct identity *identity);
void read_facts(struct facts *facts, int ranks);
void group_nodes(struct survey *survey, const struct facts *nodes, int nr);

/* redact.c */
struct secrets;

/* The names of the ranks, and the values of this process's private variables. */
struct secrets *list_secrets(const struct identity *identities, int ranks);
void free_secrets(struct secrets *secrets);
/* Replaces the secrets in @text. */
void redact_names(const struct secrets *secrets, char *text, size_t size);
/* Also replaces any word that has the form of a path, an address or a domain name. */
void redact_message(const struct secrets *secrets, char *text, size_t size);

#endif /* ZCOLL_TOOL_CHECK_FACTS_H */
