/* AArch64's optional instruction sets. arch.h describes the callback. */
#pragma once

#include "arch/arch.h"

Extension aarch64_extension(const Arch *arch, Reader code, Features features);
