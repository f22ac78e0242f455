# The standard workload's rules. Thresholds are set so that about 1% of its transactions hit.
# The limits read net features, as the packs do.
id: load.burst
description: Several transactions within minutes
features:
  count_10m: {entity: customer, agg: count, window: 10m}
when: features.count_10m >= 4
---
id: load.fast_spending
description: A large total sent within minutes
features:
  out_10m: {entity: customer, agg: sum, direction: out, window: 10m}
when: txn.direction == "out" && features.out_10m >= 5000.0
---
id: load.many_payees_hour
description: Several payees within an hour
features:
  payees_1h: {entity: customer, agg: distinct_counterparties, direction: out, window: 1h}
when: txn.direction == "out" && features.payees_1h >= 3
---
id: load.failed_otps
description: A payment after failed one-time passwords
features:
  otp_failures_1h: {entity: customer, agg: count, direction: event, type: otp_failed, window: 1h}
when: features.otp_failures_1h >= 1 && txn.amount >= 200.0
---
id: load.split_cash
description: Cash deposits that together pass a threshold
features:
  cash_24h: {entity: customer, agg: sum, direction: in, type: cash_in, window: 24h, net: true}
  deposits_24h: {entity: customer, agg: count, direction: in, type: cash_in, window: 24h, net: true}
when: >-
  txn.type == "cash_in" && txn.amount < 1500.0 && features.cash_24h >= 1500.0 && features.deposits_24h
  >= 2
---
id: load.daily_limit
description: Over the daily limit
features:
  out_24h: {entity: customer, agg: sum, direction: out, window: 24h, net: true}
when: txn.direction == "out" && features.out_24h > 5000.0
---
id: load.weekly_limit
description: Over the weekly limit
features:
  out_7d: {entity: customer, agg: sum, direction: out, window: 7d, net: true}
when: txn.direction == "out" && features.out_7d > 8000.0
---
id: load.monthly_limit
description: Over the monthly limit
features:
  out_30d: {entity: customer, agg: sum, direction: out, window: 30d, net: true}
when: txn.direction == "out" && features.out_30d > 18000.0
---
id: load.fan_out
description: Many payees in a week
features:
  payees_7d: {entity: customer, agg: distinct_counterparties, direction: out, window: 7d}
when: txn.direction == "out" && features.payees_7d >= 12
---
id: load.surge
description: A week far above the customer's usual level
features:
  count_180d: {entity: customer, agg: count, window: 180d}
  total_7d: {entity: customer, agg: sum, window: 7d}
  total_180d: {entity: customer, agg: sum, window: 180d}
when: features.count_180d >= 30 && features.total_7d > 0.3 * features.total_180d && txn.amount >= 2000.0
---
id: load.above_average
description: Far above the customer's average
features:
  count_180d: {entity: customer, agg: count, window: 180d}
  average_180d: {entity: customer, agg: avg, window: 180d}
when: features.count_180d >= 30 && txn.amount > 20.0 * features.average_180d
---
id: load.record_payment
description: The customer's largest transaction in half a year
features:
  largest_180d: {entity: customer, agg: max, window: 180d}
when: txn.amount >= 4000.0 && txn.amount >= features.largest_180d
---
id: load.card_spending
description: Heavy card spending in a month
features:
  card_30d: {entity: customer, agg: sum, channel: card, window: 30d}
when: txn.channel == "card" && features.card_30d >= 4500.0
---
id: load.account_burst
description: Several debits of an account within an hour
scope: account
features:
  debits_1h: {entity: account, agg: count, direction: out, window: 1h}
when: txn.direction == "out" && features.debits_1h >= 3 && txn.amount >= 100.0
---
id: load.pass_through
description: Money leaves as fast as it came
scope: account
features:
  in_24h: {entity: account, agg: sum, direction: in, window: 24h}
  out_24h: {entity: account, agg: sum, direction: out, window: 24h}
when: txn.direction == "out" && features.in_24h >= 1000.0 && features.out_24h >= 0.9 * features.in_24h
---
id: load.fan_in
description: Many payers in a month
scope: account
features:
  payers_30d: {entity: account, agg: distinct_counterparties, direction: in, window: 30d}
when: txn.direction == "in" && features.payers_30d >= 18
---
id: load.cash_heavy
description: Large cash withdrawals over a month
scope: account
features:
  cash_out_30d: {entity: account, agg: sum, direction: out, type: cash_out, window: 30d}
when: txn.type == "cash_out" && features.cash_out_30d >= 6000.0
---
id: load.dormant
description: A large payment from a little-used account
scope: account
features:
  count_30d: {entity: account, agg: count, window: 30d}
when: features.count_30d <= 18 && txn.amount >= 1500.0
---
id: load.large_credit
description: A withdrawal after a large credit
scope: account
features:
  largest_in_24h: {entity: account, agg: max, direction: in, window: 24h}
when: txn.type == "cash_out" && features.largest_in_24h >= 1500.0
---
id: load.agent_rush
description: A large deposit at an agent who is unusually busy
scope: counterparty
features:
  deposits_10m: {entity: counterparty, agg: count, type: cash_in, window: 10m}
when: txn.type == "cash_in" && features.deposits_10m >= 4 && txn.amount >= 1500.0
---
id: load.agent_cash
description: An agent pays out much cash within an hour
scope: counterparty
features:
  cash_out_1h: {entity: counterparty, agg: sum, type: cash_out, window: 1h}
when: txn.type == "cash_out" && features.cash_out_1h >= 4000.0 && txn.amount >= 1000.0
---
id: load.collection_wallet
description: Several accounts pay one wallet in a day
scope: counterparty
features:
  payers_24h: {entity: counterparty, agg: distinct_counterparties, direction: out, window: 24h}
when: txn.type == "transfer" && txn.direction == "out" && features.payers_24h >= 4
---
id: load.wallet_volume
description: One wallet receives a large total in a week
scope: counterparty
features:
  received_7d: {entity: counterparty, agg: sum, direction: out, window: 7d}
  payments_7d: {entity: counterparty, agg: count, direction: out, window: 7d}
when: txn.type == "transfer" && features.received_7d >= 5000.0 && features.payments_7d >= 2
---
id: load.shared_device
description: A large payment from a device that many customers use
features:
  customers_30d: {entity: device, agg: distinct_customers, window: 30d}
when: features.customers_30d >= 20 && txn.amount >= 700.0
---
id: load.device_burst
description: Several transactions from one device within an hour
features:
  count_1h: {entity: device, agg: count, window: 1h}
when: features.count_1h >= 3 && txn.amount >= 200.0
---
id: load.device_volume
description: A large total sent from one device in a day
features:
  out_24h: {entity: device, agg: sum, direction: out, window: 24h}
when: txn.direction == "out" && features.out_24h >= 4000.0
---
id: load.new_device
description: A large payment from a new device
when: device.is_new && txn.direction == "out" && txn.amount >= 300.0
---
id: load.sim_swap
description: A payment soon after a SIM swap
when: >-
  has(customer.hours_since.sim_swap) && customer.hours_since.sim_swap < 24.0 && txn.direction == "out"
  && txn.amount >= 300.0
---
id: load.impossible_travel
description: Too far from the last transaction to have travelled
when: txn.km_from_last > 300.0 && txn.kmh_from_last > 900.0
---
id: load.new_payee
description: A large first payment to a payee, or any to or from a high-risk customer
when: >-
  (counterparty.is_new_for_customer && txn.direction == "out" && txn.amount >= 3000.0) ||
  customer.risk_rating == "high"
