\echo Use "ALTER EXTENSION pgrepack_fmt UPDATE" to load this file. \quit

ALTER TYPE change
    ADD ATTRIBUTE role text, ADD ATTRIBUTE acting_as text[], ADD ATTRIBUTE application text,
    ADD ATTRIBUTE client text, ADD ATTRIBUTE statements text[];
