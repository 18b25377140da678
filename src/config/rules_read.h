/* From the YAML tree to Rules, led by the tables of keys. It reads on after a fault, so that one run shows them all. */
#ifndef LOCKGATE_CONFIG_RULES_READ_H
#define LOCKGATE_CONFIG_RULES_READ_H

#include "config/rules_document.h"
#include "config/rules_file.h"

/* Fills a file that holds the defaults. Faults go to the document. */
void rules_file_read(RulesFile *file, RulesDocument *document, const YamlNode *root);

#endif
