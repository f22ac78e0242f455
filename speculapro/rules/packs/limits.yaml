# Limits by KYC level. Thresholds are examples to tune, not legal advice.
# A customer whose kyc_level is not a key of `limits` has no limit. What was undone uses none of it.
id: limits.daily
description: Money sent in one calendar day passes the limit for the customer's KYC level
score: 20
params:
  limits: {tier1: 3000.0, tier2: 15000.0, tier3: 25000.0}
  exempt_segments: [agent, merchant, biller]
set_by_law: [limits]
features:
  sent_today: {entity: customer, agg: sum, direction: out, window: today, net: true}
when: >-
  txn.direction == "out" && customer.kyc_level in params.limits
  && features.sent_today > params.limits[customer.kyc_level]
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Reaching the limit is allowed, and a cent more is not
    customer: {kyc_level: tier1}
    records:
      - {amount: 1000, repeat: 3, every: 4h}
      - {amount: 0.01, hit: true}
  - name: The total starts again with the next day
    customer: {kyc_level: tier1}
    records:
      - {amount: 1000, repeat: 3, every: 4h}
      - {at: 12h, amount: 1000, features: {sent_today: 1000}}
  - name: A higher level has a higher limit
    customer: {kyc_level: tier2}
    records:
      - {amount: 3001}
  - name: The limits are a person's
    customer: {kyc_level: tier1, segment: agent}
    records:
      - {amount: 3001}
  - name: A payment that is reversed gives its room back
    customer: {kyc_level: tier1}
    records:
      - {external_id: p, amount: 5000, hit: true}
      - {at: 5m, status: reversal, reverses: p, amount: 5000}
      - {at: 10m, amount: 10, features: {sent_today: 10}}
  - name: A pending payment settles over the limit
    customer: {kyc_level: tier1}
    records:
      - {external_id: p, status: pending, amount: 1}
      - {at: 5m, external_id: p, amount: 3001, hit: true}
---
id: limits.weekly
description: Money sent in one week from Monday passes the limit for the customer's KYC level
score: 20
params:
  limits: {tier1: 9000.0, tier2: 45000.0, tier3: 100000.0}
  exempt_segments: [agent, merchant, biller]
set_by_law: [limits]
features:
  sent_this_week: {entity: customer, agg: sum, direction: out, window: this_week, net: true}
when: >-
  txn.direction == "out" && customer.kyc_level in params.limits
  && features.sent_this_week > params.limits[customer.kyc_level]
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Reaching the limit is allowed, and a cent more is not
    customer: {kyc_level: tier1}
    records:
      - {amount: 3000, repeat: 3, every: 3d}
      - {amount: 0.01, hit: true}
  - name: The total starts again with the next week
    customer: {kyc_level: tier1}
    records:
      - {amount: 3000, repeat: 3, every: 3d}
      - {at: 7d, amount: 3000, features: {sent_this_week: 3000}}
  - name: A higher level has a higher limit
    customer: {kyc_level: tier2}
    records:
      - {amount: 9001}
  - name: The limits are a person's
    customer: {kyc_level: tier1, segment: agent}
    records:
      - {amount: 9001}
  - name: A payment that fails later gives its room back
    customer: {kyc_level: tier1}
    records:
      - {external_id: p, status: pending, amount: 8000}
      - {at: 1d, external_id: p, status: failed, amount: 8000}
      - {at: 2d, amount: 2000, features: {sent_this_week: 2000}}
---
id: limits.monthly
description: Money sent in one calendar month passes the limit for the customer's KYC level
score: 20
params:
  limits: {tier1: 18000.0, tier2: 120000.0, tier3: 300000.0}
  exempt_segments: [agent, merchant, biller]
set_by_law: [limits]
features:
  sent_this_month: {entity: customer, agg: sum, direction: out, window: this_month, net: true}
when: >-
  txn.direction == "out" && customer.kyc_level in params.limits
  && features.sent_this_month > params.limits[customer.kyc_level]
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Reaching the limit is allowed, and a cent more is not
    customer: {kyc_level: tier1}
    records:
      - {amount: 6000, repeat: 3, every: 10d}
      - {amount: 0.01, hit: true}
  - name: The total starts again with the next month
    customer: {kyc_level: tier1}
    records:
      - {amount: 6000, repeat: 3, every: 10d}
      - {at: 27d, amount: 6000, features: {sent_this_month: 6000}}
  - name: A higher level has a higher limit
    customer: {kyc_level: tier2}
    records:
      - {amount: 18001}
  - name: The limits are a person's
    customer: {kyc_level: tier1, segment: agent}
    records:
      - {amount: 18001}
  - name: A part that is reversed gives back that much
    customer: {kyc_level: tier1}
    records:
      - {external_id: p, amount: 18000}
      - {at: 2d, status: reversal, reverses: p, amount: 3000}
      - {at: 3d, amount: 3000, features: {sent_this_month: 18000}}
      - {amount: 0.01, hit: true}
