# A cut covers what has committed, whatever is open or locked at the time.
setup { CREATE EXTENSION IF NOT EXISTS pgrepack_fmt; CREATE TABLE t (id int PRIMARY KEY); }
setup { DO $$ BEGIN PERFORM pgrepack_fmt.spool_start('cuts', ARRAY['t']); END $$; }
teardown { DO $$ BEGIN PERFORM pgrepack_fmt.spool_drop('cuts', true); END $$; DROP TABLE t; }

session writer
step open { BEGIN; INSERT INTO t VALUES (1); }
step more { INSERT INTO t VALUES (2); }
step commit { COMMIT; }
step abort { ROLLBACK; }

session cutter
step quick { SET synchronous_commit = off; INSERT INTO t VALUES (3); }
step lock { BEGIN; LOCK t IN ACCESS EXCLUSIVE MODE; }
step unlock { COMMIT; }
step cut { SELECT number FROM pgrepack_fmt.spool_cut('cuts'); }
step rows { SELECT new FROM pgrepack_fmt.read_spool('cuts') WHERE op = 'insert'; }

permutation open quick cut rows more cut commit cut rows
permutation open cut abort quick cut rows
permutation open lock commit cut rows more unlock cut rows
