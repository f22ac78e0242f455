# Customers who depart from their own habits. Thresholds are examples to tune, not legal advice.
id: behaviour.surge
description: In one day a customer moves many times their usual day, and many times their usual payment
score: 25
params: {factor: 10.0, min_total: 10000.0, min_history: 20, exempt_segments: [agent, merchant, biller]}
features:
  moved_24h: {entity: customer, agg: sum, window: 24h, net: true}
  moved_7d: {entity: customer, agg: sum, window: 7d, net: true}
  moved_90d: {entity: customer, agg: sum, window: 90d, net: true}
  payments_24h: {entity: customer, agg: count, window: 24h, net: true}
  payments_7d: {entity: customer, agg: count, window: 7d, net: true}
  payments_90d: {entity: customer, agg: count, window: 90d, net: true}
  usual_payment: {entity: customer, agg: avg, window: 90d, net: true, exclude_current: true}
# The average day of 90 is too low a measure by itself. A salary is 30 times it, hence the average payment.
# It also takes the days before the first record for quiet ones, hence the last week, which must be whole.
when: >-
  features.moved_24h >= params.min_total
  && features.moved_24h >= double(params.factor) * (features.moved_90d - features.moved_24h) / 89.0
  && features.moved_24h >= double(params.factor) * (features.moved_7d - features.moved_24h) / 6.0
  && features.moved_24h >= double(params.factor) * features.usual_payment
  && features.payments_90d - features.payments_24h >= params.min_history
  && features.payments_90d > features.payments_7d
  && !(customer.segment in params.exempt_segments)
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
  - name: A salary comes, as it did in the last two months
    records:
      - {direction: in, amount: 20000}
      - {at: 1d, amount: 2000, repeat: 10, every: 2d}
      - {at: 30d, direction: in, amount: 20000}
      - {at: 31d, amount: 2000, repeat: 10, every: 2d}
      - {at: 60d, direction: in, amount: 20000}
  - name: A trader moves 12,000 a day from the first record on
    records:
      - {amount: 1000, repeat: 120, every: 2h}
  - name: A biller's due date
    customer: {segment: biller}
    records:
      - {direction: in, amount: 100, repeat: 25, every: 1d}
      - {at: 25d, direction: in, amount: 12000}
  - name: An agent buys float
    customer: {segment: agent}
    records:
      - {amount: 100, repeat: 25, every: 1d}
      - {at: 25d, direction: in, amount: 12000}
---
id: behaviour.burst
description: Many payments leave one account within ten minutes
scope: account
score: 25
realtime: true
params: {min_payments: 8, exempt_segments: [agent, merchant, biller]}
features:
  sent_10m: {entity: account, agg: count, direction: out, window: 10m}
when: >-
  features.sent_10m >= params.min_payments && txn.direction == "out" && txn.type != "cash_in"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Eight payments a minute apart
    records:
      - {repeat: 8, every: 1m, hit: last}
  - name: Eight payments two minutes apart
    records:
      - {repeat: 8, every: 2m}
  - name: Eight customers deposit cash at an agent that was never imported
    records:
      - {type: cash_in, repeat: 8, every: 1m}
  - name: An agent sells airtime to a queue
    customer: {segment: agent}
    records:
      - {type: airtime, repeat: 8, every: 1m}
---
id: behaviour.record_payment
description: A payment far above the largest that the customer has sent in six months
score: 25
params: {factor: 3.0, min_amount: 5000.0, min_history: 10, exempt_segments: [agent, merchant, biller]}
features:
  largest_before: {entity: customer, agg: max, direction: out, window: 180d, exclude_current: true}
  sent_before: {entity: customer, agg: count, direction: out, window: 180d, exclude_current: true}
when: >-
  txn.amount >= params.min_amount && txn.direction == "out" && features.sent_before >= params.min_history
  && txn.amount >= double(params.factor) * features.largest_before
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Three times the largest so far
    records:
      - {amount: 2000, repeat: 10, every: 7d}
      - {at: 70d, amount: 6000, hit: true, features: {largest_before: 2000}}
  - name: Just under three times
    records:
      - {amount: 2000, repeat: 10, every: 7d}
      - {at: 70d, amount: 5999}
  - name: A merchant pays a supplier
    customer: {segment: merchant}
    records:
      - {amount: 2000, repeat: 10, every: 7d}
      - {at: 70d, amount: 6000}
---
id: behaviour.unusual_hour
description: A large payment at an hour of the day when the customer almost never transacts
severity: low
score: 15
params: {min_amount: 2000.0, min_history: 50, max_share: 0.01, exempt_segments: [agent, merchant, biller]}
features:
  at_this_hour: {entity: customer, agg: count, window: 90d, hours: same_hour, exclude_current: true}
  at_any_hour: {entity: customer, agg: count, window: 90d, hours: all_hours, exclude_current: true}
when: >-
  txn.amount >= params.min_amount && txn.direction == "out" && features.at_any_hour >= params.min_history
  && double(features.at_this_hour) <= double(params.max_share) * double(features.at_any_hour)
  && !(customer.segment in params.exempt_segments)
tests:
  - name: At three in the morning, after 50 payments at noon
    records:
      - {repeat: 50, every: 1d}
      - {at: 50d15h, amount: 2000, hit: true, features: {at_this_hour: 0, at_any_hour: 50}}
  - name: At noon again
    records:
      - {repeat: 50, every: 1d}
      - {at: 50d, amount: 2000}
  - name: An agent stays open late
    customer: {segment: agent}
    records:
      - {repeat: 50, every: 1d}
      - {at: 50d9h, amount: 2000}
---
id: behaviour.failed_attempts
description: A payment goes through after several failed ones within an hour, as when a balance is guessed
scope: account
score: 20
params: {min_failures: 4, exempt_segments: [agent, merchant, biller]}
features:
  failed_1h: {entity: account, agg: count, direction: out, status: failed, window: 1h}
when: >-
  features.failed_1h >= params.min_failures && txn.direction == "out"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Four failures, then a success
    records:
      - {status: failed, repeat: 4, every: 2m}
      - {at: 10m, hit: true}
  - name: Three failures, then a success
    records:
      - {status: failed, repeat: 3, every: 2m}
      - {at: 10m}
  - name: An agent runs out of float, and gets more
    customer: {segment: agent}
    records:
      - {status: failed, repeat: 4, every: 2m}
      - {at: 10m}
