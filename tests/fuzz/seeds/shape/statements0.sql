SELECT "t".* FROM "t" WHERE "t"."id" IN ($1, $2);
SELECT n FROM t WHERE id = ANY(ARRAY[3, -1, 2]) LIMIT ALL;
SELECT n FROM t WHERE id IN ($1::INTEGER, $2::INTEGER);
SELECT n FROM t WHERE (a, b) IN ((1, 2), (3, 4));
SELECT n FROM t WHERE a = 1 OR a IN (2, 3) OR (a = 4 AND b = 5);
SELECT sum(n) FROM t WHERE id = 1;
SELECT a FROM t x(a) WHERE a = 1;
