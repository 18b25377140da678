/* The pictures of the HTML report, as inline SVG. They take their colours from the page's classes. */
#ifndef LOCKGATE_REPORT_DRAWING_H
#define LOCKGATE_REPORT_DRAWING_H

#include "report/graph.h"

void draw_timeline(Buffer *out, const Timeline *timeline);
void draw_graph(Buffer *out, const Summary *summary, const OrderGraph *graph);

#endif
