-- Records how long each step took in the runs that are kept, and charts this run so far.

CREATE OR REPLACE TABLE ops.step_times AS
SELECT number AS run, params.profile, position, step.name AS step, step.seconds
FROM read_json('runs/orders/*/run.json', columns = {
         number: 'BIGINT', params: 'STRUCT(profile VARCHAR)',
         steps: 'STRUCT(name VARCHAR, status VARCHAR, seconds DOUBLE)[]'
     }),
     unnest(steps) WITH ORDINALITY AS listed (step, position)
WHERE step.status = 'succeeded';

SELECT step, round(seconds, 2) AS seconds, bar(seconds, 0, max(seconds) OVER (), 30) AS chart
FROM ops.step_times
WHERE run = (SELECT max(run) FROM ops.step_times)
ORDER BY position;
