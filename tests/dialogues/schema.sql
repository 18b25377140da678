DROP SCHEMA IF EXISTS public, other CASCADE;
CREATE SCHEMA public;
CREATE SCHEMA other;
SELECT lo_unlink(oid) FROM pg_largeobject_metadata;
CREATE TABLE account (id int PRIMARY KEY, balance int);
INSERT INTO account VALUES (1, 10), (2, 20), (3, 30);
CREATE TABLE note (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, body text);
CREATE TABLE other.note (id int, body text);
CREATE VIEW counted AS SELECT count(*) FROM note;
CREATE FUNCTION chatty(n int) RETURNS int LANGUAGE plpgsql AS
    $$BEGIN RAISE NOTICE 'saw %', n; PERFORM pg_notify('news', n::text); RETURN n; END$$;
