#include "plan/plan.h"

#include "catalog/lookup.h"
#include "plan/target.h"
#include "plan/target_results.h"

#include <stdlib.h>
#include <sys/param.h>

enum { MOST_PLANS_PER_SHAPE = 4, UNRESOLVED_LIFETIME = 1000000 };

Plan *plan_retain(Plan *plan)
{
    plan->references++;
    return plan;
}

void plan_release(Plan *plan)
{
    if (!plan || --plan->references)
        return;
    FOR_EACH (target, plan->targets, plan->target_count) {
        if (target->table)
            table_release(target->table);
    }
    rules_release(plan->rules);
    arena_free(&plan->arena);
    free(plan);
}

static void release_chain(void *first)
{
    for (Plan *plan = first, *next = NULL; plan; plan = next) {
        next = plan->next;
        plan_release(plan);
    }
}

static bool is_system_table(TableName table)
{
    if (table.schema)
        return !strcmp(table.schema, "pg_catalog") || !strcmp(table.schema, "information_schema");
    return false;
}

static bool calls_functions(const Facts *facts)
{
    return facts->function_count && (facts->kind == STATEMENT_QUERY || facts->kind == STATEMENT_UNREADABLE);
}

bool plan_is_needed(const Facts *facts)
{
    if (calls_functions(facts))
        return true;
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (!is_system_table(access->table))
            return true;
    }
    return false;
}

static CatalogName table_name(const Facts *facts, const Access *access)
{
    return (CatalogName){facts->cascades ? NAME_TABLE_WITH_DEPENDENTS : NAME_TABLE, access->table};
}

static bool lacks_column(const Table *table, const char *name)
{
    static const char *const SYSTEM_COLUMNS[] = {"xmin", "xmax", "ctid", "tableoid", "cmin", "cmax"};
    FOR_EACH (system, SYSTEM_COLUMNS, COUNT_OF(SYSTEM_COLUMNS)) {
        if (!strcmp(name, *system))
            return false;
    }
    return !table_column(table, name);
}

static bool lacks_any(const Table *table, const ColumnSet *set)
{
    FOR_EACH (name, set->names, set->count) {
        if (lacks_column(table, *name))
            return true;
    }
    return false;
}

/* A name that the catalog does not have is more likely new than misspelled. */
static bool is_contradicted(const Table *table, const Access *access)
{
    if (!table)
        return true;
    FOR_EACH (assignment, access->assignments, access->assignment_count) {
        if (lacks_column(table, assignment->column))
            return true;
    }
    return access->owns_names && (lacks_any(table, &access->returned) || lacks_any(table, &access->tested) ||
                                  lacks_any(table, &access->moved));
}

typedef struct {
    const PlanContext *context;
    CatalogLookup **lookup;
    uint64_t expires_at;
    bool is_missing;    /* a lookup has been asked for */
    bool lacks_answers; /* or could not be */
} Resolver;

static CatalogAnswer resolve(Resolver *resolver, CatalogName name, const Access *access)
{
    const PlanContext *context = resolver->context;
    CatalogAnswer answer = {0};
    bool is_known = catalog_find(context->catalog, &context->view, &name, &answer);
    bool is_doubtful = answer.expires_at <= context->view.now || (access && is_contradicted(answer.table, access));
    if (is_known && (!is_doubtful || context->accepts_old_answers)) {
        resolver->expires_at = MIN(resolver->expires_at, answer.expires_at);
        return answer;
    }
    if (context->cannot_look_up) {
        resolver->expires_at = 0;
        resolver->lacks_answers = true;
        return is_known ? answer : (CatalogAnswer){.volatility = VOLATILITY_MAY_WRITE};
    }
    if (!*resolver->lookup)
        *resolver->lookup = catalog_lookup_new(context->dialect);
    catalog_lookup_add(*resolver->lookup, &name);
    resolver->is_missing = true;
    return (CatalogAnswer){0};
}

/* A lookup would take the transaction's snapshot, and LOCK TABLE is written first so as to come before that. */
static const Table *resolve_without_lookup(Resolver *resolver, CatalogName name)
{
    const PlanContext *context = resolver->context;
    CatalogAnswer answer = {0};
    resolver->expires_at = context->view.now + UNRESOLVED_LIFETIME;
    return catalog_find(context->catalog, &context->view, &name, &answer) ? answer.table : NULL;
}

static void resolve_names(Plan *plan, const Facts *facts, Resolver *resolver)
{
    plan->targets = ARENA_NEW(&plan->arena, Target, facts->access_count);
    FOR_EACH (access, facts->accesses, facts->access_count) {
        if (is_system_table(access->table))
            continue;
        CatalogName name = table_name(facts, access);
        bool is_by_name = facts->kind == STATEMENT_LOCK_TABLE;
        /* A guess takes words for tables that are none. */
        const Access *named = facts->kind == STATEMENT_UNREADABLE ? NULL : access;
        const Table *table = is_by_name ? resolve_without_lookup(resolver, name) : resolve(resolver, name, named).table;
        if (table || is_by_name || resolver->lacks_answers)
            plan->targets[plan->target_count++] =
                (Target){.access = access,
                         .table = table_retain(table),
                         .lacks_column = table && named && is_contradicted(table, access)};
    }
    if (!calls_functions(facts))
        return;
    FOR_EACH (function, facts->functions, facts->function_count) {
        Volatility volatility = resolve(resolver, (CatalogName){NAME_FUNCTION, {.name = *function}}, NULL).volatility;
        plan->has_effects |= volatility == VOLATILITY_MAY_WRITE;
        plan->calls_writer |= volatility == VOLATILITY_MAY_WRITE;
        plan->calls_volatile |= volatility != VOLATILITY_NONE;
    }
}

static bool has_effects(const Target *target)
{
    const Access *access = target->access;
    const Table *table = target->table;
    return table && ((access->inserts && table->insert_has_effects) || (access->updates && table->update_has_effects) ||
                     (access->deletes && table->delete_has_effects));
}

static Plan *build(const Facts *facts, const PlanContext *context, CatalogLookup **lookup)
{
    Plan *plan = ALLOC(Plan);
    plan->references = 1;
    plan->rules = rules_retain(context->rules);
    Resolver resolver = {.context = context, .lookup = lookup, .expires_at = UINT64_MAX};
    resolve_names(plan, facts, &resolver);
    if (resolver.is_missing) {
        plan_release(plan);
        return NULL;
    }
    plan->generation = context->view.generation;
    plan->expires_at = resolver.expires_at;
    FOR_EACH (target, plan->targets, plan->target_count) {
        target_build(target, facts, context, &plan->arena);
        plan->writes |= target_writes(target);
        plan->locks |= target->table_lock != LOCK_NONE;
        plan->has_effects |= has_effects(target);
    }
    target_map_results(plan, facts);
    FOR_EACH (target, plan->targets, plan->target_count)
        target_weigh_changes(target, plan, facts);
    return plan;
}

static void attach(Shape *shape, Plan *plan)
{
    plan->next = shape->attachment;
    shape->attachment = plan;
    shape->release_attachment = release_chain;
    size_t count = 1;
    for (Plan **link = &plan->next; *link;) {
        Plan *older = *link;
        if (older->key != plan->key && ++count <= MOST_PLANS_PER_SHAPE) {
            link = &older->next;
            continue;
        }
        *link = older->next;
        plan_release(older);
    }
    size_t size = 0;
    for (const Plan *each = plan; each; each = each->next)
        size += sizeof *each + each->arena.size;
    shape_set_attachment_size(shape, size);
}

Plan *plan_for(Shape *shape, const Facts *facts, const PlanContext *context, CatalogLookup **lookup)
{
    uint64_t key = context->view.context + (context->rules->id << 2) + context->watch;
    Plan *plan = shape->attachment;
    while (plan && plan->key != key)
        plan = plan->next;
    if (plan && plan->generation == context->view.generation && context->view.now < plan->expires_at)
        return plan;
    plan = build(facts, context, lookup);
    if (plan) {
        plan->key = key;
        attach(shape, plan);
    }
    return plan;
}

void plan_distrust(Plan *plan, const Facts *facts, const PlanContext *context)
{
    plan->expires_at = 0;
    FOR_EACH (access, facts->accesses, facts->access_count) {
        CatalogName name = table_name(facts, access);
        catalog_forget(context->catalog, &context->view, &name);
    }
}
