/* Verifies zstd frames in libzstd's place.
 *
 * Most of a core is zeros, and hashing them takes longer than decoding them. They need not be
 * copied to be hashed elsewhere, so a second thread does that while the decoder goes on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ZstdChecksum ZstdChecksum;

/* Clear it where other processes keep every core busy: the thread then only adds switches. */
extern bool zstd_checksum_uses_thread;

ZstdChecksum *zstd_checksum_create(void);
void zstd_checksum_destroy(ZstdChecksum *checksum);

/* What one step of the decoder has read and written. True if it found `out` to be zeros. */
bool zstd_checksum_add(ZstdChecksum *checksum, const uint8_t *in, size_t in_size,
                       const uint8_t *out, size_t out_size);
/* At a frame's end: false if it has a checksum that does not match its content. */
bool zstd_checksum_finish(ZstdChecksum *checksum);
/* Call when the decoder seeks: to the start of a frame, or into one that it has already decoded. */
void zstd_checksum_jump(ZstdChecksum *checksum, bool to_frame_start);
