/* A state of the automaton is a formula over the NFA's nodes: what the rest of the string must
 * match. With "or" alone this is the subset construction; "and" and "not" give lookaheads and
 * several conditions at once. */
#include "model/grammar/interner.h"
#include "model/grammar/regex/nfa.h"

enum { MOST_STATES = 20000, DEEPEST_FORMULA = 200 };

/* A formula is interned as its connective and then its operands. Its value is its state, if any. */
enum connective { ANY_OF, ALL_OF, NOT, AT_END, AT_CHARACTER /* its operand is an NFA node */ };

/* The first two formulas, which have no operands. */
enum { NEVER = ANY_OF, ALWAYS = ALL_OF };

struct node_notes {
    uint32_t formulas_plus_one[2]; /* by whether it is at the start of the string */
    uint32_t visit;
};

struct determinizer {
    const struct nfa *nfa;
    struct work *work;
    struct interner formulas;
    struct buffer operands, nodes_to_visit; /* stacks of ids */
    struct buffer key;
    struct buffer states; /* formulas */
    struct node_notes *notes;
    uint32_t visit, depth;
    bool is_too_large;
};

static bool has_failed(const struct determinizer *self)
{
    return self->is_too_large || work_failed(self->work);
}

static const uint32_t *words_of(const struct determinizer *self, uint32_t formula)
{
    return interner_key(&self->formulas, formula);
}

static uint32_t operand_count(const struct determinizer *self, uint32_t formula)
{
    return interner_entry(&self->formulas, formula)->size / sizeof(uint32_t) - 1;
}

static uint32_t intern(struct determinizer *self, const uint32_t *words, size_t count)
{
    uint32_t formula = interner_add(&self->formulas, words, count * sizeof *words, self->work);
    return formula == NO_ID ? NEVER : formula;
}

static uint32_t negate(struct determinizer *self, uint32_t formula)
{
    if (formula <= ALWAYS) return formula == NEVER ? ALWAYS : NEVER;
    return intern(self, (uint32_t[]){NOT, formula}, 2);
}

static void push(struct determinizer *self, uint32_t formula)
{
    work_append_id(self->work, &self->operands, formula);
}

static int compare_ids(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Joins the operands that were pushed since the stack had `base` bytes, and pops them. */
static uint32_t join(struct determinizer *self, enum connective joint, size_t base)
{
    uint32_t first = base / sizeof(uint32_t), end = ELEMENT_COUNT(uint32_t, self->operands);
    uint32_t decisive = joint == ANY_OF ? ALWAYS : NEVER;
    self->operands.length = base;
    self->key.length = 0;
    work_append_id(self->work, &self->key, joint);
    for (uint32_t i = first; i < end; i++) {
        uint32_t formula = ELEMENTS(uint32_t, self->operands)[i];
        if (formula == decisive) return decisive;
        if (words_of(self, formula)[0] != joint)
            work_append_id(self->work, &self->key, formula);
        else
            work_append(self->work, &self->key, words_of(self, formula) + 1,
                        operand_count(self, formula) * sizeof(uint32_t));
    }
    uint32_t *words = ELEMENTS(uint32_t, self->key), count = ELEMENT_COUNT(uint32_t, self->key);
    if (!work_spend(self->work, 8 * count)) return NEVER;
    if (count == 1) return joint == ANY_OF ? NEVER : ALWAYS;
    qsort(words + 1, count - 1, sizeof *words, compare_ids);
    uint32_t kept = 2;
    for (uint32_t i = 2; i < count; i++)
        if (words[i] != words[kept - 1]) words[kept++] = words[i];
    return kept == 2 ? words[1] : intern(self, words, kept);
}

static bool descend(struct determinizer *self)
{
    if (self->depth == DEEPEST_FORMULA) self->is_too_large = true;
    if (has_failed(self)) return false;
    self->depth++;
    return true;
}

static uint32_t formula_at(struct determinizer *self, uint32_t node, bool is_at_start);

/* Pushes what the node asks for, or else queues the nodes that it leads to. */
static void visit_node(struct determinizer *self, uint32_t id, bool is_at_start)
{
    struct nfa_node node = ELEMENTS(struct nfa_node, self->nfa->nodes)[id];
    if (node.kind == NFA_MATCH) push(self, ALWAYS);
    if (node.kind == NFA_END) push(self, intern(self, (uint32_t[]){AT_END}, 1));
    if (node.kind == NFA_CHARACTER) push(self, intern(self, (uint32_t[]){AT_CHARACTER, id}, 2));
    if (node.kind == NFA_FORK) work_append_id(self->work, &self->nodes_to_visit, node.other);
    if (node.kind == NFA_FORK || (node.kind == NFA_START && is_at_start))
        work_append_id(self->work, &self->nodes_to_visit, node.next);
    if (node.kind == NFA_AHEAD || node.kind == NFA_NOT_AHEAD) {
        size_t base = self->operands.length;
        uint32_t ahead = formula_at(self, node.other, is_at_start);
        push(self, node.kind == NFA_AHEAD ? ahead : negate(self, ahead));
        push(self, formula_at(self, node.next, is_at_start));
        push(self, join(self, ALL_OF, base));
    }
}

static uint32_t formula_at(struct determinizer *self, uint32_t node, bool is_at_start)
{
    uint32_t *known = &self->notes[node].formulas_plus_one[is_at_start];
    if (*known) return *known - 1;
    if (!descend(self)) return NEVER;
    struct buffer *queue = &self->nodes_to_visit;
    size_t base = self->operands.length, queue_base = queue->length;
    uint32_t visit = ++self->visit;
    work_append_id(self->work, queue, node);
    while (queue->length > queue_base && !has_failed(self)) {
        queue->length -= sizeof(uint32_t);
        uint32_t id = ELEMENTS(uint32_t, *queue)[ELEMENT_COUNT(uint32_t, *queue)];
        if (self->notes[id].visit == visit) continue;
        self->notes[id].visit = visit;
        visit_node(self, id, is_at_start);
    }
    self->depth--;
    *known = join(self, ANY_OF, base) + 1;
    return *known - 1;
}

/* Lowers `last` to the end of the run of characters that the node treats as it does `character`. */
static bool node_takes(const struct determinizer *self, const struct nfa_node *node,
                       uint32_t character, uint32_t *last)
{
    const struct range *ranges = ELEMENTS(struct range, self->nfa->ranges);
    work_spend(self->work, (node->span.high - node->span.low) / 4);
    for (uint32_t i = node->span.low; i < node->span.high; i++) {
        if (ranges[i].high < character) continue;
        bool takes = ranges[i].low <= character;
        *last = MIN(*last, takes ? ranges[i].high : ranges[i].low - 1);
        return takes;
    }
    return false;
}

/* What must follow `character`, and each of the characters from there to `last`. */
static uint32_t derive(struct determinizer *self, uint32_t formula, uint32_t character,
                       uint32_t *last)
{
    enum connective kind = words_of(self, formula)[0];
    if (!work_spend(self->work, 2) || kind == AT_END) return NEVER;
    if (kind == AT_CHARACTER) {
        const struct nfa_node *node =
            &ELEMENTS(struct nfa_node, self->nfa->nodes)[words_of(self, formula)[1]];
        return node_takes(self, node, character, last) ? formula_at(self, node->next, false)
                                                       : NEVER;
    }
    if (kind == NOT) return negate(self, derive(self, words_of(self, formula)[1], character, last));
    if (!descend(self)) return NEVER;
    size_t base = self->operands.length;
    for (uint32_t i = 1; i <= operand_count(self, formula); i++)
        push(self, derive(self, words_of(self, formula)[i], character, last));
    self->depth--;
    return join(self, kind, base);
}

static bool holds_at_end(struct determinizer *self, uint32_t formula)
{
    const uint32_t *words = words_of(self, formula);
    if (words[0] == AT_END) return true;
    if (words[0] == AT_CHARACTER || !work_spend(self->work, 1)) return false;
    if (words[0] == NOT) return !holds_at_end(self, words[1]);
    bool decisive = words[0] == ANY_OF;
    for (uint32_t i = 1; i <= operand_count(self, formula); i++)
        if (holds_at_end(self, words[i]) == decisive) return decisive;
    return !decisive;
}

static uint32_t first_formula(struct determinizer *self)
{
    const struct buffer *conditions = &self->nfa->conditions;
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct nfa_condition, *conditions); i++) {
        struct nfa_condition condition = ELEMENTS(struct nfa_condition, *conditions)[i];
        uint32_t at_start = formula_at(self, condition.start, true);
        if (condition.search == NO_ID)
            push(self, negate(self, at_start));
        else if (formula_at(self, condition.start, false) == NEVER)
            push(self, at_start);
        else
            push(self, formula_at(self, condition.search, true));
    }
    return join(self, ALL_OF, 0);
}

static uint32_t state_of(struct determinizer *self, uint32_t formula)
{
    uint32_t *state = &interner_entry(&self->formulas, formula)->value;
    if (*state == NO_ID) {
        *state = ELEMENT_COUNT(uint32_t, self->states);
        self->is_too_large |= *state == MOST_STATES;
        work_append_id(self->work, &self->states, formula);
    }
    return *state;
}

static void add_state(struct determinizer *self, uint32_t formula, struct char_dfa *dfa)
{
    char_dfa_add_state(dfa, holds_at_end(self, formula), self->work);
    for (uint32_t first = 0; first <= LAST_CODE_POINT && !has_failed(self);) {
        uint32_t last = first < FIRST_SURROGATE ? FIRST_SURROGATE - 1 : LAST_CODE_POINT;
        uint32_t next = derive(self, formula, first, &last);
        if (next != NEVER)
            char_dfa_add_edge(dfa, (struct range){first, last}, state_of(self, next), self->work);
        first = last == FIRST_SURROGATE - 1 ? LAST_SURROGATE + 1 : last + 1;
    }
}

bool nfa_determinize(const struct nfa *nfa, struct char_dfa *dfa)
{
    struct determinizer self = {.nfa = nfa, .work = nfa->work};
    self.notes =
        work_allocate(nfa->work, ELEMENT_COUNT(struct nfa_node, nfa->nodes), sizeof *self.notes);
    if (!self.notes) return false;
    intern(&self, (uint32_t[]){ANY_OF}, 1);
    intern(&self, (uint32_t[]){ALL_OF}, 1);
    if (!has_failed(&self)) state_of(&self, first_formula(&self));
    for (uint32_t i = 0; i < ELEMENT_COUNT(uint32_t, self.states) && !has_failed(&self); i++)
        add_state(&self, ELEMENTS(uint32_t, self.states)[i], dfa);
    interner_free(&self.formulas);
    buffer_free(&self.operands);
    buffer_free(&self.nodes_to_visit);
    buffer_free(&self.key);
    buffer_free(&self.states);
    free(self.notes);
    return !has_failed(&self);
}
