/* Computes the checksum of a zstd frame in libzstd's place.
 *
 * Most of a core is zeros, and hashing them takes longer than decoding them. A second thread does
 * that, without reading them, while the decoder goes on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ZstdChecksum ZstdChecksum;

ZstdChecksum *zstd_checksum_create(void);
void zstd_checksum_destroy(ZstdChecksum *checksum);

/* The bytes must stay as they are until they are released. Their `place` is a number that grows
 * from call to call. */
void zstd_checksum_add(ZstdChecksum *checksum, const uint8_t *bytes, size_t size, uint64_t place,
                       bool may_use_thread);
void zstd_checksum_add_zeros(ZstdChecksum *checksum, size_t size, bool may_use_thread);
/* Releases the bytes whose place is below `end`. */
void zstd_checksum_release(ZstdChecksum *checksum, uint64_t end);
/* Releases all, returns their checksum, and starts a new one. */
uint32_t zstd_checksum_take(ZstdChecksum *checksum);
