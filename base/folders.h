#pragma once

#include "base/error.h"

/* Makes each missing folder that `path` names before its last slash. */
MUST_USE bool folders_make_parents(const char *path, struct error *error);
