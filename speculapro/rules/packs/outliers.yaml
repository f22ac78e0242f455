# What shows only over many customers or many months. Thresholds are examples to tune, not legal advice.
# All three are due together, early on Mondays, so that the records are read once.
id: outliers.peer_group
description: In 30 days a customer sends many times what the busier customers of their segment and KYC level do
score: 25
schedule: 0 3 * * 1
lookback: 30d
params: {factor: 10.0, min_total: 10000.0, min_peers: 50}
# A percentile, unlike a mean, is not dragged up by the outliers themselves.
# The key is the largest payment, so that next week's run does not report the same money again.
sql: |
  WITH totals AS (
    SELECT customer, segment, kyc_level, sum(amount)::DOUBLE AS sent
    FROM transactions JOIN parties ON kind = 'customer' AND ref = customer
    WHERE direction = 'out' GROUP BY ALL
  ), peer_groups AS (
    SELECT segment, kyc_level, count(*) AS peers,
      quantile_disc(sent, 0.5) AS peers_median, quantile_disc(sent, 0.9) AS peers_90th_percentile
    FROM totals GROUP BY ALL
  ), far AS (
    FROM totals JOIN peer_groups USING (segment, kyc_level)
    WHERE peers >= $min_peers AND sent >= $min_total AND sent >= $factor * peers_90th_percentile
  )
  SELECT 'customer' AS subject_type, customer AS subject,
    first(external_id ORDER BY amount DESC, external_id) AS key,
    list(external_id ORDER BY amount DESC, external_id)[:20] AS external_ids,
    sent, peers_90th_percentile, peers_median, peers, segment, kyc_level
  FROM far JOIN transactions USING (customer) WHERE direction = 'out' GROUP BY ALL
tests:
  - name: One customer sends ten times what fifty others do
    records:
      - {customer_external_id: "peer-{n}", account_external_id: "peer-{n}", amount: 1200, repeat: 50}
      - {at: 1d, amount: 5000}
      - {at: 2d, amount: 7000, hit: true}
      - {at: 9d, amount: 100}
  - name: Just under ten times
    records:
      - {customer_external_id: "peer-{n}", account_external_id: "peer-{n}", amount: 1200, repeat: 50}
      - {at: 1d, amount: 11999}
  - name: A fifth of the group trades at that size
    records:
      - {customer_external_id: "peer-{n}", account_external_id: "peer-{n}", amount: 100, repeat: 50}
      - {at: 1d, customer_external_id: "trader-{n}", account_external_id: "trader-{n}", amount: 12000, repeat: 12}
  - name: An agent is not compared with persons
    customers: {c-1: {segment: agent}}
    records:
      - {customer_external_id: "peer-{n}", account_external_id: "peer-{n}", amount: 100, repeat: 50}
      - {at: 1d, amount: 12000}
  - name: Too few peers to judge
    records:
      - {customer_external_id: "peer-{n}", account_external_id: "peer-{n}", amount: 100, repeat: 48}
      - {at: 1d, amount: 12000}
---
id: outliers.dormant_year
description: A customer who made no payment for a year moves a large total in the week that they return
score: 30
schedule: 0 3 * * 1
lookback: 400d
params: {min_days: 365, min_total: 2000.0, passive_types: [interest, fee]}
# The quiet year must lie within the stored records: their start is not the end of anyone's sleep.
sql: |
  WITH own AS NOT MATERIALIZED (
    SELECT customer, external_id, occurred_at, amount FROM transactions
    WHERE NOT list_contains($passive_types::VARCHAR[], type)
  ), days AS (
    SELECT customer, min(occurred_at) AS returned_at,
      lag(max(occurred_at)) OVER (PARTITION BY customer ORDER BY min(occurred_at)) AS previous_at
    FROM own GROUP BY customer, epoch_ms(occurred_at) // 86400000
  ), woken AS (
    SELECT customer, returned_at, previous_at FROM days JOIN parties ON kind = 'customer' AND ref = customer
    WHERE epoch(returned_at) - $min_days::DOUBLE * 86400 >= epoch(greatest(
      coalesce(previous_at, least(opened_at, first_seen_at), returned_at),
      (SELECT min(occurred_at) FROM transactions)
    ))
  )
  SELECT 'customer' AS subject_type, customer AS subject,
    first(external_id ORDER BY occurred_at, external_id) AS key,
    list(external_id ORDER BY occurred_at, external_id)[:20] AS external_ids,
    sum(amount) AS moved_in_first_week, returned_at, previous_at
  FROM woken JOIN own USING (customer)
  WHERE occurred_at >= returned_at AND occurred_at < returned_at + INTERVAL 168 HOUR
  GROUP BY ALL HAVING sum(amount) >= $min_total
tests:
  - name: After a year of only interest, a small payment and then a large one
    records:
      - {amount: 50}
      - {at: 200d, direction: in, type: interest, amount: 1}
      - {at: 370d, amount: 5}
      - {at: 370d1h, direction: in, amount: 3000, hit: true}
  - name: The customer returns after eleven months
    records:
      - {customer_external_id: other, account_external_id: other}
      - {at: 35d, amount: 50}
      - {at: 370d, direction: in, amount: 3000}
  - name: The customer returns to buy airtime
    records:
      - {amount: 50}
      - {at: 370d, type: airtime, amount: 20}
  - name: An old customer's first payment since the records began, a month ago
    customer: {age_days: 2000}
    records:
      - {customer_external_id: other, account_external_id: other}
      - {at: 30d, amount: 3000}
  - name: An old customer's first payment since the records began, over a year ago
    customer: {age_days: 2000}
    records:
      - {customer_external_id: other, account_external_id: other}
      - {at: 370d, amount: 3000, hit: true}
  - name: A new customer's first payment
    records:
      - {customer_external_id: other, account_external_id: other}
      - {at: 370d, amount: 3000}
---
id: outliers.first_digits
description: Half of a customer's many amounts start with 5 to 9, where Benford's law expects three in ten
severity: low
score: 15
schedule: 0 3 * * 1
lookback: 90d
params: {min_amounts: 100, min_share: 0.5, min_amount: 100.0, min_spread: 10.0}
# The law holds only for amounts that vary widely. A fixed price breaks it, so each amount counts once.
# Among too many, every whole number comes up: hence the test that most are different.
sql: |
  WITH amounts AS (
    SELECT customer, amount::DOUBLE AS amount, left(ltrim(amount::VARCHAR, '0.'), 1) AS digit,
      count(*) AS payments, max(occurred_at) AS latest_at, max_by(external_id, occurred_at) AS external_id
    FROM transactions WHERE amount >= $min_amount GROUP BY ALL
  ), odd AS (
    SELECT customer, count(*) AS different_amounts, avg((digit >= '5')::INTEGER) AS share
    FROM amounts GROUP BY customer
    HAVING different_amounts >= $min_amounts AND share >= $min_share
      AND different_amounts >= 0.8 * sum(payments)
      AND quantile_disc(amount, 0.95) >= $min_spread * quantile_disc(amount, 0.05)
  )
  SELECT 'customer' AS subject_type, customer AS subject,
    date_trunc('quarter', max(latest_at))::DATE AS key,
    list(external_id ORDER BY latest_at DESC, external_id)[:20] AS external_ids,
    different_amounts, round(100 * share, 1) AS percent_starting_5_to_9, 30.1 AS percent_expected
  FROM odd JOIN amounts USING (customer) GROUP BY ALL
tests:
  - name: Amounts picked evenly from the hundreds and the thousands
    records:
      - {amount: "3{n}.50", repeat: 50, every: 10m}
      - {at: 1d, amount: "7{n}0", repeat: 59, every: 10m, hit: last}
  - name: As many amounts, most of which start with a low digit
    records:
      - {amount: "1{n}.50", repeat: 90, every: 10m}
      - {at: 1d, amount: "7{n}0", repeat: 35, every: 10m}
  - name: A shop sells one kind of thing, at prices around 700
    records:
      - {direction: in, amount: "6{n}.50", repeat: 99, every: 10m}
      - {at: 1d, direction: in, amount: "7{n}.25", repeat: 99, every: 10m}
  - name: A school collects two fixed fees
    records:
      - {direction: in, amount: 500, repeat: 60, every: 10m}
      - {at: 1d, direction: in, amount: 9000, repeat: 60, every: 10m}
