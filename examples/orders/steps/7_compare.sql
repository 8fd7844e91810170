-- Travels back to the orders as they were before step 4, and compares them with today's.

SET VARIABLE before_changes = (SELECT snapshot_id FROM ops.before_changes);

CREATE OR REPLACE TABLE ops.comparison AS
SELECT 'before' AS moment, count(*) AS orders, sum(net_amount) AS revenue
FROM staging.orders AT (VERSION => getvariable('before_changes'))
UNION ALL
SELECT 'after', count(*), sum(net_amount)
FROM staging.orders;

FROM ops.comparison ORDER BY moment DESC;
