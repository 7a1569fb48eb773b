#include "io/codec_interface.h"

const char CODEC_LACKS_MEMORY[] = "out of memory";
