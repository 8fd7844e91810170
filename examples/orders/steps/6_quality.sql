-- Summarises what was set aside, and why.

CREATE OR REPLACE TABLE ops.quality AS
SELECT 'orders' AS source, reason, count(*) AS quarantined,
       (SELECT count(*) FROM raw.orders) AS received
FROM quarantine.orders
GROUP BY reason
UNION ALL
SELECT 'events', reason, count(*), (SELECT count(*) FROM raw.events)
FROM quarantine.events
GROUP BY reason;

FROM ops.quality ORDER BY source, reason;
