/* `lockgate top`: its flags, and the loop that reads the admin socket. */
#ifndef LOCKGATE_CLI_TOP_H
#define LOCKGATE_CLI_TOP_H

int command_top(int argc, char **argv);

#endif
