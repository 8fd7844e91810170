-- Loads the events, sets aside those without a customer, and groups the rest into sessions.

CREATE OR REPLACE TABLE raw.events AS
FROM read_ndjson('landing/events.jsonl', columns = {
    event_id: 'BIGINT', customer_id: 'BIGINT', occurred_at: 'TIMESTAMP', event_type: 'VARCHAR',
    properties: 'STRUCT(session VARCHAR, device VARCHAR, campaign VARCHAR)'
});

CREATE OR REPLACE TABLE quarantine.events AS
SELECT *, 'customer missing' AS reason FROM raw.events WHERE customer_id IS NULL;

CREATE OR REPLACE TABLE staging.events AS
SELECT event_id, customer_id, occurred_at, event_type,
       properties.session AS session_id, properties.device, properties.campaign
FROM raw.events
WHERE customer_id IS NOT NULL;

CREATE OR REPLACE TABLE analytics.sessions AS
SELECT session_id, min(occurred_at) AS started_at, max(occurred_at) AS ended_at,
       count(*) AS events, count(*) FILTER (event_type = 'purchase') AS purchases
FROM staging.events
GROUP BY session_id;

SELECT (SELECT count(*) FROM staging.events) AS events,
       (SELECT count(*) FROM quarantine.events) AS quarantined,
       (SELECT count(*) FROM analytics.sessions) AS sessions;
