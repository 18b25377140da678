#include "sql/lexer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK_SIZE = 64 };
static const size_t UNTERMINATED = SIZE_MAX;

typedef unsigned char Bytes __attribute__((vector_size(16)));
typedef signed char Matches __attribute__((vector_size(16)));

/* The high bit of each. */
static inline uint64_t bits_of(Matches matches)
{
#ifdef __SSE2__
    return (uint64_t)_mm_movemask_epi8((__m128i)matches);
#else
    uint64_t bits = 0;
    for (unsigned lane = 0; lane < sizeof matches; lane++)
        bits |= (uint64_t)(matches[lane] < 0) << lane;
    return bits;
#endif
}

/* Bit i becomes the parity of bits 0 to i: set from an opening double quote up to its closing one. */
static uint64_t running_parity(uint64_t bits)
{
    bits ^= bits << 1;
    bits ^= bits << 2;
    bits ^= bits << 4;
    bits ^= bits << 8;
    bits ^= bits << 16;
    return bits ^ bits << 32;
}

static inline Matches is_between(Bytes bytes, unsigned char first, unsigned char last)
{
    return (Matches)(bytes + (unsigned char)(0x80 - first)) < (signed char)(0x81 + last - first);
}

static inline Bytes bytes_at(const char *block, unsigned at)
{
    Bytes bytes;
    memcpy(&bytes, block + at, sizeof bytes);
    return bytes;
}

/* The bytes that may start a token, if they are not in a quoted name. */
static uint64_t find_stops(const char *block, bool starts_in_word)
{
    uint64_t words = 0, stops = 0;
#pragma GCC unroll 4
    for (unsigned at = 0; at < BLOCK_SIZE; at += sizeof(Bytes)) {
        Bytes bytes = bytes_at(block, at);
        Matches value = is_between(bytes, '0', '9') | (bytes == '$');
        Matches letter = is_between(bytes | 0x20, 'a', 'z') | (bytes == '_') | (Matches)bytes; /* by its high bit */
        Matches sign = is_between(bytes, '\'', '(') | (bytes == '[') | (bytes == ';') | ((bytes | 2) == '/');
        words |= bits_of(value | letter) << at;
        stops |= bits_of(value | sign) << at;
    }
    return stops & ~(words & (words << 1 | starts_in_word));
}

/* Names, quoted or not, are most of a statement. They are ruled out 64 bytes at a time, with no branch for each. A
 * block of a column list has only letters, commas and dots outside its quotes, and needs no closer look. */
static void classify_block(Lexer *lexer)
{
    const char *block = lexer->text.data + lexer->next;
    size_t left = lexer->text.length - lexer->next;
    char padded[BLOCK_SIZE];
    if (left < BLOCK_SIZE)
        block = memcpy(memset(padded, 0, sizeof padded), block, left);

    uint64_t quotes = 0, signs = 0;
#pragma GCC unroll 4
    for (unsigned at = 0; at < BLOCK_SIZE; at += sizeof(Bytes)) {
        Bytes bytes = bytes_at(block, at);
        quotes |= bits_of(bytes == '"') << at;
        signs |= bits_of((is_between(bytes, '$', ';') & ((bytes | 2) != '.')) | (bytes == '[')) << at;
    }
    uint64_t names = running_parity(quotes) ^ (lexer->in_name ? UINT64_MAX : 0);
    bool starts_in_word = lexer->next > lexer->start && lexer_is_word_byte(lexer->text.data[lexer->next - 1]);
    lexer->stops = signs & ~names ? find_stops(block, starts_in_word) & ~names : 0;
    lexer->in_name = names >> (BLOCK_SIZE - 1);
    lexer->block = lexer->next;
    lexer->next += BLOCK_SIZE;
}

static void restart_at(Lexer *lexer, size_t at)
{
    lexer->floor = lexer->start = lexer->next = at;
    lexer->stops = 0;
    lexer->in_name = false;
}

/* Past a token with no double quote in it, the rest of the block is still classified right. */
static void continue_at(Lexer *lexer, size_t at)
{
    if (at >= lexer->next || lexer_is_word_byte(lexer_byte_at(lexer->text, at))) {
        restart_at(lexer, at);
        return;
    }
    lexer->floor = at;
    lexer->stops &= UINT64_MAX << (at - lexer->block);
}

static bool has_pair(Text text, size_t at, const char pair[static 2])
{
    return at + 1 < text.length && text.data[at] == pair[0] && text.data[at + 1] == pair[1];
}

static size_t line_end(Text text, size_t at)
{
    while (at < text.length && text.data[at] != '\n' && text.data[at] != '\r')
        at++;
    return at;
}

/* Gives `at` if no comment starts there. */
static size_t comment_end(Text text, size_t at)
{
    if (has_pair(text, at, "--"))
        return line_end(text, at);
    if (!has_pair(text, at, "/*"))
        return at;
    at += 2;
    for (size_t depth = 1; depth;) {
        const char *star = memchr(text.data + at, '*', text.length - at);
        if (!star)
            return UNTERMINATED;
        bool opens = star > text.data + at && star[-1] == '/';
        at = (size_t)(star - text.data) + 1;
        if (opens) {
            depth++;
        } else if (lexer_byte_at(text, at) == '/') {
            depth--;
            at++;
        }
    }
    return at;
}

static size_t skip_blanks_and_comments(Text text, size_t at)
{
    while (at < text.length) {
        size_t end = lexer_is_blank(text.data[at]) ? at + 1 : comment_end(text, at);
        if (end == at)
            break;
        at = end;
    }
    return at;
}

size_t lexer_find_continuation(Text text, size_t at)
{
    bool has_newline = false;
    while (lexer_is_blank(lexer_byte_at(text, at)) || has_pair(text, at, "--")) {
        has_newline |= text.data[at] == '\n' || text.data[at] == '\r';
        at = text.data[at] == '-' ? line_end(text, at) : at + 1;
    }
    return has_newline && lexer_byte_at(text, at) == '\'' ? at + 1 : 0;
}

static bool is_escaped(Text text, size_t floor, size_t at)
{
    size_t first = at;
    while (first > floor && text.data[first - 1] == '\\')
        first--;
    return (at - first) % 2 == 1;
}

/* `at` is past the opening quote. */
static size_t quoted_end(Text text, size_t at, bool has_escapes, bool has_doubling)
{
    for (;;) {
        const char *quote = memchr(text.data + at, '\'', text.length - at);
        if (!quote)
            return UNTERMINATED;
        size_t end = (size_t)(quote - text.data) + 1;
        if (has_escapes && is_escaped(text, at, end - 1))
            at = end;
        else if (has_doubling && lexer_byte_at(text, end) == '\'')
            at = end + 1;
        else
            at = lexer_find_continuation(text, end);
        if (!at)
            return end;
    }
}

/* Gives `at` if no dollar quote starts there. */
static size_t dollar_quoted_end(Text text, size_t at)
{
    size_t tag_end = at + 1;
    while (lexer_is_word_byte(lexer_byte_at(text, tag_end)) && text.data[tag_end] != '$')
        tag_end++;
    if (lexer_byte_at(text, tag_end++) != '$')
        return at;
    const char *closing = memmem(text.data + tag_end, text.length - tag_end, text.data + at, tag_end - at);
    return closing ? (size_t)(closing - text.data) + tag_end - at : UNTERMINATED;
}

/* U&'...' takes in a UESCAPE '.' that follows it. */
static size_t uescape_end(const Lexer *lexer, size_t string_end)
{
    static const char keyword[] = "uescape";
    Text text = lexer->text;
    size_t start = skip_blanks_and_comments(text, string_end);
    size_t end = start + strlen(keyword);
    if (start >= text.length || end > text.length || !text_is_ignoring_case(text_slice(text, start, end), keyword))
        return string_end;
    size_t quote = skip_blanks_and_comments(text, end);
    if (lexer_byte_at(text, quote) != '\'')
        return string_end;
    return quoted_end(text, quote + 1, lexer->has_backslash_escapes, true);
}

/* In lower case, if a word of one letter ends at `end`. */
static int lone_letter_before(const Lexer *lexer, size_t end)
{
    const char *text = lexer->text.data;
    if (end <= lexer->floor || (end - 1 > lexer->floor && lexer_is_word_byte(text[end - 2])))
        return 0;
    return text[end - 1] | 0x20;
}

static Token read_string(const Lexer *lexer, size_t quote)
{
    Text text = lexer->text;
    if (quote > lexer->floor && text.data[quote - 1] == '&' && lone_letter_before(lexer, quote - 1) == 'u') {
        size_t end = quoted_end(text, quote + 1, false, true);
        return (Token){TOKEN_CONSTANT, CONSTANT_STRING, quote - 2, uescape_end(lexer, end)};
    }
    int prefix = lone_letter_before(lexer, quote);
    if (prefix == 'b' || prefix == 'x')
        return (Token){TOKEN_CONSTANT, CONSTANT_OTHER, quote - 1, quoted_end(text, quote + 1, false, false)};
    size_t end = quoted_end(text, quote + 1, prefix == 'e' || lexer->has_backslash_escapes, true);
    return (Token){TOKEN_CONSTANT, CONSTANT_STRING, quote - (prefix == 'e' || prefix == 'n'), end};
}

static size_t digits_end(Text text, size_t at, unsigned base)
{
    for (;;) {
        while (base == 10 && lexer_is_digit(lexer_byte_at(text, at)))
            at++;
        size_t digit = at + (lexer_byte_at(text, at) == '_');
        if (lexer_digit_value(lexer_byte_at(text, digit)) >= base)
            return at;
        at = digit + 1;
    }
}

unsigned lexer_number_base(Text text, size_t at)
{
    if (lexer_byte_at(text, at) != '0')
        return 10;
    switch (lexer_byte_at(text, at + 1) | 0x20) {
    case 'x':
        return 16;
    case 'o':
        return 8;
    case 'b':
        return 2;
    default:
        return 10;
    }
}

static size_t exponent_end(Text text, size_t at)
{
    if ((lexer_byte_at(text, at) | 0x20) != 'e')
        return at;
    char sign = lexer_byte_at(text, at + 1);
    size_t digit = at + 1 + (sign == '+' || sign == '-');
    return lexer_is_digit(lexer_byte_at(text, digit)) ? digits_end(text, digit, 10) : at;
}

static Token read_number(const Lexer *lexer, size_t digit)
{
    Text text = lexer->text;
    size_t dots = 0; /* each pair of them is a token */
    while (digit - dots > lexer->floor && text.data[digit - dots - 1] == '.')
        dots++;
    size_t start = digit - dots % 2;
    unsigned base = lexer_number_base(text, start);
    size_t end = base == 10 ? start : digits_end(text, start + 2, base);
    if (end > start + 2)
        return (Token){TOKEN_CONSTANT, CONSTANT_NUMBER, start, end};

    end = digits_end(text, digit, 10);
    if (start == digit && lexer_byte_at(text, end) == '.' && lexer_byte_at(text, end + 1) != '.')
        end = lexer_is_digit(lexer_byte_at(text, end + 1)) ? digits_end(text, end + 1, 10) : end + 1;
    return (Token){TOKEN_CONSTANT, CONSTANT_NUMBER, start, exponent_end(text, end)};
}

static Token read_dollar(Text text, size_t at)
{
    size_t end = at + 1;
    while (lexer_is_digit(lexer_byte_at(text, end)))
        end++;
    if (end > at + 1)
        return (Token){TOKEN_CONSTANT, CONSTANT_PARAMETER, at, end};
    return (Token){TOKEN_CONSTANT, CONSTANT_STRING, at, dollar_quoted_end(text, at)};
}

/* The token is empty if none starts there. */
static Token read_token(const Lexer *lexer, size_t at)
{
    switch (lexer->text.data[at]) {
    case '(':
    case '[':
        return (Token){.kind = TOKEN_OPENING, .start = at, .end = at + 1};
    case ';':
        return (Token){.kind = TOKEN_SEMICOLON, .start = at, .end = at + 1};
    case '-':
    case '/':
        return (Token){.kind = TOKEN_COMMENT, .start = at, .end = comment_end(lexer->text, at)};
    case '\'':
        return read_string(lexer, at);
    case '$':
        return read_dollar(lexer->text, at);
    default:
        return read_number(lexer, at);
    }
}

static Token finish(Lexer *lexer, TokenKind kind, size_t start)
{
    restart_at(lexer, lexer->text.length);
    return (Token){kind, CONSTANT_OTHER, start, lexer->text.length};
}

Token lexer_next(Lexer *lexer)
{
    Text text = lexer->text;
    for (;;) {
        while (!lexer->stops && lexer->next < text.length)
            classify_block(lexer);
        if (!lexer->stops && lexer->in_name)
            return finish(lexer, TOKEN_UNTERMINATED,
                          (size_t)((char *)memrchr(text.data, '"', text.length) - text.data));
        if (!lexer->stops)
            return finish(lexer, TOKEN_END, text.length);

        size_t at = lexer->block + (size_t)__builtin_ctzll(lexer->stops);
        lexer->stops &= lexer->stops - 1;
        Token token = read_token(lexer, at);
        if (token.end == UNTERMINATED)
            return finish(lexer, TOKEN_UNTERMINATED, token.start);
        if (token.end == token.start) {
            if (text.data[at] == '$')
                restart_at(lexer, at + 1);
            continue;
        }
        if (token.kind == TOKEN_OPENING || token.kind == TOKEN_SEMICOLON)
            lexer->floor = token.end;
        else if (token.kind == TOKEN_CONSTANT &&
                 (token.constant == CONSTANT_NUMBER || token.constant == CONSTANT_PARAMETER))
            continue_at(lexer, token.end);
        else
            restart_at(lexer, token.end);
        return token;
    }
}
