/* `lockgate serve`: sets the process up, starts the server, and turns signals into calls on it. */
#ifndef LOCKGATE_CLI_SERVE_H
#define LOCKGATE_CLI_SERVE_H

int command_serve(int argc, char **argv);

#endif
