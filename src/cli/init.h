/* `lockgate init`: starter rules from a schema. */
#ifndef LOCKGATE_CLI_INIT_H
#define LOCKGATE_CLI_INIT_H

int command_init(int argc, char **argv);

#endif
