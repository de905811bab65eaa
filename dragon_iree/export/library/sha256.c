/* SHA-256, as FIPS 180-4 defines it. A saved stream's checksum is one. */
#include "internal.h"

/* The fractions of the cube roots of the first primes. */
static const uint32_t roots[64] = {
    0x428A2F98, 0x71374491, 0xB5C0FBCF, 0xE9B5DBA5, 0x3956C25B, 0x59F111F1, 0x923F82A4, 0xAB1C5ED5,
    0xD807AA98, 0x12835B01, 0x243185BE, 0x550C7DC3, 0x72BE5D74, 0x80DEB1FE, 0x9BDC06A7, 0xC19BF174,
    0xE49B69C1, 0xEFBE4786, 0x0FC19DC6, 0x240CA1CC, 0x2DE92C6F, 0x4A7484AA, 0x5CB0A9DC, 0x76F988DA,
    0x983E5152, 0xA831C66D, 0xB00327C8, 0xBF597FC7, 0xC6E00BF3, 0xD5A79147, 0x06CA6351, 0x14292967,
    0x27B70A85, 0x2E1B2138, 0x4D2C6DFC, 0x53380D13, 0x650A7354, 0x766A0ABB, 0x81C2C92E, 0x92722C85,
    0xA2BFE8A1, 0xA81A664B, 0xC24B8B70, 0xC76C51A3, 0xD192E819, 0xD6990624, 0xF40E3585, 0x106AA070,
    0x19A4C116, 0x1E376C08, 0x2748774C, 0x34B0BCB5, 0x391C0CB3, 0x4ED8AA4A, 0x5B9CCA4F, 0x682E6FF3,
    0x748F82EE, 0x78A5636F, 0x84C87814, 0x8CC70208, 0x90BEFFFA, 0xA4506CEB, 0xBEF9A3F7, 0xC67178F2};

static uint32_t turned(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static void compress(bdh_sha256 *hash) {
    uint32_t words[64];
    for (size_t round = 0; round < 16; round++)
        words[round] = __builtin_bswap32(bdh_word(hash->block, round));
    for (size_t round = 16; round < 64; round++) {
        uint32_t early = words[round - 15], late = words[round - 2];
        words[round] = words[round - 16] + (turned(early, 7) ^ turned(early, 18) ^ early >> 3) +
                       words[round - 7] + (turned(late, 17) ^ turned(late, 19) ^ late >> 10);
    }
    uint32_t *sums = hash->sums;
    uint32_t a = sums[0], b = sums[1], c = sums[2], d = sums[3], e = sums[4], f = sums[5], g = sums[6],
             h = sums[7];
    for (size_t round = 0; round < 64; round++) {
        uint32_t first = h + (turned(e, 6) ^ turned(e, 11) ^ turned(e, 25)) + (g ^ (e & (f ^ g))) +
                         roots[round] + words[round];
        uint32_t second = (turned(a, 2) ^ turned(a, 13) ^ turned(a, 22)) + ((a & b) | (c & (a | b)));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t last[8] = {a, b, c, d, e, f, g, h};
    for (size_t index = 0; index < 8; index++) sums[index] += last[index];
}

void bdh_sha256_start(bdh_sha256 *hash) {
    /* The fractions of their square roots. */
    *hash = (bdh_sha256){
        {0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19},
        {0},
        0};
}

void bdh_sha256_add(bdh_sha256 *hash, const void *data, size_t bytes) {
    for (size_t done = 0, part; done < bytes; done += part) {
        size_t held = hash->bytes % 64;
        part = bytes - done < 64 - held ? bytes - done : 64 - held;
        BDH_COPY(hash->block + held, (const char *)data + done, part);
        hash->bytes += part;
        if (hash->bytes % 64 == 0) compress(hash);
    }
}

void bdh_sha256_end(bdh_sha256 *hash, char *digest) {
    const uint64_t bits = __builtin_bswap64(8 * hash->bytes);
    bdh_sha256_add(hash, "\x80", 1);
    while (hash->bytes % 64 != 56) bdh_sha256_add(hash, "", 1);
    bdh_sha256_add(hash, &bits, 8);
    for (size_t digit = 0; digit < 64; digit++)
        digest[digit] = "0123456789abcdef"[hash->sums[digit / 8] >> (28 - 4 * (digit % 8)) & 15];
    digest[64] = 0;
}
