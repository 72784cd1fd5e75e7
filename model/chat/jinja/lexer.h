/* Cuts a template into tokens, and takes away the white space that trim_blocks, lstrip_blocks and
 * the signs `-` and `+` ask for. */
#pragma once

#include "model/chat/jinja/value.h"

enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,         /* what lies between tags */
    LEXEME_OUTPUT_OPEN,  /* {{ */
    LEXEME_OUTPUT_CLOSE, /* }} */
    LEXEME_BLOCK_OPEN,   /* {% */
    LEXEME_BLOCK_CLOSE,  /* %} */
    LEXEME_NAME,
    LEXEME_SIGN,
    LEXEME_STRING,
    LEXEME_NUMBER,
};

struct lexeme {
    enum lexeme_kind kind;
    unsigned line;
    struct text text;   /* as written */
    struct value value; /* of a string or number */
};

struct lexer {
    struct job *job;
    const char *start, *at, *end; /* a NUL lies at `end` */
    const char *counted;          /* `line` is the line of this byte */
    unsigned line;
    enum lexeme_kind closer; /* of the tag that is open; LEXEME_END between tags */
    unsigned open_brackets;
};

/* Copies `source` into the job, with every line break made a newline and the last one dropped. */
struct lexer lexer_start(struct job *job, struct text source);
struct lexeme lexer_next(struct lexer *lexer);

/* literal.c: each reads the literal that starts at `lexer->at`. */
struct value lexer_read_string(struct lexer *lexer);
struct value lexer_read_number(struct lexer *lexer);
