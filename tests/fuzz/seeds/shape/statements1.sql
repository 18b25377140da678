SELECT a.id, b.n FROM a LEFT JOIN b ON b.id = 1 AND b.a_id = a.id WHERE a.id = 2;
SELECT a.*, b.* FROM a NATURAL JOIN b;
SELECT t.n FROM t JOIN unnest($1::int[]) WITH ORDINALITY u(id, place) ON u.id = t.id;
SELECT * FROM (SELECT * FROM t LIMIT 5) s WHERE id = 1;
WITH t AS (SELECT * FROM t) SELECT n FROM t WHERE id = 1 FOR UPDATE;
SELECT n FROM a WHERE id = 1 UNION SELECT m FROM b;
SELECT a.id, l.n FROM a, LATERAL (SELECT n FROM b WHERE b.id = a.id) l;
