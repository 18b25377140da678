/* What the commands share. Each takes its own name as argv[0], answers --help, and gives the exit status. */
#ifndef LOCKGATE_CLI_COMMANDS_H
#define LOCKGATE_CLI_COMMANDS_H

enum { EXIT_FINE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

int command_explain(int argc, char **argv);

#endif
