/* From logits to a token, as models/_sampling.py does it. It needs no libm. */
#include "internal.h"

#if BDH_IS_MODEL

/* ---- NumPy's default generator: PCG64, seeded through SeedSequence. A number is four words, lowest first.
 * ---- */

/* state = state * factor + term */
static void multiply_add(uint32_t *state, const uint32_t *factor, const uint32_t *term) {
    uint32_t sum[4] = {term[0], term[1], term[2], term[3]};
    for (int i = 0; i < 4; i++) {
        uint64_t carry = 0;
        for (int j = 0; i + j < 4; j++) {
            carry += (uint64_t)state[i] * factor[j] + sum[i + j];
            sum[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
    }
    BDH_COPY(state, sum, sizeof sum);
}

static void step(bdh_sampler *sampler) {
    static const uint32_t factor[4] = {0x9FCCF645, 0x4385DF64, 0x1FC65DA4, 0x2360ED05};
    multiply_add(sampler->state, factor, sampler->increment);
}

static uint32_t scrambled(uint32_t word, uint32_t *key, uint32_t factor) {
    word ^= *key;
    *key *= factor;
    word *= *key;
    return word ^ word >> 16;
}

void bdh_sampler_make(bdh_sampler *sampler, uint64_t seed) {
    uint32_t pool[4] = {(uint32_t)seed, (uint32_t)(seed >> 32), 0, 0}, key = 0x43B0D7E5, words[8];
    for (int index = 0; index < 4; index++) pool[index] = scrambled(pool[index], &key, 0x931E8875);
    for (int from = 0; from < 4; from++) {
        for (int to = 0; to < 4; to++) {
            if (from == to) continue;
            uint32_t mixed = 0xCA01F9DD * pool[to] - 0x4973F715 * scrambled(pool[from], &key, 0x931E8875);
            pool[to] = mixed ^ mixed >> 16;
        }
    }
    /* They come as 64-bit halves, the higher first. */
    key = 0x8B51F9DD;
    for (int index = 0; index < 8; index++) words[index ^ 2] = scrambled(pool[index % 4], &key, 0x58F38DED);

    static const uint32_t one[4] = {1}, two[4] = {2};
    *sampler = (bdh_sampler){1, 0, 1, 0, {0}, {words[4], words[5], words[6], words[7]}};
    multiply_add(sampler->increment, two, one);
    step(sampler);
    multiply_add(sampler->state, one, words);
    step(sampler);
}

/* From 0 up to 1. */
static double draw(bdh_sampler *sampler) {
    step(sampler);
    const uint32_t *state = sampler->state;
    uint64_t bits = (uint64_t)(state[3] ^ state[1]) << 32 | (state[2] ^ state[0]);
    uint32_t turn = state[3] >> 26;
    return (double)((bits >> turn | bits << (64 - turn) % 64) >> 11) * 0x1p-53;
}

/* ---- The odds ---- */

/* For x up to 0: 2^whole times a series for the rest. */
static double exponential(double x) {
    static const double terms[] = {
        1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880, 1. / 40320, 1. / 5040, 1. / 720,
        1. / 120,       1. / 24,       1. / 6,       1. / 2,      1,          1};
    if (x < -708) return 0;
    int whole = (int)(x * 1.4426950408889634 - 0.5);
    double rest = x - whole * 0.6931471805599453, sum = 0, power;
    for (size_t index = 0; index < sizeof terms / sizeof *terms; index++) sum = sum * rest + terms[index];
    uint64_t bits = (uint64_t)(1023 + whole) << 52;
    BDH_COPY(&power, &bits, sizeof power);
    return sum * power;
}

static bool precedes(const float *logits, int32_t one, int32_t other) {
    return logits[one] > logits[other] || (logits[one] == logits[other] && one < other);
}

/* Restores a heap that has the likeliest token first. */
static void sift(int32_t *heap, size_t count, size_t place, const float *logits) {
    int32_t token = heap[place];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        if (child + 1 < count && precedes(logits, heap[child + 1], heap[child])) child++;
        if (precedes(logits, token, heap[child])) break;
        heap[place] = heap[child];
    }
    heap[place] = token;
}

/* Moves the likeliest of a heap to its end. */
static int32_t pop(int32_t *heap, size_t count, const float *logits) {
    int32_t token = heap[0];
    heap[0] = heap[count - 1];
    sift(heap, count - 1, 0, logits);
    return heap[count - 1] = token;
}

static void keep_likeliest(const bdh_sampler *sampler, const float *logits, double *odds, int32_t *heap) {
    const size_t all = BDH_VOCABULARY, most = sampler->top_k && sampler->top_k < all ? sampler->top_k : all;
    for (size_t index = 0; index < all; index++) heap[index] = (int32_t)index;
    for (size_t index = all / 2; index--;) sift(heap, all, index, logits);
    double total = 0, sum = 0;
    for (size_t index = 0; index < most; index++)
        total += odds[most < all ? (size_t)pop(heap, all - index, logits) : index];
    size_t kept = 0;
    do {
        sum += odds[most < all ? heap[all - 1 - kept] : pop(heap, all - kept, logits)];
    } while (++kept < most && sum < sampler->top_p * total);
    for (size_t index = 0; index < all - kept; index++) odds[heap[index]] = 0;
}

static bool is_a_share(double number) { return number >= 0 && number <= 1; }

bdh_status bdh_sample(bdh_sampler *sampler, const float *logits, bdh_output work, int32_t *token) {
    if (!sampler || !logits || !token) return BDH_ERROR_ARGUMENT;
    bdh_status status = bdh_check_memory(work.data, work.bytes, BDH_WORK_BYTES);
    if (status) return status;
    if (bdh_overlap(work.data, work.bytes, logits, BDH_VOCABULARY * sizeof *logits)) return BDH_ERROR_OVERLAP;
    if (!bdh_is_finite(sampler->temperature) || sampler->temperature < 0 || !is_a_share(sampler->top_p) ||
        !is_a_share(sampler->min_p))
        return BDH_ERROR_SAMPLER;
    int32_t best = 0;
    for (int32_t index = 0; index < BDH_VOCABULARY; index++) {
        if (!bdh_is_finite(logits[index])) return BDH_ERROR_NOT_FINITE;
        if (logits[index] > logits[best]) best = index;
    }
    *token = best;
    if (sampler->temperature == 0) return BDH_OK;

    double *odds = work.data, total = 0;
    for (size_t index = 0; index < BDH_VOCABULARY; index++)
        odds[index] = exponential(((double)logits[index] - logits[best]) / sampler->temperature);
    if (sampler->top_k || sampler->top_p < 1)
        keep_likeliest(sampler, logits, odds, (void *)(odds + BDH_VOCABULARY));
    for (size_t index = 0; index < BDH_VOCABULARY; index++)
        odds[index] = total += odds[index] < sampler->min_p ? 0 : odds[index];
    const double drawn = draw(sampler);
    for (*token = 0; *token < BDH_VOCABULARY - 1 && odds[*token] / total <= drawn;) ++*token;
    return BDH_OK;
}

#endif
