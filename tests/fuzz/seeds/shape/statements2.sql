UPDATE t SET n=$1::INTEGER WHERE t.id = $2::INTEGER;
UPDATE t SET n = v.n FROM (VALUES (1, 10), (2, -20)) v(id, n) WHERE t.id = v.id::int;
UPDATE t SET n = u.n FROM (SELECT unnest($1::int[]) AS id, unnest($2::int[]) AS n) u WHERE u.id = t.id;
UPDATE t SET n = $1 WHERE t.id IN (SELECT t.id FROM t WHERE t.name = $2 LIMIT $3);
WITH l AS (SELECT id FROM t WHERE id = ANY($1) FOR UPDATE) UPDATE t SET n = 0 FROM l WHERE l.id = t.id;
DELETE FROM s.t AS x;
INSERT INTO t (id, n) SELECT id, n FROM u;
