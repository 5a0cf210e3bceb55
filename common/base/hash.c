#include "common/base/hash.h"

#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Headlight reads and writes its files on little-endian machines only"
#endif

static const uint64_t P1 = 0x9e3779b185ebca87U, P2 = 0xc2b2ae3d27d4eb4fU, P3 = 0x165667b19e3779f9U,
                      P4 = 0x85ebca77c2b2ae63U, P5 = 0x27d4eb2f165667c5U;

static uint64_t rotate(uint64_t x, int bits) {
    return x << bits | x >> (64 - bits);
}

static uint64_t word_at(const unsigned char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static uint64_t absorb(uint64_t lane, uint64_t word) {
    return rotate(lane + word * P2, 31) * P1;
}

Hasher hasher_new(uint64_t seed) {
    return (Hasher){.seed = seed, .lanes = {seed + P1 + P2, seed + P2, seed, seed - P1}};
}

static void absorb_stripes(Hasher *hasher, const unsigned char *bytes, size_t n_stripes) {
    uint64_t lane[4];
    memcpy(lane, hasher->lanes, sizeof lane);
    for (size_t s = 0; s < n_stripes; s++)
        for (size_t i = 0; i < 4; i++)
            lane[i] = absorb(lane[i], word_at(bytes + HASH_STRIPE * s + 8 * i, 8));
    memcpy(hasher->lanes, lane, sizeof lane);
}

void hasher_add(Hasher *hasher, const void *bytes, size_t size) {
    const unsigned char *data = bytes;
    while (size > 0) {
        size_t held = hasher->size % HASH_STRIPE, taken = size / HASH_STRIPE * HASH_STRIPE;
        if (held == 0 && taken > 0) {
            absorb_stripes(hasher, data, size / HASH_STRIPE);
        } else {
            taken = size < HASH_STRIPE - held ? size : HASH_STRIPE - held;
            memcpy(hasher->tail + held, data, taken);
            if (held + taken == HASH_STRIPE) absorb_stripes(hasher, hasher->tail, 1);
        }
        hasher->size += taken;
        data += taken;
        size -= taken;
    }
}

static uint64_t merge_lanes(const uint64_t *lane) {
    uint64_t h =
        rotate(lane[0], 1) + rotate(lane[1], 7) + rotate(lane[2], 12) + rotate(lane[3], 18);
    for (size_t i = 0; i < 4; i++) h = (h ^ absorb(0, lane[i])) * P1 + P4;
    return h;
}

uint64_t hasher_result(const Hasher *hasher) {
    const unsigned char *data = hasher->tail;
    size_t at = 0, size = hasher->size % HASH_STRIPE;
    uint64_t h = hasher->size >= HASH_STRIPE ? merge_lanes(hasher->lanes) : hasher->seed + P5;
    h += hasher->size;
    for (; at + 8 <= size; at += 8) h = rotate(h ^ absorb(0, word_at(data + at, 8)), 27) * P1 + P4;
    for (; at + 4 <= size; at += 4) h = rotate(h ^ word_at(data + at, 4) * P1, 23) * P2 + P3;
    for (; at < size; at++) h = rotate(h ^ data[at] * P5, 11) * P1;
    h = (h ^ h >> 33) * P2;
    h = (h ^ h >> 29) * P3;
    return h ^ h >> 32;
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed) {
    Hasher hasher = hasher_new(seed);
    hasher_add(&hasher, bytes, size);
    return hasher_result(&hasher);
}
