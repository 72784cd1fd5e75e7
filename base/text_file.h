#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Reads a file or a pipe into `content`, which starts empty and is the caller's to free whatever
 * happens. A byte-order mark of UTF-8 is dropped, and one of UTF-16 is an error; the rest is not
 * checked. An error names the file. */
MUST_USE bool text_file_read(const char *path, struct buffer *content, struct error *error);
