/* Failing, waiting, strings, scratch files and ports. Every string that the support library returns lives until the
 * program ends, so a test frees none of them. */
#ifndef LOCKGATE_TESTS_BASICS_H
#define LOCKGATE_TESTS_BASICS_H

#include "base/buffer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* How long any wait may take. Only a failing test ever spends it. */
enum { PATIENCE_SECONDS = 60 };

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
PRINTF_LIKE(3, 4) _Noreturn void fail_at(const char *file, int line, const char *format, ...);

#define assert_contains(whole, part) check_contains(__FILE__, __LINE__, (whole), (part), true)
#define assert_lacks(whole, part) check_contains(__FILE__, __LINE__, (whole), (part), false)
void check_contains(const char *file, int line, const char *whole, const char *part, bool is_wanted);

/* Evaluates the condition every few milliseconds until it holds. */
#define WAIT_UNTIL(condition) \
    for (double wait_deadline = patience_deadline(); !(condition);) \
    patience_spend(__FILE__, __LINE__, wait_deadline, #condition)
double patience_deadline(void);
/* Past the deadline, fails the test with what it was waiting for. */
void patience_check(const char *file, int line, double deadline, const char *awaited);
/* The same, and then a pause, which is longer the longer the wait has been. */
void patience_spend(const char *file, int line, double deadline, const char *awaited);

PRINTF_LIKE(1, 2) const char *formatted(const char *format, ...);
PRINTF_LIKE(1, 0) const char *formatted_list(const char *format, va_list arguments);
/* A copy that ends in NUL. */
const char *kept(Text text);
/* The part before the separator. `rest` is the part after it, or NULL if there is no separator. */
const char *string_cut(const char *text, const char *separator, const char **rest);
/* With a byte in place of each escape like %x0A. */
const char *string_unescaped(const char *text);

/* Inside a function with the arguments (format, ...), declares the finished string. */
#define DECLARE_FORMATTED(name, format) \
    va_list name##_arguments; \
    va_start(name##_arguments, format); \
    const char *const name = formatted_list(format, name##_arguments); \
    va_end(name##_arguments)

/* A new empty folder, removed when the program ends. */
const char *scratch_folder(void);
/* The path of a new file with these contents, in a folder of its own. */
const char *scratch_file(const char *name, const char *contents);
void file_put(const char *path, const char *contents);
/* Replaces the buffer's contents with the file's, and gives them. A missing file is empty. */
const char *file_load(const char *path, Buffer *contents);
const char *file_contents(const char *path);

/* A loopback port that nothing else gets until the program ends. A server needs SO_REUSEADDR to listen on it;
 * until one does, connections to it are refused. */
int port_reserve(void);
/* Finds out without connecting. */
bool port_is_listening(int port);

#endif
