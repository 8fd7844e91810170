-- Event ids are unique.
SELECT event_id, count(*) AS copies FROM staging.events GROUP BY ALL HAVING copies > 1;

-- Each event was either accepted or quarantined.
SELECT (SELECT count(*) FROM staging.events) AS accepted,
       (SELECT count(*) FROM quarantine.events) AS quarantined,
       (SELECT count(*) FROM raw.events) AS received
WHERE accepted + quarantined <> received;

-- Session ids are unique.
SELECT session_id, count(*) AS copies FROM analytics.sessions GROUP BY ALL HAVING copies > 1;
