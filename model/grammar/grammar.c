/* The builder's life, and every kind of edge but JSON. */
#include "model/grammar/graph.h"

enum {
    BUILD_STEPS = 24 << 20,
    LONGEST_SPACE = 8,
    LONGEST_INDENT = 32,
};

/* A rule for up to `most` of the characters. */
static uint32_t add_run_rule(struct grammar_builder *builder, const char *characters, int most)
{
    uint32_t start = NODE_RETURN;
    for (int i = 0; i < most; i++) {
        uint32_t rest = start;
        start = grammar_add_point(builder);
        graph_add_empty(builder, start, NODE_RETURN);
        for (const char *character = characters; *character; character++)
            grammar_add_text(builder, start, (struct text){character, 1}, rest);
    }
    return start;
}

/* Nothing, a space, or a new line with its indent: all that printers of JSON write. */
static uint32_t add_gap_rule(struct grammar_builder *builder)
{
    uint32_t start = grammar_add_point(builder);
    graph_add_empty(builder, start, NODE_RETURN);
    grammar_add_text(builder, start, text_of(" "), NODE_RETURN);
    grammar_add_text(builder, start, text_of("\n"), add_run_rule(builder, " \t", LONGEST_INDENT));
    return start;
}

struct grammar_builder *grammar_begin(const struct lexicon *lexicon)
{
    struct grammar_builder *builder = malloc(sizeof *builder);
    if (!builder) return NULL;
    *builder = (struct grammar_builder){
        .lexicon = lexicon, .work.steps_left = BUILD_STEPS, .node_count = NODE_RETURN + 1};
    builder->space_rule = add_run_rule(builder, " \t\r\n", LONGEST_SPACE);
    builder->gap_rule = add_gap_rule(builder);
    return builder;
}

uint32_t grammar_add_point(struct grammar_builder *builder)
{
    return builder->node_count++;
}

void grammar_add_text(struct grammar_builder *builder, uint32_t from, struct text text, uint32_t to)
{
    if (!text.length) graph_add_empty(builder, from, to);
    for (size_t i = 0; i < text.length && !work_failed(&builder->work); i++) {
        uint32_t next = i + 1 < text.length ? grammar_add_point(builder) : to;
        uint8_t byte = text.data[i];
        graph_add_bytes(builder, from, (struct range){byte, byte}, next);
        from = next;
    }
}

void grammar_add_marker(struct grammar_builder *builder, uint32_t from, const struct marker *marker,
                        uint32_t to)
{
    if (marker->token == MARKER_HAS_NO_TOKEN)
        grammar_add_text(builder, from, marker->text, to);
    else
        graph_add_edge(builder, from, (struct edge){EDGE_TOKEN, to, .token = marker->token});
}

void grammar_add_space(struct grammar_builder *builder, uint32_t from, uint32_t to)
{
    graph_add_edge(builder, from, (struct edge){EDGE_CALL, to, .rule = builder->space_rule});
}

void grammar_allow_end(struct grammar_builder *builder, uint32_t point)
{
    graph_add_edge(builder, point, (struct edge){.kind = EDGE_END});
}

/* Prose has a node for each number of bytes of its closing text that it may end with. */
struct prose_nodes {
    const struct prose *prose;
    struct text closing_text; /* empty if no text closes it */
    uint32_t first, to;
};

/* The node that follows `byte`, when `matched` bytes of the closing text came just before. */
static uint32_t next_prose_node(const struct prose_nodes *nodes, size_t matched, uint8_t byte)
{
    struct text text = nodes->closing_text;
    for (size_t length = MIN(matched + 1, text.length); length > 0; length--)
        if ((uint8_t)text.data[length - 1] == byte &&
            memcmp(text.data, text.data + matched + 1 - length, length - 1) == 0)
            return length == text.length ? nodes->to : nodes->first + length;
    return nodes->first;
}

static void add_prose_node(struct grammar_builder *builder, const struct prose_nodes *nodes,
                           uint32_t node, size_t matched, const char *barred)
{
    const struct marker *until = nodes->prose->until;
    uint32_t token = until ? until->token : MARKER_HAS_NO_TOKEN;
    graph_add_edge(builder, node,
                   (struct edge){EDGE_PROSE, node, .prose = {token, !nodes->closing_text.length}});
    if (token != MARKER_HAS_NO_TOKEN) grammar_add_marker(builder, node, until, nodes->to);
    if (nodes->prose->may_end) grammar_allow_end(builder, node);

    uint32_t targets[UINT8_MAX + 1];
    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++)
        targets[byte] = next_prose_node(nodes, matched, byte);
    for (; *barred; barred++)
        targets[(uint8_t)*barred] = NO_ID;
    for (uint32_t low = 0, high = 0; high <= UINT8_MAX; high++) {
        if (high < UINT8_MAX && targets[high + 1] == targets[low]) continue;
        if (targets[low] != NO_ID)
            graph_add_bytes(builder, node, (struct range){low, high}, targets[low]);
        low = high + 1;
    }
}

void grammar_add_prose(struct grammar_builder *builder, uint32_t from, const struct prose *prose,
                       uint32_t to)
{
    struct prose_nodes nodes = {prose, text_of(""), builder->node_count, to};
    if (prose->until && prose->until->token == MARKER_HAS_NO_TOKEN)
        nodes.closing_text = prose->until->text;
    for (size_t matched = 0; matched < MAX(nodes.closing_text.length, 1); matched++)
        add_prose_node(builder, &nodes, grammar_add_point(builder), matched, "");

    uint32_t start = nodes.first;
    if (prose->not_first) {
        start = grammar_add_point(builder);
        add_prose_node(builder, &nodes, start, 0, prose->not_first);
        /* Empty prose starts with nothing, whatever its marker starts with. */
        if (nodes.closing_text.length) grammar_add_text(builder, start, nodes.closing_text, to);
    }
    graph_add_empty(builder, from, start);
}

static void free_strings(struct buffer *strings)
{
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct string_rule, *strings); i++)
        string_rule_free(&ELEMENTS(struct string_rule, *strings)[i]);
    buffer_free(strings);
}

void grammar_abandon(struct grammar_builder *builder)
{
    if (!builder) return;
    buffer_free(&builder->edges);
    free_strings(&builder->strings);
    interner_free(&builder->string_nodes);
    interner_free(&builder->number_nodes);
    free(builder);
}

static size_t edge_group(const struct loose_edge *loose)
{
    return 2 * (size_t)loose->from + (loose->edge.kind >= EDGE_BYTE);
}

/* A counting sort, which keeps the order within a group. */
static bool arrange_edges(struct grammar *grammar, const struct grammar_builder *builder)
{
    const struct loose_edge *loose = ELEMENTS(struct loose_edge, builder->edges);
    uint32_t edge_count = ELEMENT_COUNT(struct loose_edge, builder->edges);
    size_t start_count = 2 * (size_t)builder->node_count + 1;
    uint32_t *starts = grammar->edge_starts = calloc(start_count, sizeof *starts);
    grammar->edges = calloc(edge_count, sizeof *grammar->edges);
    if (!starts || !grammar->edges) return false;
    for (uint32_t i = 0; i < edge_count; i++)
        starts[edge_group(&loose[i])]++;
    for (size_t group = 1; group < start_count; group++)
        starts[group] += starts[group - 1];
    for (uint32_t i = edge_count; i-- > 0;)
        grammar->edges[--starts[edge_group(&loose[i])]] = loose[i].edge;
    grammar->bytes += start_count * sizeof *starts + edge_count * sizeof *grammar->edges;
    return true;
}

static struct grammar *make_grammar(struct grammar_builder *builder)
{
    struct grammar *grammar = malloc(sizeof *grammar);
    if (!grammar) return NULL;
    *grammar = (struct grammar){.references = 1,
                                .lexicon = builder->lexicon,
                                .strings = builder->strings,
                                .bytes = sizeof *grammar + builder->strings.capacity};
    builder->strings = (struct buffer){0};
    for (uint32_t i = 0; i < ELEMENT_COUNT(struct string_rule, grammar->strings); i++)
        grammar->bytes += string_rule_bytes(&ELEMENTS(struct string_rule, grammar->strings)[i]);
    if (arrange_edges(grammar, builder)) return grammar;
    grammar_release(grammar);
    return NULL;
}

struct grammar *grammar_finish(struct grammar_builder *builder, struct error *error)
{
    struct grammar *grammar = NULL;
    if (!work_failed(&builder->work)) {
        grammar = make_grammar(builder);
        builder->work.lacks_memory = !grammar;
    }
    if (!grammar) graph_explain_failure(builder, error);
    grammar_abandon(builder);
    return grammar;
}

void grammar_retain(struct grammar *grammar)
{
    if (grammar) atomic_fetch_add(&grammar->references, 1);
}

void grammar_release(struct grammar *grammar)
{
    if (!grammar || atomic_fetch_sub(&grammar->references, 1) > 1) return;
    free(grammar->edges);
    free(grammar->edge_starts);
    free_strings(&grammar->strings);
    free(grammar);
}

size_t grammar_bytes(const struct grammar *grammar)
{
    return grammar->bytes;
}
