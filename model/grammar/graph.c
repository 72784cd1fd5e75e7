#include "model/grammar/graph.h"

void graph_add_edge(struct grammar_builder *builder, uint32_t from, struct edge edge)
{
    struct loose_edge loose = {from, edge};
    work_append(&builder->work, &builder->edges, &loose, sizeof loose);
}

void graph_add_empty(struct grammar_builder *builder, uint32_t from, uint32_t to)
{
    graph_add_edge(builder, from, (struct edge){EDGE_IF_COUNT, to, .range = {0, UNBOUNDED}});
}

void graph_add_bytes(struct grammar_builder *builder, uint32_t from, struct range bytes,
                     uint32_t to)
{
    graph_add_edge(builder, from, (struct edge){EDGE_BYTE, to, .range = bytes});
}

static uint32_t then_edge(struct grammar_builder *builder, uint32_t from, struct edge edge)
{
    edge.to = grammar_add_point(builder);
    graph_add_edge(builder, from, edge);
    return edge.to;
}

uint32_t graph_then_text(struct grammar_builder *builder, uint32_t from, struct text text)
{
    uint32_t to = grammar_add_point(builder);
    grammar_add_text(builder, from, text, to);
    return to;
}

uint32_t graph_then_call(struct grammar_builder *builder, uint32_t from, uint32_t rule)
{
    return then_edge(builder, from, (struct edge){EDGE_CALL, .rule = rule});
}

uint32_t graph_then_count(struct grammar_builder *builder, uint32_t from, uint32_t most)
{
    return most ? then_edge(builder, from, (struct edge){EDGE_COUNT, .most = most}) : from;
}

uint32_t graph_then_if_count(struct grammar_builder *builder, uint32_t from, struct range counts)
{
    if (counts.low == 0 && counts.high == UNBOUNDED) return from;
    return then_edge(builder, from, (struct edge){EDGE_IF_COUNT, .range = counts});
}

bool graph_explain_failure(const struct grammar_builder *builder, struct error *error)
{
    if (builder->work.lacks_memory) return FAIL_NO_MEMORY(error);
    return FAIL(error, "the schemas are too large or too complex to enforce");
}
