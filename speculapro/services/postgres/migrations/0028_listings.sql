-- Listings page by key, so each has an index in its order, and one for each filter that picks few rows.
-- A name has an entry only where it is not the reference itself.
-- Only listings say `> '-infinity'`. Without it, the planner would take these indexes to find a single row
-- in a workspace that is newer than its statistics, and read the whole workspace.
CREATE INDEX alerts_in_order ON alerts (workspace_id, opened_at) WHERE opened_at > '-infinity';
CREATE INDEX alerts_open_in_order ON alerts (workspace_id, opened_at) WHERE opened_at > '-infinity' AND status = 'open';
CREATE INDEX alerts_by_subject ON alerts (subject, closed_at);
CREATE INDEX alerts_by_name ON alerts (subject_name) WHERE subject_name <> subject;

CREATE INDEX cases_in_order ON cases (workspace_id, opened_at) WHERE opened_at > '-infinity';
CREATE INDEX cases_open_in_order ON cases (workspace_id, opened_at) WHERE opened_at > '-infinity' AND status = 'open';
CREATE INDEX cases_by_subject ON cases (subject, closed_at);
CREATE INDEX cases_by_name ON cases (subject_name) WHERE subject_name <> subject;

CREATE INDEX hits_by_rule ON hits (workspace_id, rule_id, evaluated_at);
CREATE INDEX hits_by_transaction ON hits (external_id);
CREATE INDEX hits_by_subject ON hits (subject);
CREATE INDEX hits_by_name ON hits (subject_name) WHERE subject_name <> subject;

CREATE INDEX audit_log_by_target ON audit_log (workspace_id, target, id);
