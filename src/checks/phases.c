#include "checks/phases.h"

#include "checks/check.h"

#define CHECK(name) extern const Check name##_check;
#include "registry/rows.h"

static const Check *const CHECKS[] = {
#define CHECK(name) &name##_check,
#include "registry/rows.h"
};

/* Unrolled, the hooks become direct calls, and those that are NULL cost nothing. */
// NOLINTNEXTLINE(bugprone-macro-parentheses): `check` is a name being declared
#define FOR_EACH_CHECK(check) \
    _Pragma("GCC unroll 64") for (const Check *const *check = CHECKS; check != CHECKS + COUNT_OF(CHECKS); check++)

void phases_plan(Plan *plan, const Facts *facts)
{
    FOR_EACH_CHECK (check) {
        if ((*check)->plan)
            (*check)->plan(plan, facts);
    }
}

static unsigned cases_of(const Check *check)
{
    return check->cases ? check->cases : CASE_OF_TABLES;
}

static bool applies(const Check *check, const Case *subject)
{
    return (cases_of(check) & subject->kind) && !subject->execution->decision.is_refused;
}

Need phases_judge(Case *subject)
{
    FOR_EACH_CHECK (check) {
        Need need = (*check)->judge && applies(*check, subject) ? (*check)->judge(subject) : NEED_NOTHING;
        if (need != NEED_NOTHING)
            return need;
    }
    FOR_EACH_CHECK (check) {
        Need need = (*check)->publish && applies(*check, subject) ? (*check)->publish(subject) : NEED_NOTHING;
        if (need != NEED_NOTHING)
            return need;
    }
    FOR_EACH_CHECK (check) {
        if ((*check)->inject && applies(*check, subject))
            (*check)->inject(subject);
    }
    return NEED_NOTHING;
}

void phases_result(Engine *engine, Execution *execution, int64_t rows)
{
    FOR_EACH_CHECK (check) {
        if ((*check)->on_result && (!execution->only_reads || (cases_of(*check) & CASE_OF_READ)))
            (*check)->on_result(engine, execution, rows);
    }
}

void phases_undo(Engine *engine, uint64_t serial)
{
    FOR_EACH_CHECK (check) {
        if ((*check)->on_undo)
            (*check)->on_undo(engine, serial);
    }
}

void phases_end(Engine *engine, bool has_committed)
{
    FOR_EACH_CHECK (check) {
        if ((*check)->on_end)
            (*check)->on_end(engine, has_committed);
    }
}
