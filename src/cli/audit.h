/* `lockgate audit show|report|suggest|verify`. */
#ifndef LOCKGATE_CLI_AUDIT_H
#define LOCKGATE_CLI_AUDIT_H

int command_audit(int argc, char **argv);

#endif
