# Customers who are talked into paying. Thresholds are examples to tune, not legal advice.
# The two rules share their tallies, while min_amount is the same in both.
id: scams.sent_by_mistake
description: A customer returns money that a stranger sent "by mistake", and the stranger's payment is also taken back
scope: counterparty
severity: high
score: 40
statuses: [completed, pending, failed, reversal]
params: {min_amount: 100.0, min_share: 0.8, within_hours: 72.0, exempt_segments: [agent, merchant, biller]}
features:
  received_3d: &received
    entity: account_counterparty
    agg: sum
    direction: in
    type: transfer
    window: 3d
    rounding: up
    where: txn.type == "transfer" && txn.amount >= params.min_amount
  kept_3d: {<<: *received, net: true}
  returned_3d: {<<: *received, direction: out, net: true}
# Returning a stranger's money is honest, and so is having a mistake reversed. Only both together cost the customer.
when: >-
  features.received_3d >= params.min_amount && features.kept_3d < params.min_amount
  && features.returned_3d >= features.received_3d * double(params.min_share)
  && features.received_3d >= features.returned_3d * double(params.min_share)
  && counterparty.hours_since_first_seen <= params.within_hours
  && !(counterparty.segment in params.exempt_segments)
tests:
  - name: The money is returned, and then the payment is reversed
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {external_id: p, direction: in}
      - {at: 20m}
      - {at: 1d, direction: in, status: reversal, reverses: p, hit: true}
  - name: The reversal is written as money out, with a type of its own
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {external_id: p, direction: in}
      - {at: 20m, amount: 750}
      - {at: 2h, type: reversal, status: reversal, reverses: p, hit: true}
  - name: The payment is reversed before the customer returns it
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {external_id: p, direction: in}
      - {at: 5m, direction: in, status: reversal, reverses: p}
      - {at: 20m, hit: true}
  - name: A pending payment is returned, and then fails
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {external_id: p, direction: in, status: pending}
      - {at: 20m}
      - {at: 1h, external_id: p, direction: in, status: failed, hit: true}
  - name: An honest mistake is returned
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {direction: in}
      - {at: 20m}
  - name: An honest mistake is reversed
    defaults: {counterparty: stranger, amount: 800, direction: in}
    records:
      - {external_id: p}
      - {at: 20m, status: reversal, reverses: p}
  - name: The return is reversed first, so nothing is lost
    defaults: {counterparty: stranger, amount: 800}
    records:
      - {external_id: p, direction: in}
      - {at: 20m, external_id: r}
      - {at: 1h, status: reversal, reverses: r}
      - {at: 2h, direction: in, status: reversal, reverses: p}
  - name: A mix-up between old friends
    defaults: {counterparty: friend, amount: 800}
    records:
      - {amount: 50}
      - {at: 30d, external_id: p, direction: in}
      - {at: 30d1h}
      - {at: 30d2h, direction: in, status: reversal, reverses: p}
---
id: scams.same_payee
description: An account pays the same person again and again within a day, as when each fee is followed by another
scope: account
score: 25
params: {min_payments: 5, min_total: 3000.0, min_amount: 100.0, exempt_segments: [agent, merchant, biller]}
features:
  payments_24h: &payments
    entity: account_counterparty
    agg: count
    direction: out
    type: transfer
    window: 24h
    net: true
    where: txn.type == "transfer" && txn.amount >= params.min_amount
  paid_24h: {<<: *payments, agg: sum}
when: >-
  features.payments_24h >= params.min_payments && features.paid_24h >= params.min_total
  && txn.direction == "out" && txn.type == "transfer" && txn.amount >= params.min_amount
  && !(counterparty.identifier in lists.known_businesses)
  && !(customer.segment in params.exempt_segments) && !(counterparty.segment in params.exempt_segments)
tests:
  - name: Five fees to release a prize
    records:
      - {amount: 600, counterparty: promoter, repeat: 5, every: 2h, hit: last}
  - name: Five small payments
    records:
      - {amount: 599, counterparty: friend, repeat: 5, every: 2h}
  - name: A payment to a relative each day
    records:
      - {amount: 800, counterparty: mother, repeat: 7, every: 1d}
  - name: Five different people are paid
    records:
      - {amount: 600, counterparty: "worker-{n}", repeat: 5, every: 2h}
  - name: A wholesaler is paid for five orders
    counterparty: {segment: merchant}
    records:
      - {amount: 600, counterparty: wholesaler, repeat: 5, every: 2h}
  - name: One of the five was reversed
    defaults: {amount: 800, counterparty: friend}
    records:
      - {external_id: p}
      - {status: reversal, reverses: p}
      - {at: 1h, repeat: 4, every: 1h, features: {payments_24h: 4}}
