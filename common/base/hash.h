/* XXH64, for checksums and for telling files and settings apart by content. It guards against
 * accidents, not against forgery. */
#ifndef HEADLIGHT_BASE_HASH_H
#define HEADLIGHT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* To hash several pieces, pass each one's result as the next one's seed. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

/* The same hash, of bytes that come a few at a time. */
enum { HASH_STRIPE = 32 };

typedef struct {
    uint64_t seed, lanes[4];
    size_t size;
    unsigned char tail[HASH_STRIPE];
} Hasher;

Hasher hasher_new(uint64_t seed);
void hasher_add(Hasher *hasher, const void *bytes, size_t size);
uint64_t hasher_result(const Hasher *hasher);

#endif
