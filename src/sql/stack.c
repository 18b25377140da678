#include "sql/stack.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { GUARD_SIZE = 1 << 20 };

/* Present only under AddressSanitizer, which must be told which stack is in use. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **saved, const void *base, size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *saved, const void **old_base, size_t *old_size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static _Thread_local struct {
    void (*function)(void *argument);
    void *argument;
    void *sanitizer_state;
    bool has_run;
} call;

static void enter(void)
{
    const void *old_base = NULL;
    size_t old_size = 0;
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(NULL, &old_base, &old_size);
    call.function(call.argument);
    call.has_run = true;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(NULL, old_base, old_size);
}

static bool reserve(Stack *stack, size_t size)
{
    if (stack->size >= size + GUARD_SIZE)
        return true;
    stack_free(stack);
    size = (size / GUARD_SIZE + 2) * GUARD_SIZE;
    char *base =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (base == MAP_FAILED)
        return false;
    *stack = (Stack){base, size};
    (void)mprotect(base, GUARD_SIZE, PROT_NONE);
    return true;
}

static bool switch_to(const Stack *stack)
{
    ucontext_t caller, callee;
    if (getcontext(&callee) != 0)
        return false;
    callee.uc_stack = (stack_t){.ss_sp = stack->base, .ss_size = stack->size};
    callee.uc_link = &caller;
    makecontext(&callee, enter, 0);
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&call.sanitizer_state, stack->base, stack->size);
    /* It returns a second time when enter() does. */
    if (getcontext(&caller) == 0 && !call.has_run)
        (void)setcontext(&callee);
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(call.sanitizer_state, NULL, NULL);
    return call.has_run;
}

bool stack_run(Stack *stack, size_t size, void (*function)(void *argument), void *argument)
{
    call.function = function;
    call.argument = argument;
    call.has_run = false;
    return reserve(stack, size) && switch_to(stack);
}

void stack_free(Stack *stack)
{
    if (stack->base)
        (void)munmap(stack->base, stack->size);
    *stack = (Stack){0};
}
