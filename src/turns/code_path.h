/* What is known of one code path's reads: whether acts follow them, how soon, and whether turns are worth their time. A
 * code path is a read's shape, its place tags, its key, and whether it is in a transaction. Safe on any thread. */
#ifndef LOCKGATE_TURNS_CODE_PATH_H
#define LOCKGATE_TURNS_CODE_PATH_H

#include "state/shape_stats.h"

/* How an act came to its check. */
typedef struct {
    uint64_t gap;      /* microseconds */
    bool is_elsewhere; /* on another connection */
    bool is_insert;
    bool has_outlived; /* the check was in a transaction that has ended */
    bool has_raced;    /* another act came between the two */
    bool is_late;      /* no turn would have lasted until it, so it is no reason to take one */
} ActReport;

/* `is_ruled`: the rules ask for turns, so it need not have had an act. */
bool code_path_takes_turns(PathStats path, bool is_ruled);
/* How long a turn outside a transaction waits for its act. `limit` is timeouts.turn. Both are in microseconds. */
uint64_t code_path_patience(PathStats path, uint64_t limit);
/* Its usual gap from check to act if that is over a quarter of the limit, and else 0. */
uint64_t code_path_slow_gap(PathStats path, uint64_t limit);
/* It has let go without ever having an act. The first one starts it again. */
bool code_path_only_reads(PathStats path);
/* Whether its acts have stayed on the check's connection even while others waited, as they do not on a pool. */
bool code_path_keeps_connection(PathStats path);

void code_path_count_act(ShapeStats *stats, uint64_t id, const ActReport *act);
/* A turn led to an act while others wanted it. */
void code_path_count_useful_turn(ShapeStats *stats, uint64_t id);
/* An act ended a turn of its own connection that others were waiting for. */
void code_path_count_kept(ShapeStats *stats, uint64_t id);
/* A turn led to no act, while this many waited. `idle_for` is the patience that ran out, or 0. True if the path lets
 * go now. */
bool code_path_count_idle_turn(ShapeStats *stats, uint64_t id, size_t waiters, uint64_t idle_for);

#endif
