
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA changefile;

CREATE TYPE public.mood AS ENUM (
    'low',
    'high'
);
SET default_tablespace = '';

SET default_table_access_method = heap;
CREATE TABLE changefile.patches (
    system_identifier numeric NOT NULL,
    database_oid oid NOT NULL,
    name text NOT NULL,
    checksum numeric NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE changefile.positions (
    system_identifier numeric NOT NULL,
    database_oid oid NOT NULL,
    name text NOT NULL,
    selection text NOT NULL,
    end_lsn pg_lsn NOT NULL,
    xid bigint NOT NULL,
    commit_time timestamp with time zone NOT NULL,
    timeline bigint NOT NULL
);

CREATE TABLE changefile.tables (
    system_identifier numeric NOT NULL,
    database_oid oid NOT NULL,
    name text NOT NULL,
    source_oid oid NOT NULL,
    definition bytea NOT NULL,
    target regclass,
    target_columns smallint[] NOT NULL,
    gone boolean NOT NULL
);

CREATE TABLE public.bare (
    n integer
);

CREATE TABLE public.every (
    id integer NOT NULL,
    b boolean,
    i2 smallint,
    i8 bigint,
    f4 real,
    f8 double precision,
    n numeric,
    t text,
    c character(8),
    y bytea,
    u uuid,
    d date,
    tm time without time zone,
    ts timestamp without time zone,
    tz timestamp with time zone,
    iv interval,
    j json,
    jb jsonb,
    a integer[],
    m public.mood
);

CREATE TABLE public.sale (
    id integer NOT NULL,
    note text
)
PARTITION BY RANGE (id);

CREATE TABLE public.sale_low (
    id integer NOT NULL,
    note text
);

CREATE TABLE public.whole (
    id integer,
    packed text,
    fast text
);

ALTER TABLE ONLY public.whole REPLICA IDENTITY FULL;

ALTER TABLE ONLY public.sale ATTACH PARTITION public.sale_low FOR VALUES FROM (0) TO (100);

COPY changefile.patches (system_identifier, database_oid, name, checksum, applied_at) FROM stdin;
\.

COPY changefile.positions (system_identifier, database_oid, name, selection, end_lsn, xid, commit_time, timeline) FROM stdin;
7726225396961795140	16384	default		0/1D92070	744	2027-01-02 15:00:32.7131+00	1
\.

COPY changefile.tables (system_identifier, database_oid, name, source_oid, definition, target, target_columns, gone) FROM stdin;
7726225396961795140	16384	default	16403	\\x0893800112067075626c69631a0473616c6520643226080112026964180322160a0a70675f636174616c6f671204696e7434206228013001480150013222080212046e6f7465180822160a0a70675f636174616c6f67120474657874206228014872520101	public.sale	{0,1,2}	f
7726225396961795140	16384	default	16391	\\x0887800112067075626c69631a05657665727920643226080112026964180322160a0a70675f636174616c6f671204696e743420622801300148015001321f0802120162180122160a0a70675f636174616c6f671204626f6f6c206228013220080312026932180222160a0a70675f636174616c6f671204696e7432206228013220080412026938180422160a0a70675f636174616c6f671204696e7438206228013222080512026634180522180a0a70675f636174616c6f671206666c6f617434206228013222080612026638180622180a0a70675f636174616c6f671206666c6f617438206228013222080712016e180722190a0a70675f636174616c6f6712076e756d6572696320622801321f0808120174180822160a0a70675f636174616c6f671204746578742062280132210809120163180822180a0a70675f636174616c6f671206627063686172206228183220080a120179180922170a0a70675f636174616c6f671205627974656120622801321f080b120175180a22160a0a70675f636174616c6f6712047575696420622801321f080c120164180b22160a0a70675f636174616c6f67120464617465206228013220080d1202746d180c22160a0a70675f636174616c6f67120474696d65206228013225080e12027473180d221b0a0a70675f636174616c6f67120974696d657374616d70206228013227080f1202747a180e221d0a0a70675f636174616c6f67120b74696d657374616d70747a206228013224081012026976180f221a0a0a70675f636174616c6f671208696e74657276616c20622801321f081112016a181022160a0a70675f636174616c6f6712046a736f6e206228013221081212026a62181122170a0a70675f636174616c6f6712056a736f6e6220622801321f081312016122180a0a70675f636174616c6f671204696e74341801206228013230081412016d22120a067075626c696312046d6f6f642065280162090884800112036c6f77620a08868001120468696768	public.every	{0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20}	f
7726225396961795140	16384	default	16398	\\x088e800112067075626c69631a0577686f6c6520663220080112026964180322160a0a70675f636174616c6f671204696e7434206228013224080212067061636b6564180822160a0a70675f636174616c6f671204746578742062280132220803120466617374180822160a0a70675f636174616c6f6712047465787420622801	public.whole	{0,1,2,3}	f
7726225396961795140	16384	default	16408	\\x0898800112067075626c69631a0873616c655f6c6f7720643226080112026964180322160a0a70675f636174616c6f671204696e7434206228013001480150013222080212046e6f7465180822160a0a70675f636174616c6f67120474657874206228013a120893800112067075626c69631a0473616c65421c464f522056414c5545532046524f4d2028302920544f202831303029	public.sale_low	{0,1,2}	f
7726225396961795140	16384	default	16415	\\x089f800112067075626c69631a04626172652064321f080112016e180322160a0a70675f636174616c6f671204696e743420622801	public.bare	{0,1}	f
\.

COPY public.bare (n) FROM stdin;
1
1
\.

COPY public.every (id, b, i2, i8, f4, f8, n, t, c, y, u, d, tm, ts, tz, iv, j, jb, a, m) FROM stdin;
1	t	-32768	9223372036854775807	1.5e-40	0.1	12.340	zażółć "\\	pad     	\\x00ff	01234567-89ab-cdef-0123-456789abcdef	0044-03-15 BC	24:00:00	infinity	2027-01-02 02:04:05.678+00	1 year -2 days +00:00:00.5	{"a":  1}	{"b": [1.0, null]}	{1,NULL}	high
2	\N	\N	\N	NaN	-Infinity	NaN	\N	\N	\\x89504752455041434b5f464d54001afe	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
3	\N	\N	\N	0	-0	1234567890123456789012.5	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N	\N
10	\N	0	-3000000000000000	\N	\N	2.50	\N	\N	\N	\N	2027-01-11	\N	2027-01-01 01:40:00	\N	\N	\N	\N	\N	\N
11	\N	2	-3000000000000000	\N	\N	2.75	kind 1	\N	\N	\N	2027-01-12	\N	2027-01-01 02:01:00	\N	\N	\N	\N	\N	\N
12	\N	4	5000000000000	\N	\N	3.00	kind 0	\N	\N	\N	2027-01-13	\N	2027-01-01 02:24:00	\N	\N	\N	\N	\N	\N
13	\N	1	5000000000000	\N	\N	3.25	kind 1	\N	\N	\N	2027-01-14	\N	2027-01-01 02:49:00	\N	\N	\N	\N	\N	\N
14	\N	3	1	\N	\N	3.50	kind 1	\N	\N	\N	2027-01-15	\N	2027-01-01 03:16:00	\N	\N	\N	\N	\N	\N
15	\N	0	5000000000000	\N	\N	3.75	\N	\N	\N	\N	2027-01-16	\N	2027-01-01 03:45:00	\N	\N	\N	\N	\N	\N
16	\N	2	5000000000000	\N	\N	4.00	kind 1	\N	\N	\N	2027-01-17	\N	2027-01-01 04:16:00	\N	\N	\N	\N	\N	\N
17	\N	4	-3000000000000000	\N	\N	4.25	kind 1	\N	\N	\N	2027-01-18	\N	2027-01-01 04:49:00	\N	\N	\N	\N	\N	\N
18	\N	1	-3000000000000000	\N	\N	4.50	kind 0	\N	\N	\N	2027-01-19	\N	2027-01-01 05:24:00	\N	\N	\N	\N	\N	\N
19	\N	3	5000000000000	\N	\N	4.75	kind 1	\N	\N	\N	2027-01-20	\N	2027-01-01 06:01:00	\N	\N	\N	\N	\N	\N
20	\N	0	5000000000000	\N	\N	5.00	\N	\N	\N	\N	2027-01-21	\N	2027-01-01 06:40:00	\N	\N	\N	\N	\N	\N
21	\N	2	1	\N	\N	5.25	kind 0	\N	\N	\N	2027-01-22	\N	2027-01-01 07:21:00	\N	\N	\N	\N	\N	\N
22	\N	4	5000000000000	\N	\N	5.50	kind 1	\N	\N	\N	2027-01-23	\N	2027-01-01 08:04:00	\N	\N	\N	\N	\N	\N
23	\N	1	5000000000000	\N	\N	5.75	kind 1	\N	\N	\N	2027-01-24	\N	2027-01-01 08:49:00	\N	\N	\N	\N	\N	\N
24	\N	3	-3000000000000000	\N	\N	6.00	kind 0	\N	\N	\N	2027-01-25	\N	2027-01-01 09:36:00	\N	\N	\N	\N	\N	\N
25	\N	0	-3000000000000000	\N	\N	6.25	\N	\N	\N	\N	2027-01-26	\N	2027-01-01 10:25:00	\N	\N	\N	\N	\N	\N
26	\N	2	5000000000000	\N	\N	6.50	kind 1	\N	\N	\N	2027-01-27	\N	2027-01-01 11:16:00	\N	\N	\N	\N	\N	\N
27	\N	4	5000000000000	\N	\N	6.75	kind 0	\N	\N	\N	2027-01-28	\N	2027-01-01 12:09:00	\N	\N	\N	\N	\N	\N
28	\N	1	1	\N	\N	7.00	kind 1	\N	\N	\N	2027-01-29	\N	2027-01-01 13:04:00	\N	\N	\N	\N	\N	\N
29	\N	3	5000000000000	\N	\N	7.25	kind 1	\N	\N	\N	2027-01-30	\N	2027-01-01 14:01:00	\N	\N	\N	\N	\N	\N
30	\N	0	5000000000000	\N	\N	7.50	\N	\N	\N	\N	2027-01-31	\N	2027-01-01 15:00:00	\N	\N	\N	\N	\N	\N
31	\N	2	-3000000000000000	\N	\N	7.75	kind 1	\N	\N	\N	2027-02-01	\N	2027-01-01 16:01:00	\N	\N	\N	\N	\N	\N
32	\N	4	-3000000000000000	\N	\N	8.00	kind 1	\N	\N	\N	2027-02-02	\N	2027-01-01 17:04:00	\N	\N	\N	\N	\N	\N
33	\N	1	5000000000000	\N	\N	8.25	kind 0	\N	\N	\N	2027-02-03	\N	2027-01-01 18:09:00	\N	\N	\N	\N	\N	\N
34	\N	3	5000000000000	\N	\N	8.50	kind 1	\N	\N	\N	2027-02-04	\N	2027-01-01 19:16:00	\N	\N	\N	\N	\N	\N
35	\N	0	1	\N	\N	8.75	\N	\N	\N	\N	2027-02-05	\N	2027-01-01 20:25:00	\N	\N	\N	\N	\N	\N
36	\N	2	5000000000000	\N	\N	9.00	kind 0	\N	\N	\N	2027-02-06	\N	2027-01-01 21:36:00	\N	\N	\N	\N	\N	\N
37	\N	4	5000000000000	\N	\N	9.25	kind 1	\N	\N	\N	2027-02-07	\N	2027-01-01 22:49:00	\N	\N	\N	\N	\N	\N
38	\N	1	-3000000000000000	\N	\N	9.50	kind 1	\N	\N	\N	2027-02-08	\N	2027-01-02 00:04:00	\N	\N	\N	\N	\N	\N
39	\N	3	-3000000000000000	\N	\N	9.75	kind 0	\N	\N	\N	2027-02-09	\N	2027-01-02 01:21:00	\N	\N	\N	\N	\N	\N
40	\N	0	5000000000000	\N	\N	10.00	\N	\N	\N	\N	2027-02-10	\N	2027-01-02 02:40:00	\N	\N	\N	\N	\N	\N
41	\N	2	5000000000000	\N	\N	10.25	kind 1	\N	\N	\N	2027-02-11	\N	2027-01-02 04:01:00	\N	\N	\N	\N	\N	\N
42	\N	4	1	\N	\N	10.50	kind 0	\N	\N	\N	2027-02-12	\N	2027-01-02 05:24:00	\N	\N	\N	\N	\N	\N
43	\N	1	5000000000000	\N	\N	10.75	kind 1	\N	\N	\N	2027-02-13	\N	2027-01-02 06:49:00	\N	\N	\N	\N	\N	\N
44	\N	3	5000000000000	\N	\N	11.00	kind 1	\N	\N	\N	2027-02-14	\N	2027-01-02 08:16:00	\N	\N	\N	\N	\N	\N
45	\N	0	-3000000000000000	\N	\N	11.25	\N	\N	\N	\N	2027-02-15	\N	2027-01-02 09:45:00	\N	\N	\N	\N	\N	\N
46	\N	2	-3000000000000000	\N	\N	11.50	kind 1	\N	\N	\N	2027-02-16	\N	2027-01-02 11:16:00	\N	\N	\N	\N	\N	\N
47	\N	4	5000000000000	\N	\N	11.75	kind 1	\N	\N	\N	2027-02-17	\N	2027-01-02 12:49:00	\N	\N	\N	\N	\N	\N
48	\N	1	5000000000000	\N	\N	12.00	kind 0	\N	\N	\N	2027-02-18	\N	2027-01-02 14:24:00	\N	\N	\N	\N	\N	\N
49	\N	3	1	\N	\N	12.25	kind 1	\N	\N	\N	2027-02-19	\N	2027-01-02 16:01:00	\N	\N	\N	\N	\N	\N
50	\N	0	5000000000000	\N	\N	12.50	\N	\N	\N	\N	2027-02-20	\N	2027-01-02 17:40:00	\N	\N	\N	\N	\N	\N
51	\N	2	5000000000000	\N	\N	12.75	kind 0	\N	\N	\N	2027-02-21	\N	2027-01-02 19:21:00	\N	\N	\N	\N	\N	\N
52	\N	4	-3000000000000000	\N	\N	13.00	kind 1	\N	\N	\N	2027-02-22	\N	2027-01-02 21:04:00	\N	\N	\N	\N	\N	\N
53	\N	1	-3000000000000000	\N	\N	13.25	kind 1	\N	\N	\N	2027-02-23	\N	2027-01-02 22:49:00	\N	\N	\N	\N	\N	\N
54	\N	3	5000000000000	\N	\N	13.50	kind 0	\N	\N	\N	2027-02-24	\N	2027-01-03 00:36:00	\N	\N	\N	\N	\N	\N
55	\N	0	5000000000000	\N	\N	13.75	\N	\N	\N	\N	2027-02-25	\N	2027-01-03 02:25:00	\N	\N	\N	\N	\N	\N
56	\N	2	1	\N	\N	14.00	kind 1	\N	\N	\N	2027-02-26	\N	2027-01-03 04:16:00	\N	\N	\N	\N	\N	\N
57	\N	4	5000000000000	\N	\N	14.25	kind 0	\N	\N	\N	2027-02-27	\N	2027-01-03 06:09:00	\N	\N	\N	\N	\N	\N
58	\N	1	5000000000000	\N	\N	14.50	kind 1	\N	\N	\N	2027-02-28	\N	2027-01-03 08:04:00	\N	\N	\N	\N	\N	\N
59	\N	3	-3000000000000000	\N	\N	14.75	kind 1	\N	\N	\N	2027-03-01	\N	2027-01-03 10:01:00	\N	\N	\N	\N	\N	\N
60	\N	0	-3000000000000000	\N	\N	15.00	\N	\N	\N	\N	2027-03-02	\N	2027-01-03 12:00:00	\N	\N	\N	\N	\N	\N
61	\N	2	5000000000000	\N	\N	15.25	kind 1	\N	\N	\N	2027-03-03	\N	2027-01-03 14:01:00	\N	\N	\N	\N	\N	\N
62	\N	4	5000000000000	\N	\N	15.50	kind 1	\N	\N	\N	2027-03-04	\N	2027-01-03 16:04:00	\N	\N	\N	\N	\N	\N
63	\N	1	1	\N	\N	15.75	kind 0	\N	\N	\N	2027-03-05	\N	2027-01-03 18:09:00	\N	\N	\N	\N	\N	\N
64	\N	3	5000000000000	\N	\N	16.00	kind 1	\N	\N	\N	2027-03-06	\N	2027-01-03 20:16:00	\N	\N	\N	\N	\N	\N
65	\N	0	5000000000000	\N	\N	16.25	\N	\N	\N	\N	2027-03-07	\N	2027-01-03 22:25:00	\N	\N	\N	\N	\N	\N
66	\N	2	-3000000000000000	\N	\N	16.50	kind 0	\N	\N	\N	2027-03-08	\N	2027-01-04 00:36:00	\N	\N	\N	\N	\N	\N
67	\N	4	-3000000000000000	\N	\N	16.75	kind 1	\N	\N	\N	2027-03-09	\N	2027-01-04 02:49:00	\N	\N	\N	\N	\N	\N
68	\N	1	5000000000000	\N	\N	17.00	kind 1	\N	\N	\N	2027-03-10	\N	2027-01-04 05:04:00	\N	\N	\N	\N	\N	\N
69	\N	3	5000000000000	\N	\N	17.25	kind 0	\N	\N	\N	2027-03-11	\N	2027-01-04 07:21:00	\N	\N	\N	\N	\N	\N
70	\N	0	1	\N	\N	17.50	\N	\N	\N	\N	2027-03-12	\N	2027-01-04 09:40:00	\N	\N	\N	\N	\N	\N
71	\N	2	5000000000000	\N	\N	17.75	kind 1	\N	\N	\N	2027-03-13	\N	2027-01-04 12:01:00	\N	\N	\N	\N	\N	\N
72	\N	4	5000000000000	\N	\N	18.00	kind 0	\N	\N	\N	2027-03-14	\N	2027-01-04 14:24:00	\N	\N	\N	\N	\N	\N
73	\N	1	-3000000000000000	\N	\N	18.25	kind 1	\N	\N	\N	2027-03-15	\N	2027-01-04 16:49:00	\N	\N	\N	\N	\N	\N
74	\N	3	-3000000000000000	\N	\N	18.50	kind 1	\N	\N	\N	2027-03-16	\N	2027-01-04 19:16:00	\N	\N	\N	\N	\N	\N
75	\N	0	5000000000000	\N	\N	18.75	\N	\N	\N	\N	2027-03-17	\N	2027-01-04 21:45:00	\N	\N	\N	\N	\N	\N
76	\N	2	5000000000000	\N	\N	19.00	kind 1	\N	\N	\N	2027-03-18	\N	2027-01-05 00:16:00	\N	\N	\N	\N	\N	\N
77	\N	4	1	\N	\N	19.25	kind 1	\N	\N	\N	2027-03-19	\N	2027-01-05 02:49:00	\N	\N	\N	\N	\N	\N
78	\N	1	5000000000000	\N	\N	19.50	kind 0	\N	\N	\N	2027-03-20	\N	2027-01-05 05:24:00	\N	\N	\N	\N	\N	\N
79	\N	3	5000000000000	\N	\N	19.75	kind 1	\N	\N	\N	2027-03-21	\N	2027-01-05 08:01:00	\N	\N	\N	\N	\N	\N
80	\N	0	-3000000000000000	\N	\N	20.00	\N	\N	\N	\N	2027-03-22	\N	2027-01-05 10:40:00	\N	\N	\N	\N	\N	\N
81	\N	2	-3000000000000000	\N	\N	20.25	kind 0	\N	\N	\N	2027-03-23	\N	2027-01-05 13:21:00	\N	\N	\N	\N	\N	\N
82	\N	4	5000000000000	\N	\N	20.50	kind 1	\N	\N	\N	2027-03-24	\N	2027-01-05 16:04:00	\N	\N	\N	\N	\N	\N
83	\N	1	5000000000000	\N	\N	20.75	kind 1	\N	\N	\N	2027-03-25	\N	2027-01-05 18:49:00	\N	\N	\N	\N	\N	\N
84	\N	3	1	\N	\N	21.00	kind 0	\N	\N	\N	2027-03-26	\N	2027-01-05 21:36:00	\N	\N	\N	\N	\N	\N
85	\N	0	5000000000000	\N	\N	21.25	\N	\N	\N	\N	2027-03-27	\N	2027-01-06 00:25:00	\N	\N	\N	\N	\N	\N
86	\N	2	5000000000000	\N	\N	21.50	kind 1	\N	\N	\N	2027-03-28	\N	2027-01-06 03:16:00	\N	\N	\N	\N	\N	\N
87	\N	4	-3000000000000000	\N	\N	21.75	kind 0	\N	\N	\N	2027-03-29	\N	2027-01-06 06:09:00	\N	\N	\N	\N	\N	\N
88	\N	1	-3000000000000000	\N	\N	22.00	kind 1	\N	\N	\N	2027-03-30	\N	2027-01-06 09:04:00	\N	\N	\N	\N	\N	\N
89	\N	3	5000000000000	\N	\N	22.25	kind 1	\N	\N	\N	2027-03-31	\N	2027-01-06 12:01:00	\N	\N	\N	\N	\N	\N
90	\N	0	5000000000000	\N	\N	22.50	\N	\N	\N	\N	2027-04-01	\N	2027-01-06 15:00:00	\N	\N	\N	\N	\N	\N
91	\N	2	1	\N	\N	22.75	kind 1	\N	\N	\N	2027-04-02	\N	2027-01-06 18:01:00	\N	\N	\N	\N	\N	\N
92	\N	4	5000000000000	\N	\N	23.00	kind 1	\N	\N	\N	2027-04-03	\N	2027-01-06 21:04:00	\N	\N	\N	\N	\N	\N
93	\N	1	5000000000000	\N	\N	23.25	kind 0	\N	\N	\N	2027-04-04	\N	2027-01-07 00:09:00	\N	\N	\N	\N	\N	\N
94	\N	3	-3000000000000000	\N	\N	23.50	kind 1	\N	\N	\N	2027-04-05	\N	2027-01-07 03:16:00	\N	\N	\N	\N	\N	\N
95	\N	0	-3000000000000000	\N	\N	23.75	\N	\N	\N	\N	2027-04-06	\N	2027-01-07 06:25:00	\N	\N	\N	\N	\N	\N
96	\N	2	5000000000000	\N	\N	24.00	kind 0	\N	\N	\N	2027-04-07	\N	2027-01-07 09:36:00	\N	\N	\N	\N	\N	\N
97	\N	4	5000000000000	\N	\N	24.25	kind 1	\N	\N	\N	2027-04-08	\N	2027-01-07 12:49:00	\N	\N	\N	\N	\N	\N
98	\N	1	1	\N	\N	24.50	kind 1	\N	\N	\N	2027-04-09	\N	2027-01-07 16:04:00	\N	\N	\N	\N	\N	\N
99	\N	3	5000000000000	\N	\N	24.75	kind 0	\N	\N	\N	2027-04-10	\N	2027-01-07 19:21:00	\N	\N	\N	\N	\N	\N
100	\N	0	5000000000000	\N	\N	25.00	\N	\N	\N	\N	2027-04-11	\N	2027-01-07 22:40:00	\N	\N	\N	\N	\N	\N
101	\N	2	-3000000000000000	\N	\N	25.25	kind 1	\N	\N	\N	2027-04-12	\N	2027-01-08 02:01:00	\N	\N	\N	\N	\N	\N
102	\N	4	-3000000000000000	\N	\N	25.50	kind 0	\N	\N	\N	2027-04-13	\N	2027-01-08 05:24:00	\N	\N	\N	\N	\N	\N
103	\N	1	5000000000000	\N	\N	25.75	kind 1	\N	\N	\N	2027-04-14	\N	2027-01-08 08:49:00	\N	\N	\N	\N	\N	\N
104	\N	3	5000000000000	\N	\N	26.00	kind 1	\N	\N	\N	2027-04-15	\N	2027-01-08 12:16:00	\N	\N	\N	\N	\N	\N
105	\N	0	1	\N	\N	26.25	\N	\N	\N	\N	2027-04-16	\N	2027-01-08 15:45:00	\N	\N	\N	\N	\N	\N
106	\N	2	5000000000000	\N	\N	26.50	kind 1	\N	\N	\N	2027-04-17	\N	2027-01-08 19:16:00	\N	\N	\N	\N	\N	\N
107	\N	4	5000000000000	\N	\N	26.75	kind 1	\N	\N	\N	2027-04-18	\N	2027-01-08 22:49:00	\N	\N	\N	\N	\N	\N
108	\N	1	-3000000000000000	\N	\N	27.00	kind 0	\N	\N	\N	2027-04-19	\N	2027-01-09 02:24:00	\N	\N	\N	\N	\N	\N
109	\N	3	-3000000000000000	\N	\N	27.25	kind 1	\N	\N	\N	2027-04-20	\N	2027-01-09 06:01:00	\N	\N	\N	\N	\N	\N
110	\N	0	5000000000000	\N	\N	27.50	\N	\N	\N	\N	2027-04-21	\N	2027-01-09 09:40:00	\N	\N	\N	\N	\N	\N
111	\N	2	5000000000000	\N	\N	27.75	kind 0	\N	\N	\N	2027-04-22	\N	2027-01-09 13:21:00	\N	\N	\N	\N	\N	\N
112	\N	4	1	\N	\N	28.00	kind 1	\N	\N	\N	2027-04-23	\N	2027-01-09 17:04:00	\N	\N	\N	\N	\N	\N
113	\N	1	5000000000000	\N	\N	28.25	kind 1	\N	\N	\N	2027-04-24	\N	2027-01-09 20:49:00	\N	\N	\N	\N	\N	\N
114	\N	3	5000000000000	\N	\N	28.50	kind 0	\N	\N	\N	2027-04-25	\N	2027-01-10 00:36:00	\N	\N	\N	\N	\N	\N
115	\N	0	-3000000000000000	\N	\N	28.75	\N	\N	\N	\N	2027-04-26	\N	2027-01-10 04:25:00	\N	\N	\N	\N	\N	\N
116	\N	2	-3000000000000000	\N	\N	29.00	kind 1	\N	\N	\N	2027-04-27	\N	2027-01-10 08:16:00	\N	\N	\N	\N	\N	\N
117	\N	4	5000000000000	\N	\N	29.25	kind 0	\N	\N	\N	2027-04-28	\N	2027-01-10 12:09:00	\N	\N	\N	\N	\N	\N
118	\N	1	5000000000000	\N	\N	29.50	kind 1	\N	\N	\N	2027-04-29	\N	2027-01-10 16:04:00	\N	\N	\N	\N	\N	\N
119	\N	3	1	\N	\N	29.75	kind 1	\N	\N	\N	2027-04-30	\N	2027-01-10 20:01:00	\N	\N	\N	\N	\N	\N
120	\N	0	5000000000000	\N	\N	30.00	\N	\N	\N	\N	2027-05-01	\N	2027-01-11 00:00:00	\N	\N	\N	\N	\N	\N
121	\N	2	5000000000000	\N	\N	30.25	kind 1	\N	\N	\N	2027-05-02	\N	2027-01-11 04:01:00	\N	\N	\N	\N	\N	\N
122	\N	4	-3000000000000000	\N	\N	30.50	kind 1	\N	\N	\N	2027-05-03	\N	2027-01-11 08:04:00	\N	\N	\N	\N	\N	\N
123	\N	1	-3000000000000000	\N	\N	30.75	kind 0	\N	\N	\N	2027-05-04	\N	2027-01-11 12:09:00	\N	\N	\N	\N	\N	\N
124	\N	3	5000000000000	\N	\N	31.00	kind 1	\N	\N	\N	2027-05-05	\N	2027-01-11 16:16:00	\N	\N	\N	\N	\N	\N
125	\N	0	5000000000000	\N	\N	31.25	\N	\N	\N	\N	2027-05-06	\N	2027-01-11 20:25:00	\N	\N	\N	\N	\N	\N
126	\N	2	1	\N	\N	31.50	kind 0	\N	\N	\N	2027-05-07	\N	2027-01-12 00:36:00	\N	\N	\N	\N	\N	\N
127	\N	4	5000000000000	\N	\N	31.75	kind 1	\N	\N	\N	2027-05-08	\N	2027-01-12 04:49:00	\N	\N	\N	\N	\N	\N
128	\N	1	5000000000000	\N	\N	32.00	kind 1	\N	\N	\N	2027-05-09	\N	2027-01-12 09:04:00	\N	\N	\N	\N	\N	\N
129	\N	3	-3000000000000000	\N	\N	32.25	kind 0	\N	\N	\N	2027-05-10	\N	2027-01-12 13:21:00	\N	\N	\N	\N	\N	\N
130	\N	0	-3000000000000000	\N	\N	32.50	\N	\N	\N	\N	2027-05-11	\N	2027-01-12 17:40:00	\N	\N	\N	\N	\N	\N
131	\N	2	5000000000000	\N	\N	32.75	kind 1	\N	\N	\N	2027-05-12	\N	2027-01-12 22:01:00	\N	\N	\N	\N	\N	\N
132	\N	4	5000000000000	\N	\N	33.00	kind 0	\N	\N	\N	2027-05-13	\N	2027-01-13 02:24:00	\N	\N	\N	\N	\N	\N
133	\N	1	1	\N	\N	33.25	kind 1	\N	\N	\N	2027-05-14	\N	2027-01-13 06:49:00	\N	\N	\N	\N	\N	\N
134	\N	3	5000000000000	\N	\N	33.50	kind 1	\N	\N	\N	2027-05-15	\N	2027-01-13 11:16:00	\N	\N	\N	\N	\N	\N
135	\N	0	5000000000000	\N	\N	33.75	\N	\N	\N	\N	2027-05-16	\N	2027-01-13 15:45:00	\N	\N	\N	\N	\N	\N
136	\N	2	-3000000000000000	\N	\N	34.00	kind 1	\N	\N	\N	2027-05-17	\N	2027-01-13 20:16:00	\N	\N	\N	\N	\N	\N
137	\N	4	-3000000000000000	\N	\N	34.25	kind 1	\N	\N	\N	2027-05-18	\N	2027-01-14 00:49:00	\N	\N	\N	\N	\N	\N
138	\N	1	5000000000000	\N	\N	34.50	kind 0	\N	\N	\N	2027-05-19	\N	2027-01-14 05:24:00	\N	\N	\N	\N	\N	\N
139	\N	3	5000000000000	\N	\N	34.75	kind 1	\N	\N	\N	2027-05-20	\N	2027-01-14 10:01:00	\N	\N	\N	\N	\N	\N
140	\N	0	1	\N	\N	35.00	\N	\N	\N	\N	2027-05-21	\N	2027-01-14 14:40:00	\N	\N	\N	\N	\N	\N
141	\N	2	5000000000000	\N	\N	35.25	kind 0	\N	\N	\N	2027-05-22	\N	2027-01-14 19:21:00	\N	\N	\N	\N	\N	\N
142	\N	4	5000000000000	\N	\N	35.50	kind 1	\N	\N	\N	2027-05-23	\N	2027-01-15 00:04:00	\N	\N	\N	\N	\N	\N
143	\N	1	-3000000000000000	\N	\N	35.75	kind 1	\N	\N	\N	2027-05-24	\N	2027-01-15 04:49:00	\N	\N	\N	\N	\N	\N
144	\N	3	-3000000000000000	\N	\N	36.00	kind 0	\N	\N	\N	2027-05-25	\N	2027-01-15 09:36:00	\N	\N	\N	\N	\N	\N
145	\N	0	5000000000000	\N	\N	36.25	\N	\N	\N	\N	2027-05-26	\N	2027-01-15 14:25:00	\N	\N	\N	\N	\N	\N
146	\N	2	5000000000000	\N	\N	36.50	kind 1	\N	\N	\N	2027-05-27	\N	2027-01-15 19:16:00	\N	\N	\N	\N	\N	\N
147	\N	4	1	\N	\N	36.75	kind 0	\N	\N	\N	2027-05-28	\N	2027-01-16 00:09:00	\N	\N	\N	\N	\N	\N
148	\N	1	5000000000000	\N	\N	37.00	kind 1	\N	\N	\N	2027-05-29	\N	2027-01-16 05:04:00	\N	\N	\N	\N	\N	\N
149	\N	3	5000000000000	\N	\N	37.25	kind 1	\N	\N	\N	2027-05-30	\N	2027-01-16 10:01:00	\N	\N	\N	\N	\N	\N
150	\N	0	-3000000000000000	\N	\N	37.50	\N	\N	\N	\N	2027-05-31	\N	2027-01-16 15:00:00	\N	\N	\N	\N	\N	\N
151	\N	2	-3000000000000000	\N	\N	37.75	kind 1	\N	\N	\N	2027-06-01	\N	2027-01-16 20:01:00	\N	\N	\N	\N	\N	\N
152	\N	4	5000000000000	\N	\N	38.00	kind 1	\N	\N	\N	2027-06-02	\N	2027-01-17 01:04:00	\N	\N	\N	\N	\N	\N
153	\N	1	5000000000000	\N	\N	38.25	kind 0	\N	\N	\N	2027-06-03	\N	2027-01-17 06:09:00	\N	\N	\N	\N	\N	\N
154	\N	3	1	\N	\N	38.50	kind 1	\N	\N	\N	2027-06-04	\N	2027-01-17 11:16:00	\N	\N	\N	\N	\N	\N
155	\N	0	5000000000000	\N	\N	38.75	\N	\N	\N	\N	2027-06-05	\N	2027-01-17 16:25:00	\N	\N	\N	\N	\N	\N
156	\N	2	5000000000000	\N	\N	39.00	kind 0	\N	\N	\N	2027-06-06	\N	2027-01-17 21:36:00	\N	\N	\N	\N	\N	\N
157	\N	4	-3000000000000000	\N	\N	39.25	kind 1	\N	\N	\N	2027-06-07	\N	2027-01-18 02:49:00	\N	\N	\N	\N	\N	\N
158	\N	1	-3000000000000000	\N	\N	39.50	kind 1	\N	\N	\N	2027-06-08	\N	2027-01-18 08:04:00	\N	\N	\N	\N	\N	\N
159	\N	3	5000000000000	\N	\N	39.75	kind 0	\N	\N	\N	2027-06-09	\N	2027-01-18 13:21:00	\N	\N	\N	\N	\N	\N
160	\N	0	5000000000000	\N	\N	40.00	\N	\N	\N	\N	2027-06-10	\N	2027-01-18 18:40:00	\N	\N	\N	\N	\N	\N
161	\N	2	1	\N	\N	40.25	kind 1	\N	\N	\N	2027-06-11	\N	2027-01-19 00:01:00	\N	\N	\N	\N	\N	\N
162	\N	4	5000000000000	\N	\N	40.50	kind 0	\N	\N	\N	2027-06-12	\N	2027-01-19 05:24:00	\N	\N	\N	\N	\N	\N
163	\N	1	5000000000000	\N	\N	40.75	kind 1	\N	\N	\N	2027-06-13	\N	2027-01-19 10:49:00	\N	\N	\N	\N	\N	\N
164	\N	3	-3000000000000000	\N	\N	41.00	kind 1	\N	\N	\N	2027-06-14	\N	2027-01-19 16:16:00	\N	\N	\N	\N	\N	\N
165	\N	0	-3000000000000000	\N	\N	41.25	\N	\N	\N	\N	2027-06-15	\N	2027-01-19 21:45:00	\N	\N	\N	\N	\N	\N
166	\N	2	5000000000000	\N	\N	41.50	kind 1	\N	\N	\N	2027-06-16	\N	2027-01-20 03:16:00	\N	\N	\N	\N	\N	\N
167	\N	4	5000000000000	\N	\N	41.75	kind 1	\N	\N	\N	2027-06-17	\N	2027-01-20 08:49:00	\N	\N	\N	\N	\N	\N
168	\N	1	1	\N	\N	42.00	kind 0	\N	\N	\N	2027-06-18	\N	2027-01-20 14:24:00	\N	\N	\N	\N	\N	\N
169	\N	3	5000000000000	\N	\N	42.25	kind 1	\N	\N	\N	2027-06-19	\N	2027-01-20 20:01:00	\N	\N	\N	\N	\N	\N
170	\N	0	5000000000000	\N	\N	42.50	\N	\N	\N	\N	2027-06-20	\N	2027-01-21 01:40:00	\N	\N	\N	\N	\N	\N
171	\N	2	-3000000000000000	\N	\N	42.75	kind 0	\N	\N	\N	2027-06-21	\N	2027-01-21 07:21:00	\N	\N	\N	\N	\N	\N
172	\N	4	-3000000000000000	\N	\N	43.00	kind 1	\N	\N	\N	2027-06-22	\N	2027-01-21 13:04:00	\N	\N	\N	\N	\N	\N
173	\N	1	5000000000000	\N	\N	43.25	kind 1	\N	\N	\N	2027-06-23	\N	2027-01-21 18:49:00	\N	\N	\N	\N	\N	\N
174	\N	3	5000000000000	\N	\N	43.50	kind 0	\N	\N	\N	2027-06-24	\N	2027-01-22 00:36:00	\N	\N	\N	\N	\N	\N
175	\N	0	1	\N	\N	43.75	\N	\N	\N	\N	2027-06-25	\N	2027-01-22 06:25:00	\N	\N	\N	\N	\N	\N
176	\N	2	5000000000000	\N	\N	44.00	kind 1	\N	\N	\N	2027-06-26	\N	2027-01-22 12:16:00	\N	\N	\N	\N	\N	\N
177	\N	4	5000000000000	\N	\N	44.25	kind 0	\N	\N	\N	2027-06-27	\N	2027-01-22 18:09:00	\N	\N	\N	\N	\N	\N
178	\N	1	-3000000000000000	\N	\N	44.50	kind 1	\N	\N	\N	2027-06-28	\N	2027-01-23 00:04:00	\N	\N	\N	\N	\N	\N
179	\N	3	-3000000000000000	\N	\N	44.75	kind 1	\N	\N	\N	2027-06-29	\N	2027-01-23 06:01:00	\N	\N	\N	\N	\N	\N
180	\N	0	5000000000000	\N	\N	45.00	\N	\N	\N	\N	2027-06-30	\N	2027-01-23 12:00:00	\N	\N	\N	\N	\N	\N
181	\N	2	5000000000000	\N	\N	45.25	kind 1	\N	\N	\N	2027-07-01	\N	2027-01-23 18:01:00	\N	\N	\N	\N	\N	\N
182	\N	4	1	\N	\N	45.50	kind 1	\N	\N	\N	2027-07-02	\N	2027-01-24 00:04:00	\N	\N	\N	\N	\N	\N
183	\N	1	5000000000000	\N	\N	45.75	kind 0	\N	\N	\N	2027-07-03	\N	2027-01-24 06:09:00	\N	\N	\N	\N	\N	\N
184	\N	3	5000000000000	\N	\N	46.00	kind 1	\N	\N	\N	2027-07-04	\N	2027-01-24 12:16:00	\N	\N	\N	\N	\N	\N
185	\N	0	-3000000000000000	\N	\N	46.25	\N	\N	\N	\N	2027-07-05	\N	2027-01-24 18:25:00	\N	\N	\N	\N	\N	\N
186	\N	2	-3000000000000000	\N	\N	46.50	kind 0	\N	\N	\N	2027-07-06	\N	2027-01-25 00:36:00	\N	\N	\N	\N	\N	\N
187	\N	4	5000000000000	\N	\N	46.75	kind 1	\N	\N	\N	2027-07-07	\N	2027-01-25 06:49:00	\N	\N	\N	\N	\N	\N
188	\N	1	5000000000000	\N	\N	47.00	kind 1	\N	\N	\N	2027-07-08	\N	2027-01-25 13:04:00	\N	\N	\N	\N	\N	\N
189	\N	3	1	\N	\N	47.25	kind 0	\N	\N	\N	2027-07-09	\N	2027-01-25 19:21:00	\N	\N	\N	\N	\N	\N
190	\N	0	5000000000000	\N	\N	47.50	\N	\N	\N	\N	2027-07-10	\N	2027-01-26 01:40:00	\N	\N	\N	\N	\N	\N
191	\N	2	5000000000000	\N	\N	47.75	kind 1	\N	\N	\N	2027-07-11	\N	2027-01-26 08:01:00	\N	\N	\N	\N	\N	\N
192	\N	4	-3000000000000000	\N	\N	48.00	kind 0	\N	\N	\N	2027-07-12	\N	2027-01-26 14:24:00	\N	\N	\N	\N	\N	\N
193	\N	1	-3000000000000000	\N	\N	48.25	kind 1	\N	\N	\N	2027-07-13	\N	2027-01-26 20:49:00	\N	\N	\N	\N	\N	\N
194	\N	3	5000000000000	\N	\N	48.50	kind 1	\N	\N	\N	2027-07-14	\N	2027-01-27 03:16:00	\N	\N	\N	\N	\N	\N
195	\N	0	5000000000000	\N	\N	48.75	\N	\N	\N	\N	2027-07-15	\N	2027-01-27 09:45:00	\N	\N	\N	\N	\N	\N
196	\N	2	1	\N	\N	49.00	kind 1	\N	\N	\N	2027-07-16	\N	2027-01-27 16:16:00	\N	\N	\N	\N	\N	\N
197	\N	4	5000000000000	\N	\N	49.25	kind 1	\N	\N	\N	2027-07-17	\N	2027-01-27 22:49:00	\N	\N	\N	\N	\N	\N
198	\N	1	5000000000000	\N	\N	49.50	kind 0	\N	\N	\N	2027-07-18	\N	2027-01-28 05:24:00	\N	\N	\N	\N	\N	\N
199	\N	3	-3000000000000000	\N	\N	49.75	kind 1	\N	\N	\N	2027-07-19	\N	2027-01-28 12:01:00	\N	\N	\N	\N	\N	\N
200	\N	0	-3000000000000000	\N	\N	50.00	\N	\N	\N	\N	2027-07-20	\N	2027-01-28 18:40:00	\N	\N	\N	\N	\N	\N
\.

COPY public.sale_low (id, note) FROM stdin;
1	in the snapshot
3	c4ca4238a0b923820dcc509a6f75849bc81e728d9d4c2f636f067f89cc14862ceccbc87e4b5ce2fe28308fd9f2a7baf3a87ff679a2f3e71d9181a67b7542122ce4da3b7fbbce2345d7772b0674a318d51679091c5a880faf6fb5e6087eb1b2dc8f14e45fceea167a5a36dedd4bea2543c9f0f895fb98ab9159f51fd0297e236d45c48cce2e2d7fbdea1afc51c7c6ad26d3d9446802a44259755d38e6d163e8206512bd43d9caa6e02c990b0a82652dcac20ad4d76fe97759aa27a0c99bff6710c51ce410c124a10e0db5e4b97fc2af39aab3238922bcc25a6f606eb525ffdc569bf31c7ff062936a96d3c8bd1f8f2ff3c74d97b01eae257e44aa9d5bade97baf70efdf2ec9b086079795c442636b55fb6f4922f45568161a8cdf4ad2299f6d231f0e3dad99908345f7439f8ffabdffc498f13708210194c475687be6106a3b843c59dc048e8850243be8079a5c74d079b6d767d2f8ed5d21a44b0e5886680cb937693cfc748049e45d87b8c7d8b9aacd1ff1de774005f8da13f42943881c655f8e296a067a37563370ded05f5a3bf3ec4e732ced3463d06de0ca9a15b615367702e74f10e0327ad868d138f2b4fdd6f033e75ff09dd601bbe69f3510391521896ea9ab1baa0efb9e19094440c317e21b34173cb38f07f89ddbebc2ac9128303fc16a5320fa475530d9583c34fd356ef56364d3f0f495b6ab9dcf8d3b5c6e0b01182be0c5cdcd5072bb1864cdee4d3d6ee369853df766fa44e1ed0ff613f563bd1c383cd30b7c298ab50293adfecb7b1819ca14e7ea6328a42e0eb13d585e4c22a5bfc9e07964f8dddeb95fc584cd965da5771bce93e200c36f7cd9dfd0e5deaad67d8ab4f4c10bf22aa353e27879133cd645920e395fedad7bbbed0eca3fe2e03416a75f4cea9109507cacd8e2f2aefca1d0c6e83f027327d8461063f4ac58a617e62166fc8586dfa4d1bc0e1742c08bf7177163c833dff4b38fc8d2872f1ec66c8349cc7260ae62e3b1396831a8398fd9d4f495e875a2e075a1a4a6e1b9770f67c6a1e7ce56d3d6fa748ab6d9af3fd7642e92efb79421734881b53e1e1b18b6f457c545a9ded88f18ecee47145a72c0c0c7c76d30bd3dcaefc96f40275bdc0a2838023a778dfaecdc212708f721b7889a1158154dfa42caddbd0694a4e9bdc8d82c8d1619ad8176d665453cfb2e55f0a684eceee76fc522773286a895bc8436b53b3a3d6ab90ce0268229151c9bde119f61408e3afb633e50cdf1b20de6f46672b32a1f754ba1c09b3695e0cb6cde7f66f041e16a60928b05a7e228a89c3799093f65e080a295f8076b1c5722a46aa2072b030ba126b2f4b2374f342be9ed447f39f8317fbdb1988ef4c628eba0259144f683a84163b3523afe57c2e008bc8c03afdbd66e7929b125f8597834fa83a4ea5d2f1c4608232e07d3aa3d998e5135fc490ca45c00b1249bbe3554a4fdf6fb3295c76acbf4caaed33c36b1b5fc2cb1735b90b4568125ed6c3f678819b6e058a3f390d88e4c41f2747bfa2f1b5f87db14bfa6bb14875e45bba028a21ed380467cbbc409ec990f19c78c75bd1e06f215e2c420d928d4bf8ce0ff2ec19b37151432bb90e8976aab5298d5da10fe66f21dd2ddea18f00665ce8623e36bd4e3c7c5ad61ab143223efbc24c7d2583be69251d09bf41544a3365a46c9077ebb5e35c3fbd7939d674997cdb4692d34de8633c428dd2c7955ce926456240b2ff0100bde35f4a8d465e6e1edc05f3d8ab658c551d1fe173d08e959397adf34b1d77e88d7f033ab37c30201f73f142449d037028d
\.

COPY public.whole (id, packed, fast) FROM stdin;
2	pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz pglz 	lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 lz4 
\.

ALTER TABLE ONLY changefile.patches
    ADD CONSTRAINT patches_pkey PRIMARY KEY (system_identifier, database_oid, name, checksum);

ALTER TABLE ONLY changefile.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (system_identifier, database_oid, name);

ALTER TABLE ONLY changefile.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (system_identifier, database_oid, name, source_oid);

ALTER TABLE ONLY public.every
    ADD CONSTRAINT pkey_16391 PRIMARY KEY (id);

ALTER TABLE ONLY public.sale
    ADD CONSTRAINT pkey_16403 PRIMARY KEY (id);

ALTER TABLE ONLY public.sale_low
    ADD CONSTRAINT sale_low_pkey PRIMARY KEY (id);

ALTER INDEX public.pkey_16403 ATTACH PARTITION public.sale_low_pkey;


