/* A function's name, shortened until it fits. */
#pragma once

#include "base/text.h"

/* Gives up, in this order and only as far as needed: the long spellings of std::string and its
 * like, template arguments from the innermost out, parameters, outer scopes, and the name's end.
 * What is left out shows as `…`. */
void append_folded_name(Text *text, const char *name, size_t width);
/* `src/shop/cart.c:7` becomes `…/cart.c:7`, and then `cart.c:7`, which stays whole.
 * `libshop.so.1.2+0x5a0f` becomes `libshop…+0x5a0f`. */
void append_folded_place(Text *text, const char *place, size_t width);
