# What an agent does with customers' cash. Thresholds are examples to tune, not legal advice.
# The agent is the counterparty of a customer's deposit or withdrawal, and need not have a wallet with us.
id: agents.cash_out_ceiling
description: One agent pays out more cash in a day than its ceiling
scope: counterparty
score: 30
params: {ceiling: 200000.0}
features:
  paid_out_today: {entity: counterparty, agg: sum, direction: out, type: cash_out, window: today, net: true}
when: features.paid_out_today > params.ceiling && txn.type == "cash_out" && txn.direction == "out"
tests:
  - name: The twenty-first withdrawal of 10,000 passes the ceiling
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", type: cash_out, amount: 10000}
    records:
      - {counterparty: agent-1, repeat: 21, every: 20m, hit: last}
  - name: The same withdrawals run past midnight
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", type: cash_out, amount: 10000}
    records:
      - {counterparty: agent-1, repeat: 21, every: 1h}
  - name: They are made at different agents
    records:
      - {type: cash_out, amount: 10000, counterparty: "agent-{n}", repeat: 21, every: 20m}
  - name: A withdrawal is reversed and keyed again
    defaults: {type: cash_out, amount: 120000, counterparty: agent-1}
    records:
      - {external_id: w}
      - {at: 5m, status: reversal, reverses: w}
      - {at: 10m, features: {paid_out_today: 120000}}
---
id: agents.commission_farming
description: The same cash goes in and out of one account at one agent, which earns commission each time
scope: counterparty
score: 30
params: {min_rounds: 3, min_share: 0.9, max_amount: 2000.0, exempt_segments: [agent, merchant, biller]}
# These share the tallies of structuring.agent_deposit_splitting, while max_amount is the same in both.
features:
  deposits_24h: &deposits
    entity: account_counterparty
    agg: count
    direction: in
    type: cash_in
    window: 24h
    net: true
    where: txn.amount <= params.max_amount
  withdrawals_24h: &withdrawals {<<: *deposits, direction: out, type: cash_out}
  deposited_24h: {<<: *deposits, agg: sum}
  withdrawn_24h: {<<: *withdrawals, agg: sum}
when: >-
  features.withdrawals_24h >= params.min_rounds && features.deposits_24h >= params.min_rounds
  && features.withdrawn_24h >= features.deposited_24h * double(params.min_share)
  && features.deposited_24h >= features.withdrawn_24h * double(params.min_share)
  && txn.type == "cash_out" && txn.direction == "out"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Three deposits are each taken out again
    defaults: {counterparty: agent-1}
    records:
      - {direction: in, type: cash_in, amount: 1000}
      - {at: 10m, type: cash_out, amount: 990}
      - {at: 2h, direction: in, type: cash_in, amount: 1000}
      - {at: 2h10m, type: cash_out, amount: 990}
      - {at: 4h, direction: in, type: cash_in, amount: 1000}
      - {at: 4h10m, type: cash_out, amount: 990, hit: true}
  - name: Two rounds
    defaults: {counterparty: agent-1, amount: 1000}
    records:
      - {direction: in, type: cash_in, repeat: 2, every: 1h}
      - {at: 2h, type: cash_out, repeat: 2, every: 1h}
  - name: A driver pays in fares, and draws a little for fuel
    defaults: {counterparty: agent-1}
    records:
      - {direction: in, type: cash_in, amount: 300, repeat: 3, every: 1h}
      - {at: 4h, type: cash_out, amount: 100, repeat: 3, every: 1h}
  - name: Small deposits, and savings drawn in parts
    defaults: {counterparty: agent-1}
    records:
      - {direction: in, type: cash_in, amount: 50, repeat: 3, every: 1h}
      - {at: 4h, type: cash_out, amount: 1000, repeat: 3, every: 1h}
  - name: The cash is drawn at another agent
    records:
      - {direction: in, type: cash_in, counterparty: agent-1, repeat: 3, every: 1h}
      - {at: 4h, type: cash_out, counterparty: agent-2, repeat: 3, every: 1h}
  - name: A merchant banks its till and fetches change
    customer: {segment: merchant}
    defaults: {counterparty: agent-1}
    records:
      - {direction: in, type: cash_in, repeat: 3, every: 1h}
      - {at: 4h, type: cash_out, repeat: 3, every: 1h}
