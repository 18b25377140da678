/* The pictures of the HTML report, as inline SVG. They take their colours from the page's classes. */
#ifndef LOCKGATE_AUDIT_DRAWING_H
#define LOCKGATE_AUDIT_DRAWING_H

#include "audit/graph.h"

void draw_timeline(Buffer *out, const Timeline *timeline);
void draw_graph(Buffer *out, const Summary *summary, const Graph *graph);

#endif
