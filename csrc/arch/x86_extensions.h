/* x86's optional instruction sets. arch.h describes the callback. */
#pragma once

#include "arch/arch.h"

Extension x86_extension(const Arch *arch, Reader code, Features features);
