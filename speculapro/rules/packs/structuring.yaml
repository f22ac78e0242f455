# Amounts shaped to stay out of a report. Thresholds are examples to tune, not legal advice.
id: structuring.split_cash_in
description: Cash deposits, each under the reporting threshold, that together reach it within a day
severity: high
score: 40
params: {threshold: 50000.0}
set_by_law: [threshold]
features:
  cash_in_24h: {entity: customer, agg: sum, direction: in, type: cash_in, window: 24h, rounding: up}
  largest_24h: {entity: customer, agg: max, direction: in, type: cash_in, window: 24h, rounding: up}
when: >-
  features.cash_in_24h >= params.threshold && features.largest_24h < params.threshold
  && txn.type == "cash_in" && txn.direction == "in"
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
---
id: structuring.split_cash_out
description: Cash withdrawals, each under the reporting threshold, that together reach it within three days
severity: high
score: 40
params: {threshold: 50000.0}
set_by_law: [threshold]
features:
  cash_out_3d: {entity: customer, agg: sum, direction: out, type: cash_out, window: 3d, rounding: up}
  largest_3d: {entity: customer, agg: max, direction: out, type: cash_out, window: 3d, rounding: up}
when: >-
  features.cash_out_3d >= params.threshold && features.largest_3d < params.threshold
  && txn.type == "cash_out" && txn.direction == "out"
tests:
  - name: A withdrawal on each of three days
    records:
      - {type: cash_out, amount: 17000, repeat: 3, every: 1d, hit: last}
  - name: The same withdrawals two days apart
    records:
      - {type: cash_out, amount: 17000, repeat: 3, every: 2d}
---
id: structuring.just_under
description: Several payments in a week that each stop just short of the reporting threshold
severity: high
score: 35
params: {threshold: 50000.0, floor: 45000.0, min_payments: 3}
set_by_law: [threshold]
features:
  just_under_7d:
    entity: customer
    agg: count
    window: 7d
    where: txn.amount >= params.floor && txn.amount < params.threshold
when: >-
  features.just_under_7d >= params.min_payments
  && txn.amount >= params.floor && txn.amount < params.threshold
tests:
  - name: Three payments of 49,500
    records:
      - {amount: 49500, repeat: 3, every: 2d, hit: last}
  - name: Only two are inside the band
    records:
      - {amount: 44999}
      - {at: 1d, amount: 50000}
      - {at: 2d, amount: 49500, repeat: 2, every: 1d, features: {just_under_7d: 2}}
---
id: structuring.round_amounts
description: Repeated large payments in round thousands within a week
severity: low
score: 15
params: {multiple: 1000, min_amount: 5000.0, min_payments: 4}
features:
  round_7d:
    entity: customer
    agg: count
    window: 7d
    where: >-
      txn.amount >= params.min_amount
      && txn.amount == double(int(txn.amount)) && int(txn.amount) % int(params.multiple) == 0
when: >-
  features.round_7d >= params.min_payments && txn.amount >= params.min_amount
  && txn.amount == double(int(txn.amount)) && int(txn.amount) % int(params.multiple) == 0
tests:
  - name: Four payments of 6,000
    records:
      - {amount: 6000, repeat: 4, every: 1d, hit: last}
  - name: The fourth is not round
    records:
      - {amount: 6000, repeat: 3, every: 1d}
      - {at: 3d, amount: 6000.50, features: {round_7d: 3}}
---
id: structuring.agent_deposit_splitting
description: An agent enters one customer's deposit as several small ones, which earns more commission
scope: counterparty
score: 25
params: {min_deposits: 4, max_amount: 2000.0}
features:
  deposits_1h: {entity: account_counterparty, agg: count, direction: in, type: cash_in, window: 1h}
  largest_1h: {entity: account_counterparty, agg: max, direction: in, type: cash_in, window: 1h}
when: >-
  features.deposits_1h >= params.min_deposits && features.largest_1h <= params.max_amount
  && txn.type == "cash_in" && txn.direction == "in"
tests:
  - name: Four deposits at one agent in a quarter of an hour
    records:
      - {direction: in, type: cash_in, amount: 500, counterparty: agent-7, repeat: 4, every: 5m, hit: last}
  - name: Four deposits at different agents
    records:
      - {direction: in, type: cash_in, amount: 500, counterparty: "agent-{n}", repeat: 4, every: 5m}
