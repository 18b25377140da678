/* A length of time in a rules file: "500ms", "1.5 seconds", or "off", which gives 0. */
#ifndef LOCKGATE_CONFIG_RULES_DURATION_H
#define LOCKGATE_CONFIG_RULES_DURATION_H

#include <stdint.h>

/* Gives NULL, or what is wrong with it. */
const char *rules_read_duration(const char *written, uint32_t *milliseconds);

#endif
