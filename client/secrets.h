/* Keeps the key and the values of headers out of what a server's words are copied to. */
#pragma once

#include "base/buffer.h"

/* Adds `value` to the list in `secrets`, in each form in which a server may repeat it. */
void secrets_add(struct buffer *secrets, struct text value);

/* Appends `words` to `out`, with an asterisk for each byte of a secret. */
void secrets_mask(struct text secrets, struct text words, struct buffer *out);
