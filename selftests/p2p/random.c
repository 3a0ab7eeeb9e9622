// SPDX-License-Identifier: MIT
/*
 * Seeded random traffic against a model. In a round every rank draws the same
 * list of messages. It starts its sends in that order and its receives in a
 * shuffled one, and the model says which message each receive must get.
 */
#include "../harness/each_path.h"
#include "../harness/message.h"

#define ROUNDS 12
#define MESSAGES 96
#define TAGS 3
#define MOST (160 * KIB)

struct note {
	int from;
	int to;
	int tag;
	size_t bytes;
	uint64_t seed;
	bool taken;
};

/* One of this rank's sends or receives; the latter must get @note. */
struct errand {
	const struct note *note;
	struct buffer buf;
	struct zcoll_span spans[3];
	struct zcoll_envelope envelope;
	struct zcoll_request *request;
};

struct round {
	struct rank *r;
	uint64_t state;
	struct note notes[MESSAGES];
	struct errand items[2 * MESSAGES];
	struct zcoll_message messages[2 * MESSAGES];
	size_t nr;
};

static size_t draw(struct round *round, size_t below)
{
	round->state = mix64(round->state);
	return round->state % below;
}

static void draw_notes(struct round *round)
{
	static const size_t limits[] = { 40, 300, 2 * EAGER, 40 * KIB, MOST };

	for (struct note *note = round->notes; note < round->notes + MESSAGES;
	     note++) {
		note->from = (int)draw(round, round->r->size);
		note->to = (int)draw(round, round->r->size);
		note->tag = (int)draw(round, TAGS);
		note->bytes =
			draw(round, limits[draw(round, ARRAY_SIZE(limits))]);
		note->seed = round->state;
	}
}

/* The model: the oldest message to us that is left and fits. */
static struct note *oldest(struct round *round, int from, int tag)
{
	for (struct note *note = round->notes; note < round->notes + MESSAGES;
	     note++)
		if (!note->taken && note->to == round->r->rank &&
		    note->from == from &&
		    (tag == ZCOLL_ANY_TAG || note->tag == tag))
			return note;
	return NULL;
}

/* Any source is certain to mean @from when nobody else sends us that tag. */
static bool sole_sender(const struct round *round, int from, int tag)
{
	for (const struct note *note = round->notes;
	     note < round->notes + MESSAGES; note++)
		if (!note->taken && note->to == round->r->rank &&
		    note->from != from &&
		    (tag == ZCOLL_ANY_TAG || note->tag == tag))
			return false;
	return true;
}

static void add(struct round *round, const struct note *note,
		enum zcoll_direction direction, int peer, int tag)
{
	struct zcoll_message *message = &round->messages[round->nr];
	struct errand *item = &round->items[round->nr++];
	size_t cut;

	item->note = note;
	if (direction == ZCOLL_SEND)
		item->buf = letter_write(round->r, note->bytes, note->seed);
	else
		item->buf =
			letter_blank(round->r, note->bytes + draw(round, 9));
	*message = letter_message(direction, peer, tag, &item->buf);
	message->envelope = &item->envelope;
	if (draw(round, 4))
		return;
	cut = draw(round, item->buf.bytes + 1);
	item->spans[0] = (struct zcoll_span){ item->buf.data, cut };
	item->spans[2] = (struct zcoll_span){ (char *)item->buf.data + cut,
					      item->buf.bytes - cut };
	message->spans = item->spans;
	message->nr_spans = ARRAY_SIZE(item->spans);
}

/* Adds a receive for a random one of the messages left; false if none is. */
static bool add_receive(struct round *round)
{
	size_t first = draw(round, MESSAGES);

	for (size_t i = 0; i < MESSAGES; i++) {
		struct note *note = &round->notes[(first + i) % MESSAGES];
		int from = note->from, tag = note->tag;

		if (note->taken || note->to != round->r->rank)
			continue;
		if (!draw(round, 3))
			tag = ZCOLL_ANY_TAG;
		note = oldest(round, from, tag);
		if (sole_sender(round, from, tag) && draw(round, 2))
			from = ZCOLL_ANY_SOURCE;
		note->taken = true;
		add(round, note, ZCOLL_RECV, from, tag);
		return true;
	}
	return false;
}

static void plan_ours(struct round *round)
{
	round->state += round->r->rank + 1;
	for (struct note *note = round->notes; note < round->notes + MESSAGES;
	     note++) {
		if (note->from == round->r->rank)
			add(round, note, ZCOLL_SEND, note->to, note->tag);
		if (!draw(round, 2 * (size_t)round->r->size))
			add_receive(round);
	}
	while (add_receive(round))
		;
}

/* As one batch, or each by itself, where receives after the last send block. */
static void run(struct round *round)
{
	size_t unblocked = round->nr;

	if (draw(round, 2)) {
		CHECK_OK(zcoll_batch(round->r->comm, round->messages, round->nr,
				     NULL));
		return;
	}
	while (unblocked &&
	       round->messages[unblocked - 1].direction != ZCOLL_SEND)
		unblocked--;
	for (size_t i = 0; i < unblocked; i++)
		round->items[i].request =
			letter_start(round->r, round->messages[i]);
	for (size_t i = unblocked; i < round->nr; i++)
		CHECK_OK(zcoll_batch(round->r->comm, &round->messages[i], 1,
				     NULL));
	for (size_t i = 0; i < unblocked; i++)
		letter_finish(round->items[i].request);
}

static void verify(struct round *round, const struct path_mark *mark)
{
	uint64_t expected[ZCOLL_MAX_PATHS] = { 0 };
	struct zcoll_stats stats = path_delta(mark);

	for (size_t i = 0; i < round->nr; i++) {
		struct errand *item = &round->items[i];
		const struct note *note = item->note;

		if (round->messages[i].direction != ZCOLL_SEND) {
			CHECK_EQ(item->envelope.rank, note->from);
			CHECK_EQ(item->envelope.tag, note->tag);
			CHECK_EQ(item->envelope.count, note->bytes);
			if (note->from != round->r->rank)
				expected[letter_path(round->r, note->bytes)] +=
					note->bytes;
		}
		letter_read(&item->buf, note->bytes, note->seed);
	}
	for (int path = 0; path < ZCOLL_MAX_PATHS; path++)
		CHECK_EQ(stats.bytes[path], expected[path]);
}

static void traffic(struct rank *r)
{
	for (int i = 0; i < ROUNDS; i++) {
		struct round round = { r, (uint64_t)r->size * ROUNDS + i };
		struct path_mark mark = path_mark(r->comm);

		check_context("round %d of %d ranks", i, r->size);
		draw_notes(&round);
		plan_ours(&round);
		run(&round);
		verify(&round, &mark);
		/* No wildcard may take a message of the next round. */
		job_barrier(r);
	}
}

TEST_F(path, random_traffic)
{
	for (int size = 1; size <= 6; size++)
		ASSERT_EQ(0, run_ranks(size, variant->name, traffic));
}

TEST_HARNESS_MAIN
