DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
GRANT USAGE ON SCHEMA public TO app;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO app;

CREATE TABLE item_columns (
    id bigint, owner bigint, day bigint, rank bigint, status text DEFAULT 'new',
    amount bigint DEFAULT 1000000, price bigint DEFAULT 100, total bigint DEFAULT 0, mark bigint DEFAULT 0,
    worker_pid bigint, touched bigint, last_seen bigint DEFAULT 0, assignee_id bigint, updated_by bigint DEFAULT 0);
CREATE TABLE parts (item bigint, size bigint);
CREATE INDEX ON parts (item);

CREATE TABLE surcharges (item bigint, extra bigint);
CREATE TABLE late_surcharges (LIKE surcharges);
CREATE FUNCTION raise_price() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN UPDATE items SET price = price + NEW.extra WHERE id = NEW.item; RETURN NULL; END $$;
CREATE TRIGGER raised AFTER INSERT ON surcharges FOR EACH ROW EXECUTE FUNCTION raise_price();
CREATE CONSTRAINT TRIGGER raised AFTER INSERT ON late_surcharges INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION raise_price();

CREATE TABLE bins (site bigint, id bigint, level bigint, PRIMARY KEY (site, id)) PARTITION BY LIST (site);
CREATE TABLE bins_1 PARTITION OF bins (UNIQUE (id)) FOR VALUES IN (1);
CREATE TABLE bins_2 PARTITION OF bins (UNIQUE (id)) FOR VALUES IN (2);
CREATE TABLE crates (id bigint PRIMARY KEY, level bigint);
CREATE TABLE old_crates (PRIMARY KEY (id)) INHERITS (crates);

CREATE TABLE quotas (tenant text, id bigint, seats bigint, PRIMARY KEY (tenant, id));
ALTER TABLE quotas ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON quotas USING (tenant = current_setting('app.tenant'));
CREATE TABLE drafts (id bigint PRIMARY KEY, amount bigint);
ALTER TABLE drafts ENABLE ROW LEVEL SECURITY;
CREATE POLICY readers ON drafts FOR SELECT USING (true);
CREATE POLICY sweepers ON drafts FOR DELETE USING (true);
CREATE POLICY authors ON drafts FOR UPDATE USING (id = current_setting('app.author')::bigint);
