/* What a grammar is made of: an automaton over bytes that can call parts of itself (rules), with
 * one counter for each call. */
#pragma once

#include <stdatomic.h>

#include "model/grammar/grammar.h"
#include "model/grammar/interner.h"
#include "model/grammar/json_string.h"

/* A rule ends by going to this node. */
enum { NODE_RETURN = GRAMMAR_START + 1 };

enum edge_kind {
    /* These are followed at once. */
    EDGE_IF_COUNT, /* if the counter is in `range` */
    EDGE_COUNT,    /* adds one to the counter, up to `most` */
    EDGE_CALL,     /* through the rule that starts at node `rule` */
    /* These wait for input. */
    EDGE_BYTE,   /* a byte in `range` */
    EDGE_STRING, /* the rest of a JSON string under rule number `string`; alone on its node */
    EDGE_TOKEN,  /* just `token` */
    EDGE_END,    /* any end token */
    EDGE_PROSE,  /* any opaque token; first among its node's waiting edges */
    EDGE_QUOTED, /* takes nothing, but says that the rule needs a quote before it ends; also first
                  */
};

struct edge {
    enum edge_kind kind;
    uint32_t to;
    union {
        struct range range;
        uint32_t most, rule, string, token;
        struct {
            uint32_t closing_token; /* never prose here, whatever its bytes */
            bool is_endless;        /* after one byte from this node, any bytes may follow */
        } prose;
    };
};

struct edge_list {
    const struct edge *begin, *end;
};

struct grammar {
    atomic_uint references;
    const struct lexicon *lexicon;
    struct edge *edges;
    uint32_t *edge_starts; /* for each node: of its immediate edges, then of its waiting edges */
    struct buffer strings; /* struct string_rule */
    size_t bytes;
};

struct grammar_builder {
    const struct lexicon *lexicon;
    struct work work;
    uint32_t node_count;
    struct buffer edges; /* struct loose_edge */
    struct buffer strings;
    uint32_t space_rule, gap_rule; /* white space around JSON, and inside it */
    /* Nodes by a description of what follows them, since many schemas have the same scalars. */
    struct interner string_nodes, number_nodes;
};

struct loose_edge {
    uint32_t from;
    struct edge edge;
};

static inline struct edge_list immediate_edges(const struct grammar *grammar, uint32_t node)
{
    const uint32_t *starts = &grammar->edge_starts[2 * node];
    return (struct edge_list){grammar->edges + starts[0], grammar->edges + starts[1]};
}

static inline struct edge_list waiting_edges(const struct grammar *grammar, uint32_t node)
{
    const uint32_t *starts = &grammar->edge_starts[2 * node];
    return (struct edge_list){grammar->edges + starts[1], grammar->edges + starts[2]};
}

static inline const struct string_rule *edge_string(const struct grammar *grammar,
                                                    const struct edge *edge)
{
    return &ELEMENTS(struct string_rule, grammar->strings)[edge->string];
}

void graph_add_edge(struct grammar_builder *builder, uint32_t from, struct edge edge);
void graph_add_empty(struct grammar_builder *builder, uint32_t from, uint32_t to);
void graph_add_bytes(struct grammar_builder *builder, uint32_t from, struct range bytes,
                     uint32_t to);

/* Each of these adds an edge to a new node, and returns that node. */
uint32_t graph_then_text(struct grammar_builder *builder, uint32_t from, struct text text);
uint32_t graph_then_call(struct grammar_builder *builder, uint32_t from, uint32_t rule);
uint32_t graph_then_count(struct grammar_builder *builder, uint32_t from, uint32_t most);
/* Returns `from` itself if every count is in the range. */
uint32_t graph_then_if_count(struct grammar_builder *builder, uint32_t from, struct range counts);

/* Says why the builder's work failed, and returns false. */
bool graph_explain_failure(const struct grammar_builder *builder, struct error *error);
