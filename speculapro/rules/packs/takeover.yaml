# Someone else in control of a customer's account. Thresholds are examples to tune, not legal advice.
id: takeover.sim_swap
description: Money leaves soon after the customer's SIM was swapped
severity: critical
action: review
score: 60
realtime: true
params: {within_hours: 48.0, min_amount: 500.0}
when: >-
  has(customer.hours_since.sim_swap) && customer.hours_since.sim_swap <= params.within_hours
  && txn.direction == "out" && txn.amount >= params.min_amount
tests:
  - name: A transfer two hours after the swap
    records:
      - {direction: event, type: sim_swap}
      - {at: 2h, amount: 900, hit: true}
  - name: A transfer before the swap, and one 49 hours after
    records:
      - {amount: 900}
      - {at: 1h, direction: event, type: sim_swap}
      - {at: 50h, amount: 900}
  - name: An agent's SIM is swapped
    customer: {segment: agent}
    records:
      - {direction: event, type: sim_swap}
      - {at: 2h, type: cash_in, amount: 900, hit: true}
---
id: takeover.failed_otps
description: Money leaves after several wrong one-time passwords within 15 minutes
severity: high
action: review
score: 45
realtime: true
params: {min_failures: 3}
features:
  failed_otps_15m: {entity: customer, agg: count, direction: event, type: otp_failed, window: 15m}
when: features.failed_otps_15m >= params.min_failures && txn.direction == "out"
tests:
  - name: Three wrong codes, then a transfer
    records:
      - {direction: event, type: otp_failed, repeat: 3, every: 1m}
      - {at: 5m, hit: true}
  - name: Two wrong codes, then a transfer
    records:
      - {direction: event, type: otp_failed, repeat: 2, every: 1m}
      - {at: 5m}
---
id: takeover.pin_reset
description: A payment to a new recipient soon after the customer's PIN was reset
severity: high
action: review
score: 40
realtime: true
params: {within_hours: 24.0, min_amount: 1000.0}
when: >-
  has(customer.hours_since.pin_reset) && customer.hours_since.pin_reset <= params.within_hours
  && counterparty.is_new_for_customer && txn.direction == "out" && txn.amount >= params.min_amount
tests:
  - name: A stranger is paid an hour after the reset
    records:
      - {direction: event, type: pin_reset}
      - {at: 1h, amount: 1500, counterparty: stranger, hit: true}
  - name: The landlord is paid, as last month
    records:
      - {amount: 1500, counterparty: landlord}
      - {at: 30d, direction: event, type: pin_reset}
      - {at: 30d1h, amount: 1500, counterparty: landlord}
---
id: takeover.new_device
description: An existing customer sends a large payment to a new recipient from a device first seen in the last day
severity: high
action: review
score: 40
realtime: true
params: {min_amount: 2000.0, within_hours: 24.0}
features:
  payments_180d: {entity: customer, agg: count, direction: out, window: 180d}
  payments_48h: {entity: customer, agg: count, direction: out, window: 48h}
# Money in seldom names the customer's device, so only an earlier payment out shows that they had another.
when: >-
  txn.amount >= params.min_amount && txn.direction == "out" && counterparty.is_new_for_customer
  && txn.has_device && device.hours_since_first_seen <= params.within_hours
  && features.payments_180d > features.payments_48h
tests:
  - name: A small test payment from a new phone, then a large one
    records:
      - {device_fingerprint: old-phone}
      - {at: 10d, device_fingerprint: new-phone, amount: 5, counterparty: shop}
      - {at: 10d5m, device_fingerprint: new-phone, amount: 3000, counterparty: stranger, hit: true}
  - name: The same payment from the usual phone
    records:
      - {device_fingerprint: old-phone}
      - {at: 10d, device_fingerprint: old-phone, amount: 3000, counterparty: stranger}
  - name: The first payment of one who has only been paid
    records:
      - {direction: in, amount: 3000}
      - {at: 10d, device_fingerprint: phone, amount: 3000, counterparty: bank}
  - name: A new customer's every device is new
    records:
      - {device_fingerprint: phone}
      - {at: 1h, device_fingerprint: phone, amount: 3000, counterparty: stranger}
---
id: takeover.shared_device
description: One device is used by several customers within a week
severity: high
score: 35
params: {min_customers: 4}
features:
  customers_7d: {entity: device, agg: distinct_customers, window: 7d}
when: features.customers_7d >= params.min_customers
tests:
  - name: Four customers on one phone
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", device_fingerprint: phone}
    records:
      - {repeat: 4, every: 1d, hit: last}
  - name: A family of three on one phone
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", device_fingerprint: phone}
    records:
      - {repeat: 3, every: 1d}
---
id: takeover.impossible_travel
description: Two transactions too far apart for the time between them
severity: high
action: review
score: 45
realtime: true
params: {max_kmh: 900.0, min_km: 300.0}
when: txn.kmh_from_last > params.max_kmh && txn.km_from_last >= params.min_km
tests:
  - name: Accra, then London an hour later
    records:
      - {location: {lat: 5.6, lon: -0.19}}
      - {at: 1h, location: {lat: 51.5, lon: -0.13}, hit: true}
  - name: Accra, then London after a flight
    records:
      - {location: {lat: 5.6, lon: -0.19}}
      - {at: 7h, location: {lat: 51.5, lon: -0.13}}
  - name: A position that jumps across town
    records:
      - {location: {lat: 5.6, lon: -0.19}}
      - {at: 1m, location: {lat: 5.8, lon: -0.19}}
---
id: takeover.new_country
description: An existing customer sends a large payment from a new country and a new network
score: 25
params: {min_amount: 2000.0}
when: >-
  txn.country_is_new && txn.ip_is_new && customer.has_previous_txn
  && txn.direction == "out" && txn.amount >= params.min_amount
tests:
  - name: A first payment from abroad
    records:
      - {country: GH, ip: 203.0.113.7}
      - {at: 5d, country: FR, ip: 198.51.100.9, amount: 2500, hit: true}
  - name: A new network at home
    records:
      - {country: GH, ip: 203.0.113.7}
      - {at: 5d, country: GH, ip: 198.51.100.9, amount: 2500}
---
id: takeover.drained_balance
description: Money that was at rest leaves to someone new, until nothing is left
severity: high
score: 40
params: {min_amount: 100.0, max_left: 0.0, business_segments: [agent, merchant, biller]}
features:
  sent_24h: {entity: customer, agg: sum, direction: out, window: 24h, net: true}
  received_48h: {entity: customer, agg: sum, direction: in, window: 48h, net: true}
  largest_before: {entity: customer, agg: max, direction: out, window: 180d, exclude_current: true}
# It reads the attribute `balance`, which is after the payment, and `balance_before` if there is one. Some
# systems write 0 for a balance that they do not know: one that could not have paid was not drained.
# Many people empty a wallet as a habit, or as soon as they are sent money: hence the features.
# A business runs its balance down, and a person draws cash, so for those it takes a change of device too.
when: >-
  has(txn.attributes.balance) && txn.direction == "out" && features.sent_24h >= params.min_amount
  && double(txn.attributes.balance) <= params.max_left && double(txn.attributes.balance) >= 0.0
  && (!has(txn.attributes.balance_before) || txn.original_amount <= double(txn.attributes.balance_before))
  && features.sent_24h > features.largest_before && features.sent_24h > 2.0 * features.received_48h
  && counterparty.hours_since_first_seen < 24.0
  && (customer.segment in params.business_segments || txn.has_device && txn.type in ["cash_in", "cash_out"]
  ? txn.has_device && device.hours_since_first_seen < 24.0 && features.largest_before > 0.0 : true)
tests:
  - name: Savings go to a stranger
    records:
      - {amount: 40, counterparty: shop, attributes: {balance: 2600}}
      - {at: 9d, amount: 2600, counterparty: stranger, attributes: {balance: 0}, hit: true}
  - name: They go in two parts
    records:
      - {amount: 2550, counterparty: stranger, attributes: {balance: 50}}
      - {at: 3m, amount: 50, counterparty: stranger, attributes: {balance: 0}, hit: true}
  - name: They go to the usual agent
    records:
      - {type: cash_out, amount: 40, counterparty: agent-1}
      - {at: 9d, type: cash_out, amount: 2600, counterparty: agent-1, attributes: {balance: 0}}
  - name: They are drawn in cash, with another phone
    records:
      - {amount: 40, device_fingerprint: own}
      - {at: 9d, type: cash_out, amount: 2600, device_fingerprint: other, attributes: {balance: 0}, hit: true}
  - name: They are drawn in cash, with the customer's phone
    records:
      - {amount: 40, device_fingerprint: own}
      - {at: 9d, type: cash_out, amount: 2600, device_fingerprint: own, attributes: {balance: 0}}
  - name: An agent runs out of float
    customer: {segment: agent}
    records:
      - {type: cash_in, amount: 900, counterparty: passer-by, attributes: {balance: 0}}
  - name: An agent's float is sent away from another phone
    customer: {segment: agent}
    records:
      - {type: cash_in, amount: 200, device_fingerprint: own}
      - {at: 9d, amount: 8000, device_fingerprint: other, attributes: {balance: 0}, hit: true}
  - name: Some is left
    records:
      - {amount: 2500, counterparty: stranger, attributes: {balance: 100}}
  - name: Money from home is taken out at once
    records:
      - {direction: in, amount: 800, counterparty: sister}
      - {at: 1h, type: cash_out, amount: 820, counterparty: agent-1, attributes: {balance: 0}}
  - name: The wallet is emptied every month
    records:
      - {amount: 900, counterparty: agent-1}
      - {at: 30d, amount: 850, counterparty: agent-2, attributes: {balance: 0}}
  - name: The system did not know the balance
    records:
      - {amount: 900, counterparty: stranger, attributes: {balance_before: 0, balance: 0}}
---
id: takeover.repeated_sim_swaps
description: The customer's SIM is swapped several times within a month, whether or not money moves
severity: high
score: 40
events: [sim_swap]
params: {min_swaps: 3}
features:
  swaps_30d: {entity: customer, agg: count, direction: event, type: sim_swap, window: 30d}
when: features.swaps_30d >= params.min_swaps
tests:
  - name: Three swaps in ten days, and a payment that adds no hit
    records:
      - {direction: event, type: sim_swap, repeat: 3, every: 5d, hit: last}
      - {at: 11d}
  - name: A lost phone is replaced and then found, and the PIN is reset
    records:
      - {direction: event, type: sim_swap, repeat: 2, every: 2d}
      - {at: 3d, direction: event, type: pin_reset}
  - name: Three swaps over two months
    records:
      - {direction: event, type: sim_swap, repeat: 3, every: 30d}
