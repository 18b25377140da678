/* lockgate run: a test suite through a proxy of its own, as a gate in CI. */
#ifndef LOCKGATE_CLI_RUN_H
#define LOCKGATE_CLI_RUN_H

int command_run(int argc, char **argv);

#endif
