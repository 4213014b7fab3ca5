-- A ledger as the release at revision 0005 left it, after its worker was killed.
BEGIN TRANSACTION;
CREATE TABLE brakeline_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT brakeline_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "brakeline_alembic_version" VALUES('0005');
CREATE TABLE brakeline_alerts (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	raised_at DOUBLE NOT NULL, 
	standing BOOLEAN NOT NULL, 
	posted_at DOUBLE, 
	in_digest BOOLEAN NOT NULL, 
	title TEXT NOT NULL, 
	page TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "brakeline_alerts" VALUES(1,'failed','once',1.79854203455098271375e+09,0,NULL,0,'Job failed failed: retries exhausted','/jobs/failed','the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory');
CREATE TABLE brakeline_checks (
	id INTEGER NOT NULL, 
	job_id TEXT NOT NULL, 
	item_id INTEGER NOT NULL, 
	series INTEGER NOT NULL, 
	"commit" TEXT NOT NULL, 
	steps JSON, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES brakeline_jobs (id) ON DELETE CASCADE, 
	FOREIGN KEY(item_id) REFERENCES brakeline_items (id) ON DELETE CASCADE
);
CREATE TABLE brakeline_deliveries (
	id TEXT NOT NULL, 
	received_at DOUBLE NOT NULL, 
	outcome TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE brakeline_dismissals (
	repo TEXT NOT NULL, 
	finding TEXT NOT NULL, 
	dismissed_at DOUBLE NOT NULL, 
	PRIMARY KEY (repo, finding)
);
CREATE TABLE brakeline_fingerprints (
	"key" TEXT NOT NULL, 
	size INTEGER NOT NULL, 
	used_at DOUBLE NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE brakeline_heads (
	slug TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	head TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	PRIMARY KEY (slug, number, head)
);
CREATE TABLE brakeline_items (
	id INTEGER NOT NULL, 
	board TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	repo TEXT NOT NULL, 
	"commit" TEXT NOT NULL, 
	machine TEXT, 
	series INTEGER NOT NULL, 
	done_at DOUBLE NOT NULL, 
	verified_at DOUBLE, 
	announced_at DOUBLE, 
	PRIMARY KEY (id)
);
INSERT INTO "brakeline_items" VALUES(1,'main','SHOP-1','shop','aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',NULL,1,1.79854203551698017121e+09,NULL,NULL);
CREATE TABLE brakeline_jobs (
	id TEXT NOT NULL, 
	pipeline TEXT NOT NULL, 
	status TEXT NOT NULL, 
	reason TEXT, 
	phase TEXT NOT NULL, 
	step INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	cap INTEGER NOT NULL, 
	waits INTEGER NOT NULL, 
	priority INTEGER NOT NULL, 
	created_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	ended_at DOUBLE, 
	lane TEXT, 
	unserved_at DOUBLE, 
	lease TEXT, 
	lease_until DOUBLE, 
	owner TEXT, 
	machine TEXT, 
	root_id TEXT NOT NULL, 
	parent_id TEXT, 
	parent_step INTEGER, 
	position INTEGER, 
	depth INTEGER NOT NULL, 
	follows TEXT, 
	rerun_of TEXT, 
	supersede_key TEXT, 
	progress_done DOUBLE, 
	progress_total DOUBLE, 
	policy TEXT NOT NULL, 
	fan TEXT, 
	error TEXT, 
	payload TEXT NOT NULL, 
	carry TEXT, 
	failures TEXT, 
	data TEXT, 
	PRIMARY KEY (id), 
	CONSTRAINT brakeline_circuit_breaker CHECK (attempt BETWEEN 1 AND 5), 
	CONSTRAINT brakeline_end_states CHECK (CASE WHEN status IN ('queued', 'running', 'waiting') THEN ended_at IS NULL AND reason IS NULL WHEN status = 'succeeded' THEN ended_at IS NOT NULL AND reason IS NULL WHEN status IN ('failed', 'cancelled') THEN ended_at IS NOT NULL AND reason IS NOT NULL ELSE false END), 
	CONSTRAINT brakeline_running_is_leased CHECK ((lease IS NULL) = (lease_until IS NULL) AND (status <> 'running' OR lease IS NOT NULL)), 
	FOREIGN KEY(parent_id) REFERENCES brakeline_jobs (id)
);
INSERT INTO "brakeline_jobs" VALUES('succeeded','three','succeeded',NULL,'third',4,1,3,0,0,1.79854203403398704525e+09,1.79854203416599178312e+09,1.79854203419198250763e+09,NULL,NULL,NULL,NULL,NULL,NULL,'succeeded',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{}',NULL,NULL,'["first","second","third"]');
INSERT INTO "brakeline_jobs" VALUES('failed','once','failed','retries_exhausted','act',2,1,1,0,0,1.79854203422501373287e+09,1.79854203422501373287e+09,1.79854203454901123045e+09,NULL,NULL,NULL,NULL,NULL,NULL,'failed',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"once","first_phase":"act","queue":"once","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory','{"fail":"kill","until":2}',NULL,NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('retrying','patient','queued',NULL,'act',2,2,3,0,0,1.798542034573996067e+09,1.79854210526694488526e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'retrying',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"patient","first_phase":"act","queue":"patient","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory','{"fail":"kill","until":2}',NULL,NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('running','three','running',NULL,'second',2,1,3,0,0,1.79854203481499242776e+09,1.7985420349130005836e+09,NULL,NULL,NULL,'dff0bebc72422896b83b4c6b',1.7985420379620044232e+09,NULL,NULL,'running',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{"gate":"go"}',NULL,NULL,'{"seen":["first"]}');
INSERT INTO "brakeline_jobs" VALUES('waiting','fan','waiting',NULL,'spread',2,1,3,0,0,1.79854203500501370425e+09,1.79854203503901052471e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'waiting',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"fan","first_phase":"spread","queue":"fan","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}','{"step": 1, "partial": false, "then": "gather"}',NULL,'{"children":[{"n":0},{"gate":"go"},{"gate":"go"},{"n":3}]}','"kept"',NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('waiting~1.0','plain','succeeded',NULL,'act',2,1,3,0,0,1.79854203504898834233e+09,1.79854203504898834233e+09,1.79854203510700464251e+09,NULL,NULL,NULL,NULL,NULL,NULL,'waiting','waiting',1,0,1,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{"n":0}',NULL,NULL,'{"n":0}');
INSERT INTO "brakeline_jobs" VALUES('waiting~1.1','plain','running',NULL,'act',1,1,3,0,0,1.79854203504898834233e+09,1.79854203504898834233e+09,NULL,NULL,NULL,'f2ce9c835436033fa937ad0b',1.79854203815600872037e+09,NULL,NULL,'waiting','waiting',1,1,1,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{"gate":"go"}',NULL,NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('waiting~1.2','plain','running',NULL,'act',1,1,3,0,0,1.79854203504898834233e+09,1.79854203504898834233e+09,NULL,NULL,NULL,'e6369cf104640a7e9131f29c',1.79854203812301731112e+09,NULL,NULL,'waiting','waiting',1,2,1,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{"gate":"go"}',NULL,NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('waiting~1.3','plain','queued',NULL,'act',1,1,3,0,0,1.79854203504898834233e+09,1.79854203504898834233e+09,NULL,'brakeline.plain',NULL,NULL,NULL,NULL,NULL,'waiting','waiting',1,3,1,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',NULL,NULL,'{"n":3}',NULL,NULL,NULL);
INSERT INTO "brakeline_jobs" VALUES('queued','followed','queued',NULL,'act',1,1,1,0,0,1.79854203518300509454e+09,1.79854203518300509454e+09,NULL,'brakeline.followed',NULL,NULL,NULL,NULL,NULL,'queued',NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,'{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}',NULL,NULL,'{}',NULL,NULL,NULL);
CREATE TABLE brakeline_known_copies (
	scope TEXT NOT NULL, 
	marks JSON NOT NULL, 
	PRIMARY KEY (scope)
);
CREATE TABLE brakeline_model_calls (
	id INTEGER NOT NULL, 
	job_id TEXT NOT NULL, 
	question TEXT NOT NULL, 
	model TEXT NOT NULL, 
	prompt_tokens INTEGER NOT NULL, 
	reply_tokens INTEGER NOT NULL, 
	reply TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(job_id) REFERENCES brakeline_jobs (id) ON DELETE CASCADE
);
CREATE TABLE brakeline_pipelines (
	name TEXT NOT NULL, 
	policy TEXT NOT NULL, 
	paused BOOLEAN NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "brakeline_pipelines" VALUES('drill','{"pipeline":"drill","first_phase":"misbehave","queue":"drill","max_retries":2,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('drill.overdue','{"pipeline":"drill.overdue","first_phase":"misbehave","queue":"drill","max_retries":0,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('drill.uncapped','{"pipeline":"drill.uncapped","first_phase":"misbehave","queue":"drill","max_retries":99,"backoff":0,"expires":3600,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('elsewhere','{"pipeline":"elsewhere","first_phase":"act","queue":"slow","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('endless','{"pipeline":"endless","first_phase":"nest","queue":"endless","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('fan','{"pipeline":"fan","first_phase":"spread","queue":"fan","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('followed','{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('follower','{"pipeline":"follower","first_phase":"act","queue":"follower","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"followed","first_phase":"act","queue":"followed","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('greedy','{"pipeline":"greedy","first_phase":"hold_the_gil","queue":"greedy","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('limited','{"pipeline":"limited","first_phase":"act","queue":"limited","max_retries":2,"backoff":0,"expires":604800,"limited":true,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('once','{"pipeline":"once","first_phase":"act","queue":"once","max_retries":0,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('overdue','{"pipeline":"overdue","first_phase":"ignore_the_limit","queue":"overdue","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('patient','{"pipeline":"patient","first_phase":"act","queue":"patient","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('plain','{"pipeline":"plain","first_phase":"act","queue":"plain","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('reporting','{"pipeline":"reporting","first_phase":"report","queue":"reporting","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('review','{"pipeline":"review","first_phase":"prepare","queue":"review","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":{"pipeline":"review.close","first_phase":"close","queue":"review.close","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false},"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('review.batch','{"pipeline":"review.batch","first_phase":"examine","queue":"review.batch","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('review.close','{"pipeline":"review.close","first_phase":"close","queue":"review.close","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('review.lookup','{"pipeline":"review.lookup","first_phase":"look_up","queue":"review.lookup","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('review.merged','{"pipeline":"review.merged","first_phase":"add_item","queue":"review.merged","max_retries":4,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('review.poll','{"pipeline":"review.poll","first_phase":"poll","queue":"review.poll","max_retries":0,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('scan','{"pipeline":"scan","first_phase":"inventory","queue":"scan","max_retries":2,"backoff":2,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('scan.fingerprint','{"pipeline":"scan.fingerprint","first_phase":"parse","queue":"scan.fingerprint","max_retries":2,"backoff":2,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('spawner','{"pipeline":"spawner","first_phase":"spawn","queue":"spawner","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('stubborn','{"pipeline":"stubborn","first_phase":"act","queue":"stubborn","max_retries":99,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('three','{"pipeline":"three","first_phase":"first","queue":"three","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('typed','{"pipeline":"typed","first_phase":"bill","queue":"typed","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('unruly','{"pipeline":"unruly","first_phase":"do","queue":"unruly","max_retries":0,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('unstorable','{"pipeline":"unstorable","first_phase":"make","queue":"unstorable","max_retries":2,"backoff":0,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":false}',0);
INSERT INTO "brakeline_pipelines" VALUES('upkeep.alert','{"pipeline":"upkeep.alert","first_phase":"send","queue":"upkeep","max_retries":4,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('upkeep.mirrors','{"pipeline":"upkeep.mirrors","first_phase":"prune_mirrors","queue":"upkeep","max_retries":2,"backoff":60,"expires":86400,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('upkeep.prune','{"pipeline":"upkeep.prune","first_phase":"prune_ledger","queue":"upkeep","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":true,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('verify','{"pipeline":"verify","first_phase":"plan","queue":"verify","max_retries":0,"backoff":60,"expires":3600,"limited":false,"by_hand":false,"on_end":{"pipeline":"verify.ended","first_phase":"announce","queue":"verify","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":false},"alert":false,"typed":true}',0);
INSERT INTO "brakeline_pipelines" VALUES('verify.ended','{"pipeline":"verify.ended","first_phase":"announce","queue":"verify","max_retries":2,"backoff":60,"expires":604800,"limited":false,"by_hand":true,"on_end":null,"alert":false,"typed":false}',0);
CREATE TABLE brakeline_pulls (
	slug TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	head TEXT NOT NULL, 
	state TEXT NOT NULL, 
	updated_at DOUBLE NOT NULL, 
	PRIMARY KEY (slug, number), 
	CONSTRAINT brakeline_pulls_state CHECK (state IN ('open', 'draft', 'closed', 'merged'))
);
CREATE TABLE brakeline_receipts (
	id INTEGER NOT NULL, 
	job_id TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	phase TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	worker TEXT, 
	started_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	error TEXT, 
	traceback TEXT, 
	log TEXT, 
	PRIMARY KEY (id), 
	CONSTRAINT brakeline_receipt_outcomes CHECK (outcome IN ('running', 'ok', 'deferred', 'error', 'timeout', 'crashed', 'refused', 'cancelled') AND (outcome = 'running') = (finished_at IS NULL)), 
	FOREIGN KEY(job_id) REFERENCES brakeline_jobs (id)
);
INSERT INTO "brakeline_receipts" VALUES(1,'succeeded',1,'first','ok','old@old',1.7985420341169879436e+09,1.79854203414201283452e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(2,'succeeded',1,'second','ok','old@old',1.7985420341610028744e+09,1.79854203416599178312e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(3,'succeeded',1,'third','ok','old@old',1798542034.17601,1.7985420341890051365e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(4,'failed',1,'act','crashed','old@old',1.79854203423599743848e+09,1.79854203454100489614e+09,'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory',NULL,'about to fail
');
INSERT INTO "brakeline_receipts" VALUES(5,'retrying',1,'act','crashed','old@old',1.79854203463100647923e+09,1.7985420347900078296e+09,'the phase''s process was killed by SIGKILL (signal 9), which is how the kernel ends a process that is out of memory',NULL,'about to fail
');
INSERT INTO "brakeline_receipts" VALUES(6,'running',1,'first','ok','old@old',1.79854203488898134227e+09,1.79854203491501212115e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(7,'running',1,'second','running','old@old',1.79854203496401596068e+09,NULL,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(8,'waiting',1,'spread','ok','old@old',1.79854203502098608014e+09,1.79854203503800487515e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(9,'waiting~1.0',1,'act','ok','old@old',1.79854203508898019786e+09,1.79854203510499286648e+09,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(10,'waiting~1.2',1,'act','running','old@old',1.79854203512398290636e+09,NULL,NULL,NULL,NULL);
INSERT INTO "brakeline_receipts" VALUES(11,'waiting~1.1',1,'act','running','old@old',1.79854203516498065001e+09,NULL,NULL,NULL,NULL);
CREATE TABLE brakeline_repositories (
	name TEXT NOT NULL, 
	location TEXT NOT NULL, 
	credential TEXT, 
	require_sandbox BOOLEAN NOT NULL, 
	priority INTEGER NOT NULL, 
	frequency TEXT NOT NULL, 
	groups JSON NOT NULL, 
	excludes JSON NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	scanned_at DOUBLE, 
	PRIMARY KEY (name), 
	CONSTRAINT brakeline_repositories_frequency CHECK (frequency IN ('daily', 'weekly', 'monthly', 'on-demand'))
);
INSERT INTO "brakeline_repositories" VALUES('shop','https://example.com/shop.git',NULL,0,0,'weekly','[]','[]',1,NULL);
CREATE TABLE brakeline_reviews (
	job_id TEXT NOT NULL, 
	head TEXT NOT NULL, 
	change BLOB, 
	PRIMARY KEY (job_id), 
	FOREIGN KEY(job_id) REFERENCES brakeline_jobs (id) ON DELETE CASCADE
);
CREATE TABLE brakeline_scans (
	repo TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	scanned_at DOUBLE NOT NULL, 
	scope TEXT NOT NULL, 
	"commit" TEXT, 
	files INTEGER NOT NULL, 
	lines INTEGER NOT NULL, 
	duplicated_lines INTEGER NOT NULL, 
	PRIMARY KEY (repo, job_id)
);
CREATE TABLE brakeline_sweeps (
	board TEXT NOT NULL, 
	last_at DOUBLE NOT NULL, 
	every INTEGER NOT NULL, 
	condition TEXT NOT NULL, 
	counts JSON NOT NULL, 
	PRIMARY KEY (board)
);
CREATE TABLE brakeline_tallies (
	pipeline TEXT NOT NULL, 
	status TEXT NOT NULL, 
	endings BIGINT NOT NULL, 
	retries BIGINT NOT NULL, 
	PRIMARY KEY (pipeline, status)
);
CREATE TABLE brakeline_ticks (
	name TEXT NOT NULL, 
	last_at DOUBLE NOT NULL, 
	next_at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE brakeline_workers (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	machine TEXT NOT NULL, 
	one_shot BOOLEAN NOT NULL, 
	draining BOOLEAN NOT NULL, 
	concurrency INTEGER NOT NULL, 
	started_at DOUBLE NOT NULL, 
	alive_until DOUBLE NOT NULL, 
	serves TEXT NOT NULL, 
	lanes TEXT NOT NULL, 
	abilities TEXT DEFAULT '{}' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "brakeline_workers" VALUES('2a0cba9f1347a59e','old@old','old',0,0,3,1.79854203372298479079e+09,1.79854203779499673848e+09,'{"scan": ["inventory", "fingerprint", "match", "report"], "scan.fingerprint": ["parse"], "drill": ["misbehave"], "drill.uncapped": ["misbehave"], "drill.overdue": ["misbehave"], "review.close": ["close"], "review.lookup": ["look_up"], "review.merged": ["add_item"], "review.poll": ["poll"], "review": ["prepare", "review", "finalize"], "review.batch": ["examine", "collect"], "verify.ended": ["announce"], "verify": ["plan", "run", "record"], "upkeep.alert": ["send"], "upkeep.prune": ["prune_ledger"], "upkeep.mirrors": ["prune_mirrors"], "plain": ["act"], "stubborn": ["act"], "once": ["act"], "patient": ["act"], "limited": ["act"], "elsewhere": ["act"], "followed": ["act"], "follower": ["act"], "three": ["first", "second", "third"], "overdue": ["ignore_the_limit"], "spawner": ["spawn"], "greedy": ["hold_the_gil"], "reporting": ["report"], "unstorable": ["make"], "fan": ["spread", "gather"], "endless": ["nest"], "unruly": ["do"], "typed": ["bill"]}','["brakeline.drill", "brakeline.endless", "brakeline.fan", "brakeline.followed", "brakeline.follower", "brakeline.greedy", "brakeline.limited", "brakeline.once", "brakeline.overdue", "brakeline.patient", "brakeline.plain", "brakeline.reporting", "brakeline.review", "brakeline.review.batch", "brakeline.review.close", "brakeline.review.lookup", "brakeline.review.merged", "brakeline.review.poll", "brakeline.scan", "brakeline.scan.fingerprint", "brakeline.slow", "brakeline.spawner", "brakeline.stubborn", "brakeline.three", "brakeline.typed", "brakeline.unruly", "brakeline.unstorable", "brakeline.upkeep", "brakeline.verify"]','{"runners": ["local", "sandbox"]}');
CREATE INDEX brakeline_jobs_children ON brakeline_jobs (parent_id, ended_at) WHERE parent_id IS NOT NULL;
CREATE INDEX brakeline_jobs_reruns ON brakeline_jobs (rerun_of) WHERE rerun_of IS NOT NULL;
CREATE INDEX brakeline_jobs_leased ON brakeline_jobs (pipeline) WHERE lease IS NOT NULL;
CREATE INDEX brakeline_jobs_newest ON brakeline_jobs (created_at, id, pipeline) WHERE step > 0;
CREATE INDEX brakeline_jobs_following ON brakeline_jobs (follows) WHERE follows IS NOT NULL;
CREATE INDEX brakeline_jobs_ended ON brakeline_jobs (status, pipeline, attempt, ended_at, step) WHERE ended_at IS NOT NULL AND step > 0;
CREATE INDEX brakeline_jobs_keyed ON brakeline_jobs (supersede_key) WHERE supersede_key IS NOT NULL;
CREATE INDEX brakeline_jobs_stopped ON brakeline_jobs (reason, ended_at) WHERE reason IS NOT NULL;
CREATE INDEX brakeline_jobs_unsent ON brakeline_jobs (pipeline, due_at) WHERE status = 'queued' AND lane IS NULL;
CREATE INDEX brakeline_jobs_live ON brakeline_jobs (status, pipeline) WHERE ended_at IS NULL;
CREATE INDEX brakeline_alerts_posted ON brakeline_alerts (posted_at, raised_at);
CREATE INDEX brakeline_alerts_of_kind ON brakeline_alerts (kind, raised_at);
CREATE INDEX brakeline_scans_newest ON brakeline_scans (repo, scanned_at);
CREATE INDEX brakeline_deliveries_oldest ON brakeline_deliveries (received_at);
CREATE UNIQUE INDEX brakeline_items_key ON brakeline_items (board, "key");
CREATE INDEX brakeline_receipts_of_job ON brakeline_receipts (job_id);
CREATE INDEX brakeline_receipts_setbacks ON brakeline_receipts (job_id, outcome, finished_at) WHERE outcome NOT IN ('running', 'ok', 'deferred');
CREATE UNIQUE INDEX brakeline_one_open_receipt ON brakeline_receipts (job_id) WHERE finished_at IS NULL;
CREATE INDEX brakeline_model_calls_of_job ON brakeline_model_calls (job_id, question);
CREATE UNIQUE INDEX brakeline_checks_job ON brakeline_checks (job_id);
CREATE INDEX brakeline_checks_of_item ON brakeline_checks (item_id, series, job_id);
COMMIT;
