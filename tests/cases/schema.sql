DROP SCHEMA IF EXISTS public, branch CASCADE;
CREATE SCHEMA public;
GRANT USAGE ON SCHEMA public TO clerk;
CREATE TABLE items (id int PRIMARY KEY, code varchar(9) UNIQUE, tag varchar(9), qty int, rev int DEFAULT 0);
CREATE TABLE wallets (id bigint PRIMARY KEY, cash numeric(9, 2));
INSERT INTO items VALUES (1, 'a', 'x', 10), (2, 'b', 'y', 20), (3, 'c', 'y', 30);
INSERT INTO wallets VALUES (3, 100), (2, 100), (1, 100);
