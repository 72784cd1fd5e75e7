#include "model/grammar/regex/nfa.h"

#include <utf8proc.h>

#include "model/grammar/regex/syntax.h"

static uint32_t add_node(struct nfa *nfa, struct nfa_node node)
{
    work_append(nfa->work, &nfa->nodes, &node, sizeof node);
    return ELEMENT_COUNT(struct nfa_node, nfa->nodes) - 1;
}

static uint32_t add_pair(struct nfa *nfa, enum nfa_kind kind, uint32_t other, uint32_t next)
{
    return add_node(nfa, (struct nfa_node){.kind = kind, .next = next, .other = other});
}

static uint32_t add_last(struct nfa *nfa, enum nfa_kind kind)
{
    return add_node(nfa, (struct nfa_node){.kind = kind});
}

static uint32_t add_range(struct nfa *nfa, struct range range, uint32_t next)
{
    uint32_t index = ELEMENT_COUNT(struct range, nfa->ranges);
    work_append(nfa->work, &nfa->ranges, &range, sizeof range);
    return add_node(nfa, (struct nfa_node){NFA_CHARACTER, next, .span = {index, index + 1}});
}

static void close_loop(struct nfa *nfa, uint32_t fork, uint32_t body)
{
    if (!work_failed(nfa->work)) ELEMENTS(struct nfa_node, nfa->nodes)[fork].other = body;
}

static uint32_t add_syntax(struct nfa *nfa, const struct syntax *tree, uint32_t id, uint32_t next);

static uint32_t add_repeat(struct nfa *nfa, const struct syntax *tree, const struct syntax *repeat,
                           uint32_t next)
{
    uint32_t start = next, body = repeat->last_child;
    if (repeat->span.high == REPEAT_FOREVER) {
        start = add_pair(nfa, NFA_FORK, next, next);
        close_loop(nfa, start, add_syntax(nfa, tree, body, start));
    } else {
        for (uint32_t i = repeat->span.low; i < repeat->span.high && !work_failed(nfa->work); i++)
            start = add_pair(nfa, NFA_FORK, add_syntax(nfa, tree, body, start), next);
    }
    for (uint32_t i = 0; i < repeat->span.low && !work_failed(nfa->work); i++)
        start = add_syntax(nfa, tree, body, start);
    return start;
}

static uint32_t add_choice(struct nfa *nfa, const struct syntax *tree, uint32_t last, uint32_t next)
{
    uint32_t start = add_syntax(nfa, tree, last, next);
    for (uint32_t id = tree[last].previous_sibling; id != NO_ID; id = tree[id].previous_sibling)
        start = add_pair(nfa, NFA_FORK, add_syntax(nfa, tree, id, next), start);
    return start;
}

/* Returns the node that matches the syntax and then goes on at `next`. */
static uint32_t add_syntax(struct nfa *nfa, const struct syntax *tree, uint32_t id, uint32_t next)
{
    const struct syntax *syntax = &tree[id];
    if (!work_spend(nfa->work, 1)) return next;
    switch (syntax->kind) {
    case SYNTAX_CHARACTER:
        return add_node(nfa, (struct nfa_node){NFA_CHARACTER, next, .span = syntax->span});
    case SYNTAX_SEQUENCE:
        for (id = syntax->last_child; id != NO_ID; id = tree[id].previous_sibling)
            next = add_syntax(nfa, tree, id, next);
        return next;
    case SYNTAX_CHOICE:
        return add_choice(nfa, tree, syntax->last_child, next);
    case SYNTAX_REPEAT:
        return add_repeat(nfa, tree, syntax, next);
    case SYNTAX_START:
        return add_pair(nfa, NFA_START, next, next);
    case SYNTAX_END:
        return add_pair(nfa, NFA_AHEAD, add_last(nfa, NFA_END), next);
    case SYNTAX_END_OR_LAST_NEWLINE: {
        uint32_t end = add_last(nfa, NFA_END);
        uint32_t newline = add_range(nfa, (struct range){'\n', '\n'}, end);
        return add_pair(nfa, NFA_AHEAD, add_pair(nfa, NFA_FORK, newline, end), next);
    }
    case SYNTAX_AHEAD:
    case SYNTAX_NOT_AHEAD:
        return add_pair(nfa, syntax->kind == SYNTAX_AHEAD ? NFA_AHEAD : NFA_NOT_AHEAD,
                        add_syntax(nfa, tree, syntax->last_child, add_last(nfa, NFA_MATCH)), next);
    }
    return next;
}

bool nfa_require(struct nfa *nfa, struct text pattern, bool is_anchored, struct error *error)
{
    struct buffer tree = {0};
    uint32_t root = regex_parse(pattern, &tree, &nfa->ranges, nfa->work, error);
    if (root != NO_ID) {
        uint32_t match = add_last(nfa, NFA_MATCH);
        uint32_t start = add_syntax(nfa, ELEMENTS(struct syntax, tree), root, match);
        if (is_anchored) start = add_pair(nfa, NFA_START, start, start);
        struct nfa_condition condition = {start, add_pair(nfa, NFA_FORK, start, start)};
        close_loop(nfa, condition.search,
                   add_range(nfa, (struct range){0, LAST_CODE_POINT}, condition.search));
        work_append(nfa->work, &nfa->conditions, &condition, sizeof condition);
    }
    buffer_free(&tree);
    return root != NO_ID;
}

void nfa_exclude(struct nfa *nfa, struct text value)
{
    struct nfa_condition condition = {ELEMENT_COUNT(struct nfa_node, nfa->nodes), NO_ID};
    for (size_t i = 0; i < value.length && !work_failed(nfa->work);) {
        int32_t character;
        i += utf8proc_iterate((const uint8_t *)value.data + i, value.length - i, &character);
        uint32_t next = ELEMENT_COUNT(struct nfa_node, nfa->nodes) + 1;
        add_range(nfa, (struct range){character, character}, next);
    }
    add_last(nfa, NFA_END);
    work_append(nfa->work, &nfa->conditions, &condition, sizeof condition);
}

void nfa_free(struct nfa *nfa)
{
    buffer_free(&nfa->nodes);
    buffer_free(&nfa->ranges);
    buffer_free(&nfa->conditions);
}
