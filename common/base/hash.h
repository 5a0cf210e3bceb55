/* XXH64, for checksums and for telling files and settings apart by content. It guards against
 * accidents, not against forgery. */
#ifndef HEADLIGHT_BASE_HASH_H
#define HEADLIGHT_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* To hash several pieces, pass each one's result as the next one's seed. */
uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed);

#endif
