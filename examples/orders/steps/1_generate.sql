-- Writes the five sources into landing/. Each value is a function of the row number i.

SET VARIABLE size = (
    SELECT profiles
    FROM (VALUES ('quick',     100_000,     5_000,     200_000,    10_000,   1_000),
                 ('small',   1_000_000,    50_000,   2_000_000,   100_000,  10_000),
                 ('medium', 10_000_000,   500_000,  20_000_000, 1_000_000, 100_000),
                 ('large',  50_000_000, 2_500_000, 100_000_000, 5_000_000, 500_000)
         ) profiles (profile, orders, changes, events, customers, products)
    WHERE profile = lower(trim(getvariable('profile')))
);

SELECT unnest(getvariable('size'))
WHERE CASE WHEN getvariable('size') IS NOT NULL THEN true
           ELSE error(format('there is no profile "{}"; give quick, small, medium or large',
                             getvariable('profile')))
      END;

CREATE OR REPLACE TEMP MACRO how_many(what) AS getvariable('size')[what];
CREATE OR REPLACE TEMP MACRO pick(choices, i) AS choices[1 + i % len(choices)];
CREATE OR REPLACE TEMP MACRO region_of(i) AS pick(['east', 'west', 'north', 'south'], i);
CREATE OR REPLACE TEMP MACRO price(base, cents) AS round(base + cents / 100, 2);
CREATE OR REPLACE TEMP MACRO in_april(i) AS TIMESTAMP '2026-04-01' + to_seconds(i % 604_800);

COPY (
    SELECT i AS order_id,
           17 * i % how_many('customers') AS customer_id,
           31 * i % how_many('products') AS product_id,
           TIMESTAMP '2026-01-01' + to_seconds(i % 7_776_000) AS ordered_at,
           pick(['web', 'store', 'partner', 'mobile', 'marketplace'], i) AS channel,
           if(i % 50_000 = 0, 0, 1 + i % 5) AS quantity,
           price(5, 37 * i % 25_000) AS unit_price,
           i % 7 / 100 AS discount,
           region_of(i) AS region
    FROM range(how_many('orders')) numbers (i)
) TO 'landing/orders.parquet';

COPY (
    SELECT i AS customer_id,
           printf('Customer %08d', i) AS name,
           pick(['consumer', 'small_business', 'mid_market', 'enterprise'], i) AS segment,
           region_of(i) AS region
    FROM range(how_many('customers')) numbers (i)
) TO 'landing/customers.parquet';

COPY (
    SELECT i AS product_id,
           printf('SKU-%07d', i) AS sku,
           pick(['home', 'office', 'outdoor', 'electronics', 'apparel', 'grocery'], i) AS category,
           price(4, 29 * i % 30_000) AS list_price
    FROM range(how_many('products')) numbers (i)
) TO 'landing/products.csv';

COPY (
    SELECT CASE WHEN i % 10 = 0 THEN 'delete' WHEN i % 10 <= 3 THEN 'update' ELSE 'insert' END
               AS operation,
           if(i % 10 <= 3, 7919 * i % how_many('orders'), how_many('orders') + i) AS order_id,
           23 * i % how_many('customers') AS customer_id,
           43 * i % how_many('products') AS product_id,
           in_april(i) AS ordered_at,
           pick(['web', 'mobile', 'partner'], i) AS channel,
           1 + i % 5 AS quantity,
           price(8, 41 * i % 20_000) AS unit_price,
           i % 5 / 100 AS discount,
           region_of(i) AS region
    FROM range(how_many('changes')) numbers (i)
) TO 'landing/changes.csv';

-- Written in place, so that the largest source is never on the disk twice.
COPY (
    SELECT i AS event_id,
           if(i % 10_000 = 0, NULL, 19 * i % how_many('customers')) AS customer_id,
           in_april(i) AS occurred_at,
           pick(['page_view', 'search', 'add_to_cart', 'checkout', 'purchase'], i) AS event_type,
           {session: printf('S%010d', i // 7),
            device: pick(['mobile', 'desktop', 'tablet'], i),
            campaign: if(i % 4 = 0, 'spring', NULL)} AS properties
    FROM range(how_many('events')) numbers (i)
) TO 'landing/events.jsonl' (FORMAT json, USE_TMP_FILE false);
