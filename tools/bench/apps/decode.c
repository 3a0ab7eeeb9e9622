// SPDX-License-Identifier: MIT
/*
 * One token of a tensor-parallel transformer, with bf16 weights and a batch of
 * one. Each rank holds what it would of a model of 125 million parameters split
 * twelve ways: one head, and a twelfth of the perceptron and of the vocabulary.
 * A layer has two allreduces of the hidden state, and the logits are gathered.
 *
 * The answer is checked against a pass that sums the ranks' terms in double
 * precision, and moves data only by send and receive.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app.h"

#define LAYERS 12
#define HIDDEN 768
#define HEAD 64
#define INNER 256
#define VOCABULARY 4096
#define CONTEXT 128 /* with the new token, which is last */
#define LANES 64

/* In tiles of LANES columns, each of which is contiguous. */
struct matrix {
	size_t rows;
	size_t columns;
	uint16_t *bf16;
};

static struct layer {
	struct matrix qkv, projection, up, down;
	float keys[HEAD][CONTEXT];
	float values[CONTEXT][HEAD];
} layers[LAYERS];

static struct matrix head;
static float embedding[HIDDEN], *logits, *right_logits;
static int our_rank, nr_ranks;
static uint64_t next_key;

WIDE_VECTORS static void multiply(float *out, const struct matrix *m,
				  const float *in)
{
	const uint16_t *weights = m->bf16;

	for (size_t column = 0; column < m->columns; column += LANES) {
		float sums[LANES] = { 0 };

		for (size_t row = 0; row < m->rows; row++, weights += LANES) {
			for (int i = 0; i < LANES; i++) {
				union {
					uint32_t bits;
					float value;
				} weight = { (uint32_t)weights[i] << 16 };

				sums[i] += in[row] * weight.value;
			}
		}
		memcpy(out + column, sums, sizeof(sums));
	}
}

static void normalize(float *out, const float *in)
{
	float squares = 0, scale;

	for (int i = 0; i < HIDDEN; i++)
		squares += in[i] * in[i];
	scale = 1 / sqrtf(squares / HIDDEN);
	for (int i = 0; i < HIDDEN; i++)
		out[i] = in[i] * scale;
}

WIDE_VECTORS static void attend(float *restrict out, struct layer *layer,
				const float *qkv)
{
	float scores[CONTEXT] = { 0 }, total = 0;

	for (int i = 0; i < HEAD; i++) {
		layer->keys[i][CONTEXT - 1] = qkv[HEAD + i];
		layer->values[CONTEXT - 1][i] = qkv[2 * HEAD + i];
	}
	for (int i = 0; i < HEAD; i++)
		for (int t = 0; t < CONTEXT; t++)
			scores[t] += qkv[i] * layer->keys[i][t];
	for (int t = 0; t < CONTEXT; t++) {
		scores[t] = expf(scores[t] / sqrtf(HEAD));
		total += scores[t];
	}
	memset(out, 0, HEAD * sizeof(*out));
	for (int t = 0; t < CONTEXT; t++)
		for (int i = 0; i < HEAD; i++)
			out[i] += scores[t] / total * layer->values[t][i];
}

static void gather_by_messages(const float *own, float *all, int count)
{
	for (int shift = 0; shift < nr_ranks; shift++) {
		int from = (our_rank + nr_ranks - shift) % nr_ranks;

		MPI_Sendrecv(own, count, MPI_FLOAT,
			     (our_rank + shift) % nr_ranks, 0,
			     all + (size_t)from * count, count, MPI_FLOAT, from,
			     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
}

static void sum_by_messages(const float *term, float *sum)
{
	float(*terms)[HIDDEN] = heap_alloc(nr_ranks * sizeof(*terms));

	gather_by_messages(term, *terms, HIDDEN);
	for (int i = 0; i < HIDDEN; i++) {
		double exact = 0;

		for (int rank = 0; rank < nr_ranks; rank++)
			exact += terms[rank][i];
		sum[i] = (float)exact;
	}
	free(terms);
}

/* Adds every rank's product of @m and @in to @state. */
static void add_products(float *state, const struct matrix *m, const float *in,
			 bool by_messages)
{
	float term[HIDDEN], sum[HIDDEN];

	multiply(term, m, in);
	if (by_messages)
		sum_by_messages(term, sum);
	else
		app_allreduce_sum(term, sum, HIDDEN, MPI_FLOAT);
	for (int i = 0; i < HIDDEN; i++)
		state[i] += sum[i];
}

static void forward(float *all_logits, bool by_messages)
{
	static float state[HIDDEN], normal[HIDDEN], qkv[3 * HEAD], mixed[HEAD];
	static float inner[INNER], own_logits[VOCABULARY];

	memcpy(state, embedding, sizeof(state));
	for (struct layer *layer = layers; layer < layers + LAYERS; layer++) {
		normalize(normal, state);
		multiply(qkv, &layer->qkv, normal);
		attend(mixed, layer, qkv);
		add_products(state, &layer->projection, mixed, by_messages);
		normalize(normal, state);
		multiply(inner, &layer->up, normal);
		for (int i = 0; i < INNER; i++)
			inner[i] = inner[i] > 0 ? inner[i] : 0;
		add_products(state, &layer->down, inner, by_messages);
	}
	normalize(normal, state);
	multiply(own_logits, &head, normal);
	if (by_messages)
		gather_by_messages(own_logits, all_logits, VOCABULARY);
	else
		app_allgather(own_logits, all_logits, VOCABULARY, MPI_FLOAT);
}

static void decode(void)
{
	forward(logits, false);
}

/* It clears the logits, so that the next run cannot pass on this one's. */
static bool is_right(void)
{
	bool right = true;

	for (size_t i = 0; i < (size_t)nr_ranks * VOCABULARY; i++) {
		right &= fabsf(logits[i] - right_logits[i]) < 1e-3F;
		logits[i] = NAN;
	}
	return right;
}

static struct matrix make_matrix(size_t rows, size_t columns)
{
	struct matrix m = { rows, columns,
			    heap_alloc(rows * columns * sizeof(uint16_t)) };
	double scale = 1 / sqrt((double)rows);

	for (size_t i = 0; i < rows * columns; i++) {
		union {
			float value;
			uint32_t bits;
		} weight = { (float)(noise(next_key++) * scale) };

		m.bf16[i] = weight.bits >> 16;
	}
	return m;
}

static const char *set_up(int rank, int ranks)
{
	our_rank = rank;
	nr_ranks = ranks;
	for (int i = 0; i < HIDDEN; i++)
		embedding[i] = (float)noise(i);
	next_key = (uint64_t)(rank + 1) << 32;
	for (struct layer *layer = layers; layer < layers + LAYERS; layer++) {
		layer->qkv = make_matrix(HIDDEN, (size_t)3 * HEAD);
		layer->projection = make_matrix(HEAD, HIDDEN);
		layer->up = make_matrix(HIDDEN, INNER);
		layer->down = make_matrix(INNER, HIDDEN);
		for (int t = 0; t < CONTEXT; t++) {
			for (int i = 0; i < HEAD; i++) {
				layer->keys[i][t] = (float)noise(next_key++);
				layer->values[t][i] = (float)noise(next_key++);
			}
		}
	}
	head = make_matrix(HIDDEN, VOCABULARY);
	logits = heap_alloc(sizeof(float) * ranks * VOCABULARY);
	right_logits = heap_alloc(sizeof(float) * ranks * VOCABULARY);
	forward(right_logits, true);
	return NULL;
}

const struct app decode_app = { "decode", set_up, decode, is_right };
