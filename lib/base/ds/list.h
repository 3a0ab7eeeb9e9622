/* SPDX-License-Identifier: MIT */
/* Circular doubly linked lists, embedded in their entries. */
#ifndef ZCOLL_BASE_DS_LIST_H
#define ZCOLL_BASE_DS_LIST_H

#include "base/util.h"

struct list {
	struct list *next, *prev;
};

#define LIST_INIT(head)          \
	{                        \
		&(head), &(head) \
	}

static inline void list_init(struct list *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

/* Inserts @entry after @where: at the front, if that is the head. */
static inline void list_add(struct list *where, struct list *entry)
{
	entry->next = where->next;
	entry->prev = where;
	where->next->prev = entry;
	where->next = entry;
}

static inline void list_add_tail(struct list *head, struct list *entry)
{
	list_add(head->prev, entry);
}

/* Leaves @entry an empty list, so removing it twice is harmless. */
static inline void list_del(struct list *entry)
{
	entry->prev->next = entry->next;
	entry->next->prev = entry->prev;
	list_init(entry);
}

/* The entry that holds @link, or NULL if @link is @head. */
static inline void *list_entry_at(const struct list *head,
				  const struct list *link, size_t offset)
{
	return link == head ? NULL : (char *)link - offset;
}

#define list_entry(head, link, type, member) \
	((type *)list_entry_at(head, link, offsetof(type, member)))
#define list_first(head, type, member) \
	list_entry(head, (head)->next, type, member)
#define list_next(pos, head, member) \
	list_entry(head, (pos)->member.next, __typeof__(*(pos)), member)

/* @pos is NULL after a loop that ran to its end. */
#define list_for_each(pos, head, member)                                  \
	for ((pos) = list_first(head, __typeof__(*(pos)), member); (pos); \
	     (pos) = list_next(pos, head, member))

/* The body may remove @pos. */
#define list_for_each_safe(pos, after, head, member)                  \
	for ((pos) = list_first(head, __typeof__(*(pos)), member);    \
	     (pos) && ((after) = list_next(pos, head, member), true); \
	     (pos) = (after))

#endif /* ZCOLL_BASE_DS_LIST_H */
