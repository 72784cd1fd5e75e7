/* What Jinja's operators do. Operands that Python would refuse fail the job. */
#pragma once

#include "model/chat/jinja/value.h"

enum operation {
    OPERATION_ADD,
    OPERATION_SUBTRACT,
    OPERATION_MULTIPLY,
    OPERATION_DIVIDE,
    OPERATION_FLOOR_DIVIDE,
    OPERATION_MODULO,
    OPERATION_POWER,
    OPERATION_CONCATENATE,

    OPERATION_EQUAL,
    OPERATION_NOT_EQUAL,
    OPERATION_LESS,
    OPERATION_LESS_OR_EQUAL,
    OPERATION_GREATER,
    OPERATION_GREATER_OR_EQUAL,
    OPERATION_IN,
    OPERATION_NOT_IN,
};

/* arithmetic.c: the first group of operations. */
struct value value_calculate(struct job *job, enum operation operation, struct value left,
                             struct value right);

/* compare.c: the second group. */
bool value_compare(struct job *job, enum operation operation, struct value left,
                   struct value right);
bool value_equals(struct job *job, struct value left, struct value right);

/* access.c: `subject.name`, where `method` is the method of that name or NULL. */
struct value value_attribute(struct job *job, struct value subject, struct value name,
                             const struct builtin *method);
/* `subject[key]` */
struct value value_subscript(struct job *job, struct value subject, struct value key);
/* `subject[start:stop:step]`, where each may be absent or None. */
struct value value_slice(struct job *job, struct value subject, struct value start,
                         struct value stop, struct value step);
