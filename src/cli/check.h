/* `lockgate check`: the faults of a rules file, and how it fits a schema. */
#ifndef LOCKGATE_CLI_CHECK_H
#define LOCKGATE_CLI_CHECK_H

int command_check(int argc, char **argv);

#endif
