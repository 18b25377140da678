/* Finds the few tokens that a shape depends on, where PostgreSQL's scanner would find them, and skips the rest. */
#ifndef LOCKGATE_SQL_LEXER_H
#define LOCKGATE_SQL_LEXER_H

#include "sql/script.h"

typedef enum {
    TOKEN_CONSTANT,
    TOKEN_OPENING, /* ( or [ */
    TOKEN_COMMENT,
    TOKEN_SEMICOLON,
    TOKEN_UNTERMINATED, /* a quote or comment that runs to the end */
    TOKEN_END,
} TokenKind;

typedef struct {
    TokenKind kind;
    ConstantKind constant;
    size_t start, end;
} Token;

/* Set `text` (masked: see encoding.h) and `has_backslash_escapes`, and leave the rest zero. */
typedef struct {
    Text text;
    bool has_backslash_escapes;
    size_t floor;       /* the end of the latest token */
    size_t start;       /* of the run of blocks: no word goes across it */
    size_t block, next; /* where the classified block starts and ends */
    uint64_t stops;     /* its bytes that may start a token and are still to be looked at */
    bool in_name;       /* at its end */
} Lexer;

Token lexer_next(Lexer *lexer);

/* After a string's closing quote: where its next part starts, past the opening quote; 0 if there is none. */
size_t lexer_find_continuation(Text text, size_t at);

static inline bool lexer_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool lexer_is_word_byte(char byte)
{
    return (unsigned char)((byte | 0x20) - 'a') < 26 || lexer_is_digit(byte) || byte == '_' || byte == '$' ||
           (unsigned char)byte >= 0x80;
}

static inline bool lexer_is_blank(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* NUL past the end. */
static inline char lexer_byte_at(Text text, size_t at)
{
    return (char)(at < text.length ? text.data[at] : '\0');
}

/* The value of a hexadecimal digit; 16 for any other byte. */
static inline unsigned lexer_digit_value(char byte)
{
    unsigned letter = (unsigned char)((byte | 0x20) - 'a');
    if (lexer_is_digit(byte))
        return (unsigned)(byte - '0');
    return letter < 6 ? letter + 10 : 16;
}

/* 16, 8 or 2 after 0x, 0o or 0b; otherwise 10. */
unsigned lexer_number_base(Text text, size_t at);

#endif
