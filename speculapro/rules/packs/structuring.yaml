# Amounts shaped to stay out of a report. Thresholds are examples to tune, not legal advice.
# What failed, or was reversed or blocked, is left out.
id: structuring.split_cash_in
description: Cash deposits, each under the reporting threshold, that together reach it within a day
severity: high
score: 40
params: {threshold: 50000.0, min_deposits: 2, exempt_segments: [agent, merchant, biller]}
set_by_law: [threshold]
features:
  cash_in_24h: {entity: customer, agg: sum, direction: in, type: cash_in, window: 24h, rounding: up, net: true}
  deposits_24h: {entity: customer, agg: count, direction: in, type: cash_in, window: 24h, rounding: up, net: true}
  largest_24h: {entity: customer, agg: max, direction: in, type: cash_in, window: 24h, rounding: up}
  reported_24h:
    entity: customer
    agg: sum
    direction: in
    type: cash_in
    window: 24h
    rounding: up
    net: true
    where: txn.amount >= params.threshold
# A deposit that is large enough to be reported is taken off the total, so it neither adds to the others nor
# hides them. Where records have dates but no times, the rounded window also holds yesterday: hence the hours.
when: >-
  features.cash_in_24h >= params.threshold && txn.type == "cash_in" && txn.direction == "in"
  && (features.largest_24h < params.threshold ? true
  : features.cash_in_24h - features.reported_24h >= params.threshold && txn.amount < params.threshold)
  && features.deposits_24h >= params.min_deposits && customer.hours_since_last_txn < 24.0
  && !(customer.segment in params.exempt_segments)
tests:
  - name: The third deposit reaches the threshold
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 20000, repeat: 2, every: 3h}
      - {at: 6h, amount: 10000, hit: true, features: {cash_in_24h: 50000}}
  - name: Three deposits fall a cent short
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 20000, repeat: 2, every: 3h}
      - {at: 6h, amount: 9999.99}
  - name: A deposit that is itself reported hides nothing
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 50000}
      - {at: 1h, amount: 100}
  - name: A reported deposit does not cover for those that follow
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 60000}
      - {at: 1h, amount: 25000, repeat: 2, every: 1h, hit: last}
  - name: Two deposits a minute less than a day apart
    defaults: {direction: in, type: cash_in}
    records:
      - {at: 30m, amount: 30000, repeat: 2, every: 23h59m, hit: last}
  - name: Deposits on two days, in a file without times
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 30000, repeat: 2, every: 1d}
  - name: An agent buys float twice
    customer: {segment: agent}
    records:
      - {direction: in, type: cash_in, amount: 30000, repeat: 2, every: 4h}
  - name: A deposit is reversed and keyed again
    defaults: {direction: in, type: cash_in}
    records:
      - {external_id: d, amount: 30000}
      - {at: 5m, status: reversal, reverses: d, amount: 30000}
      - {at: 10m, amount: 30000, features: {cash_in_24h: 30000}}
  - name: A large deposit is reversed, and made again in halves
    defaults: {direction: in, type: cash_in}
    records:
      - {external_id: d, amount: 60000}
      - {at: 5m, status: reversal, reverses: d, amount: 60000}
      - {at: 10m, amount: 30000, repeat: 2, hit: last, features: {largest_24h: 60000, reported_24h: 0}}
  - name: A large pending deposit settles as one of the halves
    defaults: {direction: in, type: cash_in}
    records:
      - {external_id: d, status: pending, amount: 60000}
      - {at: 5m, external_id: d, amount: 30000}
      - {at: 10m, amount: 30000, hit: true}
  - name: A small reversal does not make a reported deposit look split
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 50000}
      - {at: 5m, external_id: d, amount: 100}
      - {status: reversal, reverses: d, amount: 100}
      - {at: 10m, amount: 100}
---
id: structuring.split_cash_out
description: Cash withdrawals, each under the reporting threshold, that together reach it within three days
severity: high
score: 40
params: {threshold: 50000.0, min_withdrawals: 3, min_in_a_day: 2, exempt_segments: [agent, merchant, biller]}
set_by_law: [threshold]
features:
  cash_out_3d: {entity: customer, agg: sum, direction: out, type: cash_out, window: 3d, net: true}
  withdrawals_3d: {entity: customer, agg: count, direction: out, type: cash_out, window: 3d, net: true}
  withdrawals_24h: {entity: customer, agg: count, direction: out, type: cash_out, window: 24h, net: true}
  largest_3d: {entity: customer, agg: max, direction: out, type: cash_out, window: 3d}
  reported_3d:
    entity: customer
    agg: sum
    direction: out
    type: cash_out
    window: 3d
    net: true
    where: txn.amount >= params.threshold
# A withdrawal that is large enough to be reported is taken off the total. Two on different days are no pattern.
when: >-
  features.cash_out_3d >= params.threshold && txn.type == "cash_out" && txn.direction == "out"
  && (features.largest_3d < params.threshold ? true
  : features.cash_out_3d - features.reported_3d >= params.threshold && txn.amount < params.threshold)
  && (features.withdrawals_3d >= params.min_withdrawals || features.withdrawals_24h >= params.min_in_a_day)
  && !(customer.segment in params.exempt_segments)
tests:
  - name: A withdrawal on each of three days
    records:
      - {type: cash_out, amount: 17000, repeat: 3, every: 1d, hit: last}
  - name: The same withdrawals two days apart
    records:
      - {type: cash_out, amount: 17000, repeat: 3, every: 2d}
  - name: Two withdrawals in a day
    records:
      - {type: cash_out, amount: 30000, repeat: 2, every: 4h, hit: last}
  - name: Two withdrawals on different days
    records:
      - {type: cash_out, amount: 30000, repeat: 2, every: 1d}
  - name: A merchant draws each day's takings
    customer: {segment: merchant}
    records:
      - {type: cash_out, amount: 17000, repeat: 3, every: 1d}
  - name: A withdrawal fails and is made again
    defaults: {type: cash_out}
    records:
      - {external_id: w, status: pending, amount: 30000}
      - {at: 5m, external_id: w, status: failed, amount: 30000}
      - {at: 10m, amount: 30000, features: {cash_out_3d: 30000}}
  - name: A large withdrawal fails, and is made again in halves
    defaults: {type: cash_out}
    records:
      - {external_id: w, status: pending, amount: 60000}
      - {at: 5m, external_id: w, status: failed, amount: 60000}
      - {at: 10m, amount: 30000, repeat: 2, hit: last}
---
id: structuring.just_under
description: Several payments in a week that each stop just short of the reporting threshold
severity: high
score: 35
params: {threshold: 50000.0, floor: 45000.0, min_payments: 3, exempt_segments: [agent, merchant, biller]}
set_by_law: [threshold]
features:
  just_under_7d:
    entity: customer
    agg: count
    window: 7d
    net: true
    where: txn.amount >= params.floor && txn.amount < params.threshold
when: >-
  features.just_under_7d >= params.min_payments
  && txn.amount >= params.floor && txn.amount < params.threshold
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Three payments of 49,500
    records:
      - {amount: 49500, repeat: 3, every: 2d, hit: last}
  - name: Only two are inside the band
    records:
      - {amount: 44999}
      - {at: 1d, amount: 50000}
      - {at: 2d, amount: 49500, repeat: 2, every: 1d, features: {just_under_7d: 2}}
  - name: A biller's daily settlement
    customer: {segment: biller}
    records:
      - {amount: 47000, repeat: 3, every: 1d}
  - name: One of the three was reversed
    records:
      - {external_id: p, amount: 49500}
      - {status: reversal, reverses: p, amount: 49500}
      - {at: 1d, amount: 49500, repeat: 2, every: 1d, features: {just_under_7d: 2}}
---
id: structuring.round_amounts
description: Repeated large payments in round thousands within a week
severity: low
score: 15
params: {multiple: 1000, min_amount: 5000.0, min_payments: 4, exempt_segments: [agent, merchant, biller]}
features:
  round_7d:
    entity: customer
    agg: count
    window: 7d
    net: true
    where: >-
      txn.amount >= params.min_amount
      && txn.amount == double(int(txn.amount)) && int(txn.amount) % int(params.multiple) == 0
when: >-
  features.round_7d >= params.min_payments && txn.amount >= params.min_amount
  && txn.amount == double(int(txn.amount)) && int(txn.amount) % int(params.multiple) == 0
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Four payments of 6,000
    records:
      - {amount: 6000, repeat: 4, every: 1d, hit: last}
  - name: The fourth is not round
    records:
      - {amount: 6000, repeat: 3, every: 1d}
      - {at: 3d, amount: 6000.50, features: {round_7d: 3}}
  - name: An agent buys float in round sums
    customer: {segment: agent}
    records:
      - {direction: in, amount: 6000, repeat: 4, every: 1d}
  - name: One of the four failed
    records:
      - {external_id: p, status: pending, amount: 6000}
      - {external_id: p, status: failed, amount: 6000}
      - {at: 1d, amount: 6000, repeat: 3, every: 1d, features: {round_7d: 3}}
---
id: structuring.agent_deposit_splitting
description: An agent enters one customer's deposit as several small ones, which earns more commission
scope: counterparty
score: 25
params: {min_deposits: 4, max_amount: 2000.0, exempt_segments: [agent, merchant, biller]}
features:
  deposits_1h:
    entity: account_counterparty
    agg: count
    direction: in
    type: cash_in
    window: 1h
    net: true
    where: txn.amount <= params.max_amount
when: >-
  features.deposits_1h >= params.min_deposits && txn.amount <= params.max_amount
  && txn.type == "cash_in" && txn.direction == "in"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Four deposits at one agent in a quarter of an hour
    records:
      - {direction: in, type: cash_in, amount: 500, counterparty: agent-7, repeat: 4, every: 5m, hit: last}
  - name: Four deposits at different agents
    records:
      - {direction: in, type: cash_in, amount: 500, counterparty: "agent-{n}", repeat: 4, every: 5m}
  - name: A merchant empties its till at the agent next door
    customer: {segment: merchant}
    records:
      - {direction: in, type: cash_in, amount: 500, counterparty: agent-7, repeat: 4, every: 15m}
  - name: One of the four was reversed
    defaults: {direction: in, type: cash_in, amount: 500, counterparty: agent-7}
    records:
      - {external_id: d}
      - {status: reversal, reverses: d}
      - {at: 5m, repeat: 3, every: 5m, features: {deposits_1h: 3}}
  - name: The whole deposit is reversed, and entered again in four
    defaults: {direction: in, type: cash_in, counterparty: agent-7}
    records:
      - {external_id: d, amount: 4000}
      - {status: reversal, reverses: d, amount: 4000}
      - {at: 5m, amount: 1000, repeat: 4, every: 2m, hit: last}
---
id: structuring.like_amounts
description: Many payments of about the same amount go one way within two days
score: 20
params: {min_payments: 5, min_amount: 1000.0, nearest: 100.0, exempt_segments: [agent, merchant, biller]}
features:
  alike_48h:
    by: [customer.external_id, txn.direction, int(txn.amount / double(params.nearest) + 0.5)]
    agg: count
    window: 48h
    net: true
    where: txn.amount >= params.min_amount
when: >-
  features.alike_48h >= params.min_payments && txn.amount >= params.min_amount
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Five deposits near 3,000, with another among them
    defaults: {direction: in, type: cash_in}
    records:
      - {amount: 2980, repeat: 2, every: 3h}
      - {at: 5h, amount: 7000}
      - {at: 1d, amount: 3000, repeat: 2, every: 3h}
      - {at: 1d5h, amount: 3040, hit: true}
  - name: The fifth is of another size
    records:
      - {amount: 3000, repeat: 4, every: 3h}
      - {at: 1d, amount: 3100, features: {alike_48h: 1}}
  - name: Three come in, and three go out
    records:
      - {direction: in, amount: 3000, repeat: 3, every: 1h}
      - {at: 4h, amount: 3000, repeat: 3, every: 1h}
  - name: A trader saves the same sum every day
    records:
      - {direction: in, type: cash_in, amount: 1000, repeat: 10, every: 1d}
  - name: A merchant pays five equal wages
    customer: {segment: merchant}
    records:
      - {amount: 1800, counterparty: "staff-{n}", repeat: 5}
  - name: One of the five was reversed
    records:
      - {external_id: p, amount: 3000}
      - {status: reversal, reverses: p, amount: 3000}
      - {at: 1h, amount: 3000, repeat: 4, every: 1h, features: {alike_48h: 4}}
