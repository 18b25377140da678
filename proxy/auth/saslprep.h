/* A password as PostgreSQL hashes it for SCRAM. */
#ifndef LOCKGATE_PROXY_AUTH_SASLPREP_H
#define LOCKGATE_PROXY_AUTH_SASLPREP_H

/* The caller wipes and frees the result. NULL if the password counts as it is: it is ASCII or not UTF-8, SASLprep
 * rejects it, or nothing is left of it. */
char *saslprep(const char *password);

#endif
