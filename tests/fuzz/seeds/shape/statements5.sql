SET LOCAL "Lock_Timeout" = '2s';
SET lock_timeout FROM CURRENT;
SET SCHEMA 's';
RESET ALL;
EXECUTE p(1, -2, 'a'::text, NULL, 1 + 1);
FETCH FORWARD 2000 FROM c;
COPY t (a) FROM STDIN;
