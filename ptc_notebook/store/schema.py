"""Build the store's tables, by migrations. `PRAGMA user_version` counts those that a file has had.

A released migration is never edited: a change is a new one at the end.
"""

_RUNS = (
    # The runs of a chain of resumes share one record, of which each is the first `event_count` events.
    "CREATE TABLE records (id TEXT PRIMARY KEY, format_version INTEGER NOT NULL, events BLOB NOT NULL)",
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY,
        record_id TEXT NOT NULL REFERENCES records ON DELETE CASCADE,
        event_count INTEGER NOT NULL,
        folder TEXT NOT NULL,
        created REAL NOT NULL,
        status TEXT NOT NULL,
        resumable INTEGER NOT NULL,
        resumed_as TEXT,
        protected INTEGER NOT NULL,
        title TEXT NOT NULL,
        search TEXT NOT NULL
    )""",
    "CREATE INDEX runs_by_folder ON runs (folder, created)",
    "CREATE INDEX runs_by_age ON runs (created)",
    "CREATE INDEX runs_by_record ON runs (record_id)",
    """CREATE TABLE claims (
        chain TEXT NOT NULL,
        call_id TEXT NOT NULL,
        run_id TEXT NOT NULL,
        digest TEXT NOT NULL,
        status TEXT NOT NULL,
        PRIMARY KEY (chain, call_id)
    )""",
    "CREATE TABLE notices (name TEXT PRIMARY KEY)",
)

_TRIALS = (
    """CREATE TABLE trials (
        study TEXT NOT NULL,
        arm TEXT NOT NULL,
        case_key TEXT NOT NULL,
        repeat INTEGER NOT NULL,
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        notes BLOB NOT NULL,
        PRIMARY KEY (study, arm, case_key, repeat)
    )""",
    "CREATE INDEX trials_by_run ON trials (run_id)",
    """CREATE TABLE tool_results (
        study TEXT NOT NULL,
        call TEXT NOT NULL,
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        result BLOB NOT NULL,
        fetched REAL NOT NULL,
        PRIMARY KEY (study, call)
    )""",
    "CREATE INDEX tool_results_by_run ON tool_results (run_id)",
    """CREATE TABLE versions (
        study TEXT NOT NULL,
        number INTEGER NOT NULL,
        arm TEXT NOT NULL,
        recency INTEGER NOT NULL,
        version BLOB NOT NULL,
        PRIMARY KEY (study, number)
    )""",
    # These are the runs of each evaluation's last two versions. A version with no trial does not count.
    """CREATE VIEW pinned_runs AS SELECT run_id FROM trials JOIN (
        SELECT study, arm, rank() OVER (PARTITION BY study ORDER BY recency DESC) AS age FROM versions AS v
        WHERE EXISTS (SELECT 1 FROM trials AS t WHERE t.study = v.study AND t.arm = v.arm)
    ) USING (study, arm) WHERE age <= 2""",
)

_HISTORIES = (
    "DROP VIEW pinned_runs",
    "ALTER TABLE runs ADD COLUMN cell TEXT",  # The notebook cell that made the run.
    "ALTER TABLE trials RENAME TO single_trials",
    # A key has every trial that was kept under it, and one run can stand under several keys.
    """CREATE TABLE trials (
        study TEXT NOT NULL,
        arm TEXT NOT NULL,
        case_key TEXT NOT NULL,
        repeat INTEGER NOT NULL,
        run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        notes BLOB NOT NULL,
        PRIMARY KEY (study, arm, case_key, repeat, run_id)
    )""",
    "INSERT INTO trials SELECT * FROM single_trials",
    "DROP TABLE single_trials",
    "CREATE INDEX trials_by_run ON trials (run_id)",
    # The arms that studies/storage/migrations.py has yet to give today's keys.
    "CREATE TABLE former_arms AS SELECT study, arm FROM trials UNION SELECT study, arm FROM versions",
    # Tool definitions, which the trials and versions that have them share.
    "CREATE TABLE tool_sets (id TEXT PRIMARY KEY, tools BLOB NOT NULL)",
    """CREATE TABLE record_tools (
        record_id TEXT PRIMARY KEY REFERENCES records ON DELETE CASCADE,
        tools_id TEXT NOT NULL
    )""",
    "CREATE TABLE accepted (study TEXT PRIMARY KEY, arm TEXT NOT NULL, accepted BLOB NOT NULL)",
    """CREATE TABLE reports (
        id TEXT PRIMARY KEY, study TEXT NOT NULL, run_ids TEXT NOT NULL, report BLOB NOT NULL
    )""",
    # A report can quote its trials' results, so it is erased with any of them.
    """CREATE TRIGGER erase_reports AFTER DELETE ON trials
        BEGIN DELETE FROM reports WHERE study = old.study AND instr(run_ids, old.run_id); END""",
    # The runs of each evaluation's accepted version, and of the last two that have a trial.
    """CREATE VIEW pinned_runs AS SELECT run_id FROM trials JOIN (
        SELECT study, arm FROM accepted UNION SELECT study, arm FROM (
            SELECT study, arm, rank() OVER (PARTITION BY study ORDER BY recency DESC) AS age
            FROM versions AS v
            WHERE EXISTS (SELECT 1 FROM trials AS t WHERE t.study = v.study AND t.arm = v.arm)
        ) WHERE age <= 2
    ) AS pinned ON trials.study = pinned.study
        AND (trials.arm = pinned.arm OR trials.arm GLOB pinned.arm || '/*')""",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_RUNS, _TRIALS, _HISTORIES)
