/* A oneOf is the same as an anyOf if no value is valid under two of its schemas. */
#pragma once

#include "model/grammar/schema/reader.h"

/* Fails the reader unless it can prove that for each schema in `unproved`. */
void prove_one_ofs(struct reader *reader);
