#include "turns/code_path.h"

#include <sys/param.h>

/* The waste of a path grows by the length of the queue behind each idle turn, and an act that kept others waiting pays
 * some of it off. So a page with a long queue lets go at once, a check with a long queue stays if one turn in nine
 * leads to an act, and one with a short queue stays even if it nearly always says no. Outside a transaction an idle
 * turn lasts as long as the path's patience, and that time is waste too: a request that reads one row in a loop would
 * wait it out at each read. */
enum { LONGEST_COUNTED_QUEUE = 8, WORTH_OF_AN_ACT = 64, MOST_WASTE = 256, MOST_WASTE_BEFORE_ANY_ACT = 16 };

enum {
    GAP_UNIT = 128,
    MICROSECONDS_PER_WASTE = 5000,
    WASTE_AFTER_LETTING_GO = 192, /* so that each false alarm does not cost the whole of it again */
    GAPS_OF_PATIENCE = 3,
    SHORTEST_PATIENCE = 15000,
    FEWEST_KEPT = 3,
    MOST_TURNS_BEFORE_ANY_ACT = 1000
};

bool code_path_takes_turns(PathStats path, bool is_ruled)
{
    return (is_ruled || path.has_acts) && !path.has_let_go;
}

uint64_t code_path_patience(PathStats path, uint64_t limit)
{
    if (!path.has_acts)
        return limit / 2;
    return MIN(SHORTEST_PATIENCE + (uint64_t)path.gap * GAP_UNIT * GAPS_OF_PATIENCE, limit);
}

uint64_t code_path_slow_gap(PathStats path, uint64_t limit)
{
    uint64_t gap = (uint64_t)path.gap * GAP_UNIT;
    return path.has_acts && gap > limit / 4 ? gap : 0;
}

bool code_path_only_reads(PathStats path)
{
    return path.has_let_go && !path.has_acts;
}

bool code_path_keeps_connection(PathStats path)
{
    return path.kept_acts == FEWEST_KEPT && !path.is_pooled;
}

static void pay_off(PathStats *path)
{
    path->waste = (path->waste > WORTH_OF_AN_ACT ? path->waste - WORTH_OF_AN_ACT : 0) & UINT8_MAX;
}

static void count_timely_act(PathStats *path, const ActReport *act)
{
    /* It follows a longer gap quickly, and a shorter one slowly. */
    unsigned gap = (unsigned)MIN(act->gap / GAP_UNIT, UINT16_MAX), usual = path->has_acts ? path->gap : gap;
    path->gap = (uint16_t)(gap > usual ? (gap + usual) / 2 : (gap + 15 * usual) / 16);
    path->has_let_go &= path->has_acts && !act->has_raced;
    path->has_acts = true;
    if (act->has_raced)
        pay_off(path);
}

void code_path_count_act(ShapeStats *stats, uint64_t id, const ActReport *act)
{
    PathStats path = shape_stats_path(stats, id);
    path.is_before_insert |= act->is_insert;
    path.outlives_transaction = act->has_outlived;
    path.is_pooled |= act->is_elsewhere;
    if (!act->is_late)
        count_timely_act(&path, act);
    shape_stats_set_path(stats, id, path);
}

void code_path_count_useful_turn(ShapeStats *stats, uint64_t id)
{
    PathStats path = shape_stats_path(stats, id);
    if (!path.waste)
        return;
    pay_off(&path);
    shape_stats_set_path(stats, id, path);
}

void code_path_count_kept(ShapeStats *stats, uint64_t id)
{
    PathStats path = shape_stats_path(stats, id);
    path.kept_acts = MIN(path.kept_acts + 1U, FEWEST_KEPT) & 3U;
    shape_stats_set_path(stats, id, path);
}

bool code_path_count_idle_turn(ShapeStats *stats, uint64_t id, size_t waiters, uint64_t idle_for)
{
    PathStats path = shape_stats_path(stats, id);
    if (path.has_let_go)
        return false;
    size_t waste = waiters ? path.waste + MIN(waiters, LONGEST_COUNTED_QUEUE) : MAX(path.waste, 1U) - 1U;
    if (waiters && path.has_acts && idle_for > SHORTEST_PATIENCE)
        waste += (idle_for - SHORTEST_PATIENCE) / MICROSECONDS_PER_WASTE;
    path.has_let_go = waste >= (path.has_acts ? MOST_WASTE : MOST_WASTE_BEFORE_ANY_ACT);
    path.has_let_go |= !path.has_acts && ++path.gap >= MOST_TURNS_BEFORE_ANY_ACT;
    if (path.has_let_go)
        waste = path.has_acts ? WASTE_AFTER_LETTING_GO : 0;
    path.waste = (uint8_t)waste;
    shape_stats_set_path(stats, id, path);
    return path.has_let_go;
}
