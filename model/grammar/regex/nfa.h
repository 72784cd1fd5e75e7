/* Gathers conditions on a string, and makes the automaton of the strings that meet them all. */
#pragma once

#include "base/error.h"
#include "model/grammar/char_dfa.h"

enum nfa_kind {
    NFA_MATCH,     /* whatever follows */
    NFA_END,       /* nothing follows */
    NFA_CHARACTER, /* one that is in ranges[span.low] to ranges[span.high - 1], then `next` */
    NFA_FORK,      /* `other` or `next` */
    NFA_START,     /* `next`, at the start of the string */
    NFA_AHEAD,     /* `other` and `next` */
    NFA_NOT_AHEAD, /* `next` but not `other` */
};

struct nfa_node {
    enum nfa_kind kind;
    uint32_t next, other;
    struct range span;
};

struct nfa_condition {
    uint32_t start;
    uint32_t search; /* a node that tries `start` at every place, or NO_ID if it must not match */
};

/* Zeroed but for `work`, it has no conditions. */
struct nfa {
    struct work *work;
    struct buffer nodes, ranges, conditions;
};

/* The pattern must match somewhere in the string, or else at its start. */
MUST_USE bool nfa_require(struct nfa *nfa, struct text pattern, bool is_anchored,
                          struct error *error);
/* The string must differ from `value`, which is valid UTF-8. */
void nfa_exclude(struct nfa *nfa, struct text value);
/* No edge has a surrogate. Fails if the automaton is too large, or the work fails. */
MUST_USE bool nfa_determinize(const struct nfa *nfa, struct char_dfa *dfa);
void nfa_free(struct nfa *nfa);
