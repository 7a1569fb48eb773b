/* The compression formats, behind one streaming interface. */
#pragma once

#include "io/codec_interface.h"

/* NULL if the bytes are not the start of a compressed stream. */
const Codec *codec_for(const uint8_t *head, size_t size);
