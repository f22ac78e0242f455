# Customers who depart from their own habits. Thresholds are examples to tune, not legal advice.
id: behaviour.surge
description: A customer moves many times their usual daily value in one day
score: 25
params: {factor: 10.0, min_total: 10000.0, min_history: 20}
features:
  moved_24h: {entity: customer, agg: sum, window: 24h}
  moved_90d: {entity: customer, agg: sum, window: 90d}
  payments_24h: {entity: customer, agg: count, window: 24h}
  payments_90d: {entity: customer, agg: count, window: 90d}
when: >-
  features.moved_24h >= params.min_total
  && features.payments_90d - features.payments_24h >= params.min_history
  && features.moved_24h >= double(params.factor) * (features.moved_90d - features.moved_24h) / 89.0
tests:
  - name: 12,000 in a day, after months of 1,000 a day
    records:
      - {amount: 1000, repeat: 89, every: 1d}
      - {at: 89d, amount: 6000, repeat: 2, every: 1h, hit: last}
  - name: 12,000 in a day, after months of 1,300 a day
    records:
      - {amount: 1300, repeat: 89, every: 1d}
      - {at: 89d, amount: 6000, repeat: 2, every: 1h}
  - name: Too little history to judge
    records:
      - {amount: 10, repeat: 19, every: 1d}
      - {at: 30d, amount: 12000}
---
id: behaviour.burst
description: Many payments leave one account within ten minutes
scope: account
score: 25
realtime: true
params: {min_payments: 8}
features:
  sent_10m: {entity: account, agg: count, direction: out, window: 10m}
when: features.sent_10m >= params.min_payments && txn.direction == "out"
tests:
  - name: Eight payments a minute apart
    records:
      - {repeat: 8, every: 1m, hit: last}
  - name: Eight payments two minutes apart
    records:
      - {repeat: 8, every: 2m}
---
id: behaviour.record_payment
description: A payment far above the largest that the customer has sent in six months
score: 25
params: {factor: 3.0, min_amount: 5000.0, min_history: 10}
features:
  largest_before: {entity: customer, agg: max, direction: out, window: 180d, exclude_current: true}
  sent_before: {entity: customer, agg: count, direction: out, window: 180d, exclude_current: true}
when: >-
  txn.amount >= params.min_amount && txn.direction == "out" && features.sent_before >= params.min_history
  && txn.amount >= double(params.factor) * features.largest_before
tests:
  - name: Three times the largest so far
    records:
      - {amount: 2000, repeat: 10, every: 7d}
      - {at: 70d, amount: 6000, hit: true, features: {largest_before: 2000}}
  - name: Just under three times
    records:
      - {amount: 2000, repeat: 10, every: 7d}
      - {at: 70d, amount: 5999}
---
id: behaviour.unusual_hour
description: A large payment at an hour of the day when the customer almost never transacts
severity: low
score: 15
params: {min_amount: 2000.0, min_history: 50, max_share: 0.01}
features:
  at_this_hour: {entity: customer, agg: count, window: 90d, hours: same_hour, exclude_current: true}
  at_any_hour: {entity: customer, agg: count, window: 90d, hours: all_hours, exclude_current: true}
when: >-
  txn.amount >= params.min_amount && txn.direction == "out" && features.at_any_hour >= params.min_history
  && double(features.at_this_hour) <= double(params.max_share) * double(features.at_any_hour)
tests:
  - name: At three in the morning, after 50 payments at noon
    records:
      - {repeat: 50, every: 1d}
      - {at: 50d15h, amount: 2000, hit: true, features: {at_this_hour: 0, at_any_hour: 50}}
  - name: At noon again
    records:
      - {repeat: 50, every: 1d}
      - {at: 50d, amount: 2000}
---
id: behaviour.failed_attempts
description: A payment goes through after several failed ones within an hour, as when a balance is guessed
scope: account
score: 20
params: {min_failures: 4}
features:
  failed_1h: {entity: account, agg: count, direction: out, status: failed, window: 1h}
when: features.failed_1h >= params.min_failures && txn.direction == "out"
tests:
  - name: Four failures, then a success
    records:
      - {status: failed, repeat: 4, every: 2m}
      - {at: 10m, hit: true}
  - name: Three failures, then a success
    records:
      - {status: failed, repeat: 3, every: 2m}
      - {at: 10m}
