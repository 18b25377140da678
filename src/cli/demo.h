/* `lockgate demo`: ten buyers race for a stock of ten, directly and through lockgate. */
#ifndef LOCKGATE_CLI_DEMO_H
#define LOCKGATE_CLI_DEMO_H

int command_demo(int argc, char **argv);

#endif
