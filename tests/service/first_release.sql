-- Written by the bot of commit 2563b5a, which was then killed. Its host is renamed git.example.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('844025ac-1267-447d-bbe5-6663622f2a3c','1',1799083720000,1799083720000,'localizer');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('prune_jobs:2027-01-04',1,'prune','gAROLg==',NULL,NULL,1799083722220,1799083722249,'py_pickle','localizer',1799083722000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1001:1',1,'answer','gASVOAAAAAAAAAB9lIwGY29tbWl0lIwoMGViMzRlYjY2NDc4MjcyMWEwNzQwMzgwYmRkYTlkMmI4N2JlYmQxOZRzLg==',NULL,NULL,1799083721339,1799083723593,'py_pickle','localizer',1799083723000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1001:1',2,'embed_commit',NULL,NULL,'embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19',1799083723603,1799083723604,NULL,'localizer',1799083723000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1003:1',1,'answer','gASVOAAAAAAAAAB9lIwGY29tbWl0lIwoMGViMzRlYjY2NDc4MjcyMWEwNzQwMzgwYmRkYTlkMmI4N2JlYmQxOZRzLg==',NULL,NULL,1799083723740,1799083724299,'py_pickle','localizer',1799083724000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1003:1',2,'embed_commit',NULL,NULL,'embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19',1799083724305,1799083724306,NULL,'localizer',1799083724000);
INSERT INTO "operation_outputs" VALUES('embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19',1,'embed','gAROLg==',NULL,NULL,1799083724365,1799083724481,'py_pickle','localizer',1799083724000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1004:1',1,'answer','gASVEgAAAAAAAAB9lIwIcmV0cnlfaW6UTbgLcy4=',NULL,NULL,1799083724588,1799083724788,'py_pickle','localizer',1799083724000);
INSERT INTO "operation_outputs" VALUES('answer_issue:git.example/1000:1004:1',2,'answer_issue',NULL,NULL,'answer_issue:git.example/1000:1004:2',1799083724795,1799083724796,NULL,'localizer',1799083724000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('A131411C8DD245FF4A35BD4719AB3DE8','live',NULL,2,NULL,NULL,1,1,0.1,1799083720000,1799083720131,'localizer',1,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('54653AD2A29A08F4902DB88C620CDCFF','background',NULL,1,NULL,NULL,1,0,1.0,1799083720000,1799083720213,'localizer',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE suggestions (
	host VARCHAR NOT NULL, 
	repository_id BIGINT NOT NULL, 
	issue_id BIGINT NOT NULL, 
	issue_number INTEGER NOT NULL, 
	result JSON NOT NULL, 
	comment_id BIGINT, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (host, repository_id, issue_id)
);
INSERT INTO "suggestions" VALUES('git.example',1000,1001,1,'{"commit": "0eb34eb664782721a0740380bdda9d2b87bebd19", "confidence": 0.9934, "answered": true, "files": [{"path": "shop/text.py", "score": 0.9453, "reasons": ["defines `slugify`", "matches `hyphen`, `slugify`", "`slugify` reads like the report"]}, {"path": "tests/test_text.py", "score": 0.0281, "reasons": ["matches `slugify`", "defines names with `slugify`", "`test_slugify` reads like the report"]}, {"path": "shop/cart.py", "score": 0.0132, "reasons": ["`Cart.total_price` reads like the report"]}, {"path": "shop/mail.py", "score": 0.0082, "reasons": ["nothing in the report points here"]}, {"path": "shop/templates/checkout.html", "score": 0.0036, "reasons": ["nothing in the report points here"]}, {"path": "README.md", "score": 0.0015, "reasons": ["nothing in the report points here"]}], "methods": [{"path": "shop/text.py", "name": "slugify", "start_line": 4, "end_line": 6, "score": 0.9771, "reasons": ["the report names `slugify`", "matches `hyphen`, `slugify`", "reads like the report"]}, {"path": "shop/text.py", "name": "truncate", "start_line": 9, "end_line": 10, "score": 0.01, "reasons": ["in file 1 of the ranking", "reads like the report"]}, {"path": "tests/test_text.py", "name": "test_slugify", "start_line": 1, "end_line": 2, "score": 0.0072, "reasons": ["matches `slugify`", "reads like the report"]}, {"path": "shop/cart.py", "name": "Cart.total_price", "start_line": 5, "end_line": 7, "score": 0.0028, "reasons": ["reads like the report"]}, {"path": "shop/cart.py", "name": "Cart.add_item", "start_line": 2, "end_line": 3, "score": 0.0015, "reasons": ["reads like the report"]}, {"path": "shop/mail.py", "name": "send_receipt", "start_line": 1, "end_line": 3, "score": 0.0014, "reasons": ["in file 4 of the ranking"]}], "embeddings": "on-demand", "commit_source": "head", "commit_reason": "the head, as the report names no known commit or release", "head": null}',1002,'2027-01-04 17:28:43.534360');
INSERT INTO "suggestions" VALUES('git.example',1000,1003,2,'{"commit": "0eb34eb664782721a0740380bdda9d2b87bebd19", "confidence": 0.0, "answered": false, "files": [{"path": "shop/cart.py", "score": 0.4989, "reasons": ["`Cart.total_price` reads like the report"]}, {"path": "shop/text.py", "score": 0.222, "reasons": ["`truncate` reads like the report"]}, {"path": "shop/mail.py", "score": 0.1303, "reasons": ["nothing in the report points here"]}, {"path": "shop/templates/checkout.html", "score": 0.068, "reasons": ["nothing in the report points here"]}, {"path": "tests/test_text.py", "score": 0.0575, "reasons": ["`test_slugify` reads like the report"]}, {"path": "README.md", "score": 0.0232, "reasons": ["nothing in the report points here"]}], "methods": [{"path": "shop/cart.py", "name": "Cart.total_price", "start_line": 5, "end_line": 7, "score": 0.3782, "reasons": ["reads like the report", "in file 1 of the ranking"]}, {"path": "shop/cart.py", "name": "Cart.add_item", "start_line": 2, "end_line": 3, "score": 0.3074, "reasons": ["reads like the report", "in file 1 of the ranking"]}, {"path": "shop/text.py", "name": "truncate", "start_line": 9, "end_line": 10, "score": 0.1183, "reasons": ["in file 2 of the ranking", "reads like the report"]}, {"path": "shop/text.py", "name": "slugify", "start_line": 4, "end_line": 6, "score": 0.0806, "reasons": ["in file 2 of the ranking"]}, {"path": "shop/mail.py", "name": "send_receipt", "start_line": 1, "end_line": 3, "score": 0.062, "reasons": ["in file 3 of the ranking"]}, {"path": "tests/test_text.py", "name": "test_slugify", "start_line": 1, "end_line": 2, "score": 0.0535, "reasons": ["reads like the report"]}], "embeddings": "on-demand", "commit_source": "head", "commit_reason": "the head, as the report names no known commit or release", "head": null}',NULL,'2027-01-04 17:28:44.275293');
INSERT INTO "suggestions" VALUES('git.example',1000,1005,4,'{"commit": "0eb34eb664782721a0740380bdda9d2b87bebd19", "confidence": 0.9934, "answered": true, "files": [{"path": "shop/text.py", "score": 0.9453, "reasons": ["defines `slugify`", "matches `hyphen`, `slugify`", "`slugify` reads like the report"]}, {"path": "tests/test_text.py", "score": 0.0281, "reasons": ["matches `slugify`", "defines names with `slugify`", "`test_slugify` reads like the report"]}, {"path": "shop/cart.py", "score": 0.0132, "reasons": ["`Cart.total_price` reads like the report"]}, {"path": "shop/mail.py", "score": 0.0082, "reasons": ["nothing in the report points here"]}, {"path": "shop/templates/checkout.html", "score": 0.0036, "reasons": ["nothing in the report points here"]}, {"path": "README.md", "score": 0.0015, "reasons": ["nothing in the report points here"]}], "methods": [{"path": "shop/text.py", "name": "slugify", "start_line": 4, "end_line": 6, "score": 0.9771, "reasons": ["the report names `slugify`", "matches `hyphen`, `slugify`", "reads like the report"]}, {"path": "shop/text.py", "name": "truncate", "start_line": 9, "end_line": 10, "score": 0.01, "reasons": ["in file 1 of the ranking", "reads like the report"]}, {"path": "tests/test_text.py", "name": "test_slugify", "start_line": 1, "end_line": 2, "score": 0.0072, "reasons": ["matches `slugify`", "reads like the report"]}, {"path": "shop/cart.py", "name": "Cart.total_price", "start_line": 5, "end_line": 7, "score": 0.0028, "reasons": ["reads like the report"]}, {"path": "shop/cart.py", "name": "Cart.add_item", "start_line": 2, "end_line": 3, "score": 0.0015, "reasons": ["reads like the report"]}, {"path": "shop/mail.py", "name": "send_receipt", "start_line": 1, "end_line": 3, "score": 0.0014, "reasons": ["in file 4 of the ranking"]}], "embeddings": "complete", "commit_source": "head", "commit_reason": "the head, as the report names no known commit or release", "head": null}',NULL,'2027-01-04 17:28:45.505311');
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1001:1','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1001,"number":1},1]}',1799083701000);
INSERT INTO "workflow_input" VALUES('prune_jobs:2027-01-04','{"namedArgs":{},"positionalArgs":[]}',1799083720000);
INSERT INTO "workflow_input" VALUES('embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19','{"namedArgs":{},"positionalArgs":["git.example/1000","0eb34eb664782721a0740380bdda9d2b87bebd19"]}',1799083723000);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1003:1','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1003,"number":2},1]}',1799083723000);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1004:1','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1004,"number":3},1]}',1799083724000);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1004:2','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1004,"number":3},2]}',1799083724000);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1005:1','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1005,"number":4},1]}',1799083724000);
INSERT INTO "workflow_input" VALUES('answer_issue:git.example/1000:1007:1','{"namedArgs":{},"positionalArgs":[{"host":"git.example","installation_id":77,"repository_id":1000,"repository_name":"acme/shop","issue_id":1007,"number":5},1]}',1799083725000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('prune_jobs:2027-01-04','null',NULL,1799083722000);
INSERT INTO "workflow_output" VALUES('answer_issue:git.example/1000:1001:1','null',NULL,1799083723000);
INSERT INTO "workflow_output" VALUES('answer_issue:git.example/1000:1003:1','null',NULL,1799083724000);
INSERT INTO "workflow_output" VALUES('embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19','null',NULL,1799083724000);
INSERT INTO "workflow_output" VALUES('answer_issue:git.example/1000:1004:1','null',NULL,1799083724000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1001:1','SUCCESS','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083701000,1799083723000,'1',NULL,NULL,NULL,1,'live',NULL,NULL,NULL,1799083721000,NULL,0,'git.example/1000',NULL,NULL,NULL,'portable_json',NULL,0,0,1799083723000,'null',NULL,NULL,0,'localizer','bc428961-e806-4dc7-b14e-0f66ae5ffacf',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('prune_jobs:2027-01-04','SUCCESS','prune_jobs',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083720000,1799083722000,'1','',NULL,NULL,1,'background',NULL,NULL,NULL,1799083722000,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799083722000,'null',NULL,NULL,0,'localizer','9e052dd1-ab51-4cc3-9bba-d82a398a9646',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('embed_commit:git.example/1000:0eb34eb664782721a0740380bdda9d2b87bebd19','SUCCESS','embed_commit',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083723000,1799083724000,'1','',NULL,NULL,1,'background',NULL,NULL,NULL,1799083724000,NULL,0,NULL,NULL,NULL,'answer_issue:git.example/1000:1001:1','portable_json',NULL,0,0,1799083724000,'null',NULL,NULL,0,'localizer','81a00fe5-546f-4d09-b90c-9dc5fd7625b6',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1003:1','SUCCESS','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083723000,1799083724000,'1',NULL,NULL,NULL,1,'live',NULL,NULL,NULL,1799083723000,NULL,0,'git.example/1000',NULL,NULL,NULL,'portable_json',NULL,0,0,1799083724000,'null',NULL,NULL,0,'localizer','7deb4d1c-fe27-4303-851c-b7c2f7e41536',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1004:1','SUCCESS','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083724000,1799083724000,'1',NULL,NULL,NULL,1,'live',NULL,NULL,NULL,1799083724000,NULL,0,'git.example/1000',NULL,NULL,NULL,'portable_json',NULL,0,0,1799083724000,'null',NULL,NULL,0,'localizer','4de39670-3c8f-4e5d-9c65-98d9aa374313',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1004:2','DELAYED','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1799083724000,1799083724000,'1','',NULL,NULL,0,'live',NULL,NULL,NULL,NULL,NULL,0,'git.example/1000',NULL,NULL,'answer_issue:git.example/1000:1004:1','portable_json',1799086724795,0,0,NULL,'null',NULL,NULL,0,'localizer','75e01755-f185-4e6e-b784-f8bdb56c2161',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1005:1','PENDING','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,'worker',1799083724000,1799083724000,'1',NULL,NULL,NULL,1,'live',NULL,NULL,NULL,1799083724000,NULL,0,'git.example/1000',NULL,'ec974437-0cba-453e-ad5c-e80879fff20f',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'localizer','bb3e416f-842f-472e-bec6-0afe56913221',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('answer_issue:git.example/1000:1007:1','ENQUEUED','answer_issue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1799083725000,1799083725000,'1',NULL,NULL,NULL,0,'live',NULL,NULL,NULL,NULL,NULL,0,'git.example/1000',NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'localizer','472e7e78-fded-46b5-96f7-1360d048b80c',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
