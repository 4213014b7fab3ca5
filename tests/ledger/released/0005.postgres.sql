-- A ledger as the release at revision 0005 left it, after its worker was killed.
CREATE TABLE public.brakeline_alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.brakeline_alerts (
    id bigint NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    raised_at double precision NOT NULL,
    standing boolean NOT NULL,
    posted_at double precision,
    in_digest boolean NOT NULL,
    title text NOT NULL,
    page text NOT NULL,
    cause text NOT NULL
);
CREATE SEQUENCE public.brakeline_alerts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.brakeline_alerts_id_seq OWNED BY public.brakeline_alerts.id;
CREATE TABLE public.brakeline_checks (
    id bigint NOT NULL,
    job_id text NOT NULL,
    item_id bigint NOT NULL,
    series integer NOT NULL,
    commit text NOT NULL,
    steps json
);
CREATE SEQUENCE public.brakeline_checks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.brakeline_checks_id_seq OWNED BY public.brakeline_checks.id;
CREATE TABLE public.brakeline_deliveries (
    id text NOT NULL,
    received_at double precision NOT NULL,
    outcome text NOT NULL
);
CREATE TABLE public.brakeline_dismissals (
    repo text NOT NULL,
    finding text NOT NULL,
    dismissed_at double precision NOT NULL
);
CREATE TABLE public.brakeline_fingerprints (
    key text NOT NULL,
    size integer NOT NULL,
    used_at double precision NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.brakeline_heads (
    slug text NOT NULL,
    number integer NOT NULL,
    head text NOT NULL,
    job_id text NOT NULL
);
CREATE TABLE public.brakeline_items (
    id bigint NOT NULL,
    board text NOT NULL,
    key text NOT NULL,
    repo text NOT NULL,
    commit text NOT NULL,
    machine text,
    series integer NOT NULL,
    done_at double precision NOT NULL,
    verified_at double precision,
    announced_at double precision
);
CREATE SEQUENCE public.brakeline_items_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.brakeline_items_id_seq OWNED BY public.brakeline_items.id;
CREATE TABLE public.brakeline_jobs (
    id text NOT NULL,
    pipeline text NOT NULL,
    status text NOT NULL,
    reason text,
    phase text NOT NULL,
    step integer NOT NULL,
    attempt integer NOT NULL,
    cap integer NOT NULL,
    waits integer NOT NULL,
    priority integer NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    ended_at double precision,
    lane text,
    unserved_at double precision,
    lease text,
    lease_until double precision,
    owner text,
    machine text,
    root_id text NOT NULL,
    parent_id text,
    parent_step integer,
    "position" integer,
    depth integer NOT NULL,
    follows text,
    rerun_of text,
    supersede_key text,
    progress_done double precision,
    progress_total double precision,
    policy text NOT NULL,
    fan text,
    error text,
    payload text NOT NULL,
    carry text,
    failures text,
    data text,
    CONSTRAINT brakeline_circuit_breaker CHECK (((attempt >= 1) AND (attempt <= 5))),
    CONSTRAINT brakeline_end_states CHECK (
CASE
    WHEN (status = ANY (ARRAY['queued'::text, 'running'::text, 'waiting'::text])) THEN ((ended_at IS NULL) AND (reason IS NULL))
    WHEN (status = 'succeeded'::text) THEN ((ended_at IS NOT NULL) AND (reason IS NULL))
    WHEN (status = ANY (ARRAY['failed'::text, 'cancelled'::text])) THEN ((ended_at IS NOT NULL) AND (reason IS NOT NULL))
    ELSE false
END),
    CONSTRAINT brakeline_running_is_leased CHECK ((((lease IS NULL) = (lease_until IS NULL)) AND ((status <> 'running'::text) OR (lease IS NOT NULL))))
);
CREATE TABLE public.brakeline_known_copies (
    scope text NOT NULL,
    marks json NOT NULL
);
CREATE TABLE public.brakeline_model_calls (
    id bigint NOT NULL,
    job_id text NOT NULL,
    question text NOT NULL,
    model text NOT NULL,
    prompt_tokens integer NOT NULL,
    reply_tokens integer NOT NULL,
    reply text
);
CREATE SEQUENCE public.brakeline_model_calls_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.brakeline_model_calls_id_seq OWNED BY public.brakeline_model_calls.id;
CREATE TABLE public.brakeline_pipelines (
    name text NOT NULL,
    policy text NOT NULL,
    paused boolean NOT NULL
);
CREATE TABLE public.brakeline_pulls (
    slug text NOT NULL,
    number integer NOT NULL,
    head text NOT NULL,
    state text NOT NULL,
    updated_at double precision NOT NULL,
    CONSTRAINT brakeline_pulls_state CHECK ((state = ANY (ARRAY['open'::text, 'draft'::text, 'closed'::text, 'merged'::text])))
);
CREATE TABLE public.brakeline_receipts (
    id bigint NOT NULL,
    job_id text NOT NULL,
    attempt integer NOT NULL,
    phase text NOT NULL,
    outcome text NOT NULL,
    worker text,
    started_at double precision NOT NULL,
    finished_at double precision,
    error text,
    traceback text,
    log text,
    CONSTRAINT brakeline_receipt_outcomes CHECK (((outcome = ANY (ARRAY['running'::text, 'ok'::text, 'deferred'::text, 'error'::text, 'timeout'::text, 'crashed'::text, 'refused'::text, 'cancelled'::text])) AND ((outcome = 'running'::text) = (finished_at IS NULL))))
);
CREATE SEQUENCE public.brakeline_receipts_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.brakeline_receipts_id_seq OWNED BY public.brakeline_receipts.id;
CREATE TABLE public.brakeline_repositories (
    name text NOT NULL,
    location text NOT NULL,
    credential text,
    require_sandbox boolean NOT NULL,
    priority integer NOT NULL,
    frequency text NOT NULL,
    groups json NOT NULL,
    excludes json NOT NULL,
    enabled boolean NOT NULL,
    scanned_at double precision,
    CONSTRAINT brakeline_repositories_frequency CHECK ((frequency = ANY (ARRAY['daily'::text, 'weekly'::text, 'monthly'::text, 'on-demand'::text])))
);
CREATE TABLE public.brakeline_reviews (
    job_id text NOT NULL,
    head text NOT NULL,
    change bytea
);
CREATE TABLE public.brakeline_scans (
    repo text NOT NULL,
    job_id text NOT NULL,
    scanned_at double precision NOT NULL,
    scope text NOT NULL,
    commit text,
    files integer NOT NULL,
    lines integer NOT NULL,
    duplicated_lines integer NOT NULL
);
CREATE TABLE public.brakeline_sweeps (
    board text NOT NULL,
    last_at double precision NOT NULL,
    every integer NOT NULL,
    condition text NOT NULL,
    counts json NOT NULL
);
CREATE TABLE public.brakeline_tallies (
    pipeline text NOT NULL,
    status text NOT NULL,
    endings bigint NOT NULL,
    retries bigint NOT NULL
);
CREATE TABLE public.brakeline_ticks (
    name text NOT NULL,
    last_at double precision NOT NULL,
    next_at double precision NOT NULL
);
CREATE TABLE public.brakeline_workers (
    id text NOT NULL,
    name text NOT NULL,
    machine text NOT NULL,
    one_shot boolean NOT NULL,
    draining boolean NOT NULL,
    concurrency integer NOT NULL,
    started_at double precision NOT NULL,
    alive_until double precision NOT NULL,
    serves text NOT NULL,
    lanes text NOT NULL,
    abilities text DEFAULT '{}'::text NOT NULL
);
ALTER TABLE ONLY public.brakeline_alerts ALTER COLUMN id SET DEFAULT nextval('public.brakeline_alerts_id_seq'::regclass);
ALTER TABLE ONLY public.brakeline_checks ALTER COLUMN id SET DEFAULT nextval('public.brakeline_checks_id_seq'::regclass);
ALTER TABLE ONLY public.brakeline_items ALTER COLUMN id SET DEFAULT nextval('public.brakeline_items_id_seq'::regclass);
ALTER TABLE ONLY public.brakeline_model_calls ALTER COLUMN id SET DEFAULT nextval('public.brakeline_model_calls_id_seq'::regclass);
ALTER TABLE ONLY public.brakeline_receipts ALTER COLUMN id SET DEFAULT nextval('public.brakeline_receipts_id_seq'::regclass);
INSERT INTO public.brakeline_alembic_version VALUES ('0005');
INSERT INTO public.brakeline_alerts VALUES (1, 'failed', 'once', 1798542040.714078, false, NULL, false, 'Job failed failed: retries exhausted', '/jobs/failed', 'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory');
INSERT INTO public.brakeline_items VALUES (1, 'main', 'SHOP-1', 'shop', 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa', NULL, 1, 1798542041.798325, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('succeeded', 'three', 'succeeded', NULL, 'third', 4, 1, 3, 0, 0, 1798542040.164683, 1798542040.420898, 1798542040.479327, NULL, NULL, NULL, NULL, NULL, NULL, 'succeeded', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{}', NULL, NULL, '["first","second","third"]');
INSERT INTO public.brakeline_jobs VALUES ('failed', 'once', 'failed', 'retries_exhausted', 'act', 2, 1, 1, 0, 0, 1798542040.487283, 1798542040.487283, 1798542040.702614, NULL, NULL, NULL, NULL, NULL, NULL, 'failed', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"once","first_phase":"act","queue":"once","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, 'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory', '{"fail":"kill","until":2}', NULL, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('retrying', 'patient', 'queued', NULL, 'act', 2, 2, 3, 0, 0, 1798542040.78746, 1798542109.6460924, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'retrying', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"patient","first_phase":"act","queue":"patient","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, 'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory', '{"fail":"kill","until":2}', NULL, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('running', 'three', 'running', NULL, 'second', 2, 1, 3, 0, 0, 1798542041.108708, 1798542041.243128, NULL, NULL, NULL, '96cb81097841f3b6f3c934f7', 1798542044.353464, NULL, NULL, 'running', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{"gate":"go"}', NULL, NULL, '{"seen":["first"]}');
INSERT INTO public.brakeline_jobs VALUES ('waiting', 'fan', 'waiting', NULL, 'spread', 2, 1, 3, 0, 0, 1798542041.409806, 1798542041.467307, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'waiting', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"fan","first_phase":"spread","queue":"fan","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', '{"step": 1, "partial": false, "then": "gather"}', NULL, '{"children":[{"n":0},{"gate":"go"},{"gate":"go"},{"n":3}]}', '"kept"', NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('waiting~1.3', 'plain', 'queued', NULL, 'act', 1, 1, 3, 0, 0, 1798542041.476723, 1798542041.476723, NULL, 'brakeline.plain', NULL, NULL, NULL, NULL, NULL, 'waiting', 'waiting', 1, 3, 1, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{"n":3}', NULL, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('waiting~1.0', 'plain', 'succeeded', NULL, 'act', 2, 1, 3, 0, 0, 1798542041.476723, 1798542041.476723, 1798542041.632686, NULL, NULL, NULL, NULL, NULL, NULL, 'waiting', 'waiting', 1, 0, 1, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{"n":0}', NULL, NULL, '{"n":0}');
INSERT INTO public.brakeline_jobs VALUES ('waiting~1.2', 'plain', 'running', NULL, 'act', 1, 1, 3, 0, 0, 1798542041.476723, 1798542041.476723, NULL, NULL, NULL, '98c77719965b896d850dfde7', 1798542044.662087, NULL, NULL, 'waiting', 'waiting', 1, 2, 1, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{"gate":"go"}', NULL, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('waiting~1.1', 'plain', 'running', NULL, 'act', 1, 1, 3, 0, 0, 1798542041.476723, 1798542041.476723, NULL, NULL, NULL, '45ebf4c75c61da5b39219e4d', 1798542044.662914, NULL, NULL, 'waiting', 'waiting', 1, 1, 1, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', NULL, NULL, '{"gate":"go"}', NULL, NULL, NULL);
INSERT INTO public.brakeline_jobs VALUES ('queued', 'followed', 'queued', NULL, 'act', 1, 1, 1, 0, 0, 1798542041.712682, 1798542041.712682, NULL, 'brakeline.followed', NULL, NULL, NULL, NULL, NULL, 'queued', NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, '{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}', NULL, NULL, '{}', NULL, NULL, NULL);
INSERT INTO public.brakeline_pipelines VALUES ('drill', '{"pipeline":"drill","first_phase":"misbehave","queue":"drill","max_retries":2,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('drill.overdue', '{"pipeline":"drill.overdue","first_phase":"misbehave","queue":"drill","max_retries":0,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('drill.uncapped', '{"pipeline":"drill.uncapped","first_phase":"misbehave","queue":"drill","max_retries":99,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('elsewhere', '{"pipeline":"elsewhere","first_phase":"act","queue":"slow","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('endless', '{"pipeline":"endless","first_phase":"nest","queue":"endless","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('fan', '{"pipeline":"fan","first_phase":"spread","queue":"fan","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('followed', '{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('follower', '{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('greedy', '{"pipeline":"greedy","first_phase":"hold_the_gil","queue":"greedy","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('limited', '{"pipeline":"limited","first_phase":"act","queue":"limited","max_retries":2,"backoff":0,"expires":604800,"limited":true,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('once', '{"pipeline":"once","first_phase":"act","queue":"once","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('overdue', '{"pipeline":"overdue","first_phase":"ignore_the_limit","queue":"overdue","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('patient', '{"pipeline":"patient","first_phase":"act","queue":"patient","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('plain', '{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('reporting', '{"pipeline":"reporting","first_phase":"report","queue":"reporting","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review', '{"pipeline":"review","first_phase":"prepare","queue":"review","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"review.close","first_phase":"close","queue":"review.close","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review.batch', '{"pipeline":"review.batch","first_phase":"examine","queue":"review.batch","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review.close', '{"pipeline":"review.close","first_phase":"close","queue":"review.close","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review.lookup', '{"pipeline":"review.lookup","first_phase":"look_up","queue":"review.lookup","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review.merged', '{"pipeline":"review.merged","first_phase":"add_item","queue":"review.merged","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('review.poll', '{"pipeline":"review.poll","first_phase":"poll","queue":"review.poll","max_retries":0,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('scan', '{"pipeline":"scan","first_phase":"inventory","queue":"scan","max_retries":2,"backoff":2,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('scan.fingerprint', '{"pipeline":"scan.fingerprint","first_phase":"parse","queue":"scan.fingerprint","max_retries":2,"backoff":2,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('spawner', '{"pipeline":"spawner","first_phase":"spawn","queue":"spawner","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('stubborn', '{"pipeline":"stubborn","first_phase":"act","queue":"stubborn","max_retries":99,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('three', '{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('typed', '{"pipeline":"typed","first_phase":"bill","queue":"typed","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('unruly', '{"pipeline":"unruly","first_phase":"do","queue":"unruly","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('unstorable', '{"pipeline":"unstorable","first_phase":"make","queue":"unstorable","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}', false);
INSERT INTO public.brakeline_pipelines VALUES ('upkeep.alert', '{"pipeline":"upkeep.alert","first_phase":"send","queue":"upkeep","max_retries":4,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('upkeep.mirrors', '{"pipeline":"upkeep.mirrors","first_phase":"prune_mirrors","queue":"upkeep","max_retries":2,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('upkeep.prune', '{"pipeline":"upkeep.prune","first_phase":"prune_ledger","queue":"upkeep","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('verify', '{"pipeline":"verify","first_phase":"plan","queue":"verify","max_retries":0,"backoff":60,"expires":3600,"limited":false,"by_hand":false,"on_end":{"pipeline":"verify.ended","first_phase":"announce","queue":"verify","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":false},"alert":false,"typed":true}', false);
INSERT INTO public.brakeline_pipelines VALUES ('verify.ended', '{"pipeline":"verify.ended","first_phase":"announce","queue":"verify","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":false}', false);
INSERT INTO public.brakeline_receipts VALUES (1, 'succeeded', 1, 'first', 'ok', 'old@old', 1798542040.275945, 1798542040.310636, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (2, 'succeeded', 1, 'second', 'ok', 'old@old', 1798542040.395832, 1798542040.420898, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (3, 'succeeded', 1, 'third', 'ok', 'old@old', 1798542040.460672, 1798542040.479327, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (4, 'failed', 1, 'act', 'crashed', 'old@old', 1798542040.498283, 1798542040.668433, 'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory', NULL, 'about to fail
');
INSERT INTO public.brakeline_receipts VALUES (5, 'retrying', 1, 'act', 'crashed', 'old@old', 1798542040.81734, 1798542041.066386, 'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory', NULL, 'about to fail
');
INSERT INTO public.brakeline_receipts VALUES (6, 'running', 1, 'first', 'ok', 'old@old', 1798542041.200743, 1798542041.243128, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (7, 'running', 1, 'second', 'running', 'old@old', 1798542041.353464, NULL, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (8, 'waiting', 1, 'spread', 'ok', 'old@old', 1798542041.417464, 1798542041.464189, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (9, 'waiting~1.0', 1, 'act', 'ok', 'old@old', 1798542041.567444, 1798542041.614879, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (10, 'waiting~1.2', 1, 'act', 'running', 'old@old', 1798542041.662087, NULL, NULL, NULL, NULL);
INSERT INTO public.brakeline_receipts VALUES (11, 'waiting~1.1', 1, 'act', 'running', 'old@old', 1798542041.662914, NULL, NULL, NULL, NULL);
INSERT INTO public.brakeline_repositories VALUES ('shop', 'https://example.com/shop.git', NULL, false, 0, 'weekly', '[]', '[]', true, NULL);
INSERT INTO public.brakeline_workers VALUES ('e37e1665eaf62ffb', 'old@old', 'old', false, false, 3, 1798542039.654692, 1798542043.829706, '{"scan": ["inventory", "fingerprint", "match", "report"], "scan.fingerprint": ["parse"], "drill": ["misbehave"], "drill.uncapped": ["misbehave"], "drill.overdue": ["misbehave"], "review.close": ["close"], "review.lookup": ["look_up"], "review.merged": ["add_item"], "review.poll": ["poll"], "review": ["prepare", "review", "finalize"], "review.batch": ["examine", "collect"], "verify.ended": ["announce"], "verify": ["plan", "run", "record"], "upkeep.alert": ["send"], "upkeep.prune": ["prune_ledger"], "upkeep.mirrors": ["prune_mirrors"], "plain": ["act"], "stubborn": ["act"], "once": ["act"], "patient": ["act"], "limited": ["act"], "elsewhere": ["act"], "followed": ["act"], "follower": ["act"], "three": ["first", "second", "third"], "overdue": ["ignore_the_limit"], "spawner": ["spawn"], "greedy": ["hold_the_gil"], "reporting": ["report"], "unstorable": ["make"], "fan": ["spread", "gather"], "endless": ["nest"], "unruly": ["do"], "typed": ["bill"]}', '["brakeline.drill", "brakeline.drill@old", "brakeline.endless", "brakeline.endless@old", "brakeline.fan", "brakeline.fan@old", "brakeline.followed", "brakeline.followed@old", "brakeline.follower", "brakeline.follower@old", "brakeline.greedy", "brakeline.greedy@old", "brakeline.limited", "brakeline.limited@old", "brakeline.once", "brakeline.once@old", "brakeline.overdue", "brakeline.overdue@old", "brakeline.patient", "brakeline.patient@old", "brakeline.plain", "brakeline.plain@old", "brakeline.reporting", "brakeline.reporting@old", "brakeline.review", "brakeline.review.batch", "brakeline.review.batch@old", "brakeline.review.close", "brakeline.review.close@old", "brakeline.review.lookup", "brakeline.review.lookup@old", "brakeline.review.merged", "brakeline.review.merged@old", "brakeline.review.poll", "brakeline.review.poll@old", "brakeline.review@old", "brakeline.scan", "brakeline.scan.fingerprint", "brakeline.scan.fingerprint@old", "brakeline.scan@old", "brakeline.slow", "brakeline.slow@old", "brakeline.spawner", "brakeline.spawner@old", "brakeline.stubborn", "brakeline.stubborn@old", "brakeline.three", "brakeline.three@old", "brakeline.typed", "brakeline.typed@old", "brakeline.unruly", "brakeline.unruly@old", "brakeline.unstorable", "brakeline.unstorable@old", "brakeline.upkeep", "brakeline.upkeep@old", "brakeline.verify", "brakeline.verify@old"]', '{"runners": ["local", "sandbox"]}');
SELECT pg_catalog.setval('public.brakeline_alerts_id_seq', 1, true);
SELECT pg_catalog.setval('public.brakeline_checks_id_seq', 1, false);
SELECT pg_catalog.setval('public.brakeline_items_id_seq', 1, true);
SELECT pg_catalog.setval('public.brakeline_model_calls_id_seq', 1, false);
SELECT pg_catalog.setval('public.brakeline_receipts_id_seq', 11, true);
ALTER TABLE ONLY public.brakeline_alembic_version
    ADD CONSTRAINT brakeline_alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.brakeline_alerts
    ADD CONSTRAINT brakeline_alerts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_checks
    ADD CONSTRAINT brakeline_checks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_deliveries
    ADD CONSTRAINT brakeline_deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_dismissals
    ADD CONSTRAINT brakeline_dismissals_pkey PRIMARY KEY (repo, finding);
ALTER TABLE ONLY public.brakeline_fingerprints
    ADD CONSTRAINT brakeline_fingerprints_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.brakeline_heads
    ADD CONSTRAINT brakeline_heads_pkey PRIMARY KEY (slug, number, head);
ALTER TABLE ONLY public.brakeline_items
    ADD CONSTRAINT brakeline_items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_jobs
    ADD CONSTRAINT brakeline_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_known_copies
    ADD CONSTRAINT brakeline_known_copies_pkey PRIMARY KEY (scope);
ALTER TABLE ONLY public.brakeline_model_calls
    ADD CONSTRAINT brakeline_model_calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_pipelines
    ADD CONSTRAINT brakeline_pipelines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.brakeline_pulls
    ADD CONSTRAINT brakeline_pulls_pkey PRIMARY KEY (slug, number);
ALTER TABLE ONLY public.brakeline_receipts
    ADD CONSTRAINT brakeline_receipts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.brakeline_repositories
    ADD CONSTRAINT brakeline_repositories_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.brakeline_reviews
    ADD CONSTRAINT brakeline_reviews_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.brakeline_scans
    ADD CONSTRAINT brakeline_scans_pkey PRIMARY KEY (repo, job_id);
ALTER TABLE ONLY public.brakeline_sweeps
    ADD CONSTRAINT brakeline_sweeps_pkey PRIMARY KEY (board);
ALTER TABLE ONLY public.brakeline_tallies
    ADD CONSTRAINT brakeline_tallies_pkey PRIMARY KEY (pipeline, status);
ALTER TABLE ONLY public.brakeline_ticks
    ADD CONSTRAINT brakeline_ticks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.brakeline_workers
    ADD CONSTRAINT brakeline_workers_pkey PRIMARY KEY (id);
CREATE INDEX brakeline_alerts_of_kind ON public.brakeline_alerts USING btree (kind, raised_at);
CREATE INDEX brakeline_alerts_posted ON public.brakeline_alerts USING btree (posted_at, raised_at);
CREATE UNIQUE INDEX brakeline_checks_job ON public.brakeline_checks USING btree (job_id);
CREATE INDEX brakeline_checks_of_item ON public.brakeline_checks USING btree (item_id, series, job_id);
CREATE INDEX brakeline_deliveries_oldest ON public.brakeline_deliveries USING btree (received_at);
CREATE UNIQUE INDEX brakeline_items_key ON public.brakeline_items USING btree (board, key);
CREATE INDEX brakeline_jobs_children ON public.brakeline_jobs USING btree (parent_id, ended_at) WHERE (parent_id IS NOT NULL);
CREATE INDEX brakeline_jobs_ended ON public.brakeline_jobs USING btree (status, pipeline, attempt, ended_at, step) WHERE ((ended_at IS NOT NULL) AND (step > 0));
CREATE INDEX brakeline_jobs_following ON public.brakeline_jobs USING btree (follows) WHERE (follows IS NOT NULL);
CREATE INDEX brakeline_jobs_keyed ON public.brakeline_jobs USING btree (supersede_key) WHERE (supersede_key IS NOT NULL);
CREATE INDEX brakeline_jobs_leased ON public.brakeline_jobs USING btree (pipeline) WHERE (lease IS NOT NULL);
CREATE INDEX brakeline_jobs_live ON public.brakeline_jobs USING btree (status, pipeline) WHERE (ended_at IS NULL);
CREATE INDEX brakeline_jobs_newest ON public.brakeline_jobs USING btree (created_at, id, pipeline) WHERE (step > 0);
CREATE INDEX brakeline_jobs_reruns ON public.brakeline_jobs USING btree (rerun_of) WHERE (rerun_of IS NOT NULL);
CREATE INDEX brakeline_jobs_stopped ON public.brakeline_jobs USING btree (reason, ended_at) WHERE (reason IS NOT NULL);
CREATE INDEX brakeline_jobs_unsent ON public.brakeline_jobs USING btree (pipeline, due_at) WHERE ((status = 'queued'::text) AND (lane IS NULL));
CREATE INDEX brakeline_model_calls_of_job ON public.brakeline_model_calls USING btree (job_id, question);
CREATE UNIQUE INDEX brakeline_one_open_receipt ON public.brakeline_receipts USING btree (job_id) WHERE (finished_at IS NULL);
CREATE INDEX brakeline_receipts_of_job ON public.brakeline_receipts USING btree (job_id);
CREATE INDEX brakeline_receipts_setbacks ON public.brakeline_receipts USING btree (job_id, outcome, finished_at) WHERE (outcome <> ALL (ARRAY['running'::text, 'ok'::text, 'deferred'::text]));
CREATE INDEX brakeline_scans_newest ON public.brakeline_scans USING btree (repo, scanned_at);
ALTER TABLE ONLY public.brakeline_checks
    ADD CONSTRAINT brakeline_checks_item_id_fkey FOREIGN KEY (item_id) REFERENCES public.brakeline_items(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.brakeline_checks
    ADD CONSTRAINT brakeline_checks_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.brakeline_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.brakeline_jobs
    ADD CONSTRAINT brakeline_jobs_parent_id_fkey FOREIGN KEY (parent_id) REFERENCES public.brakeline_jobs(id);
ALTER TABLE ONLY public.brakeline_model_calls
    ADD CONSTRAINT brakeline_model_calls_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.brakeline_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.brakeline_receipts
    ADD CONSTRAINT brakeline_receipts_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.brakeline_jobs(id);
ALTER TABLE ONLY public.brakeline_reviews
    ADD CONSTRAINT brakeline_reviews_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.brakeline_jobs(id) ON DELETE CASCADE;
