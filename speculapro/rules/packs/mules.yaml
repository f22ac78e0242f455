# Accounts that gather and move other people's money. Thresholds are examples to tune, not legal advice.
# Money in of type cash_out, and money out of type cash_in, are an agent's side of a customer's cash.
id: mules.fan_in
description: An account receives money from many different senders within a day
scope: account
severity: high
score: 35
params: {min_senders: 10, min_total: 5000.0, exempt_segments: [agent, merchant, biller]}
features:
  senders_24h: {entity: account, agg: distinct_counterparties, direction: in, window: 24h}
  received_24h: {entity: account, agg: sum, direction: in, window: 24h, net: true}
when: >-
  features.senders_24h >= params.min_senders && features.received_24h >= params.min_total
  && txn.direction == "in" && txn.type != "cash_out"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Ten senders in five hours
    records:
      - {direction: in, amount: 500, counterparty: "sender-{n}", repeat: 10, every: 30m, hit: last}
  - name: Ten payments from nine senders
    records:
      - {direction: in, amount: 500, counterparty: "sender-{n}", repeat: 9, every: 30m}
      - {direction: in, amount: 500, counterparty: sender-1, features: {senders_24h: 9}}
  - name: Ten customers withdraw at an agent that was never imported
    records:
      - {direction: in, type: cash_out, amount: 500, counterparty: "c-{n}", repeat: 10, every: 30m}
  - name: Ten customers pay a merchant
    customer: {segment: merchant}
    records:
      - {direction: in, amount: 500, counterparty: "buyer-{n}", repeat: 10, every: 30m}
---
id: mules.fan_out
description: An account pays many different recipients within a day
scope: account
severity: high
score: 35
params: {min_recipients: 10, min_total: 5000.0, exempt_segments: [agent, merchant, biller]}
features:
  recipients_24h: {entity: account, agg: distinct_counterparties, direction: out, window: 24h}
  sent_24h: {entity: account, agg: sum, direction: out, window: 24h, net: true}
when: >-
  features.recipients_24h >= params.min_recipients && features.sent_24h >= params.min_total
  && txn.direction == "out" && txn.type != "cash_in"
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Ten recipients in an hour
    records:
      - {amount: 500, counterparty: "recipient-{n}", repeat: 10, every: 5m, hit: last}
  - name: Ten recipients of small change
    records:
      - {amount: 499, counterparty: "recipient-{n}", repeat: 10, every: 5m}
  - name: Ten customers deposit at an agent that was never imported
    records:
      - {type: cash_in, amount: 500, counterparty: "c-{n}", repeat: 10, every: 5m}
  - name: A merchant pays its staff
    customer: {segment: merchant}
    records:
      - {amount: 500, counterparty: "staff-{n}", repeat: 10, every: 5m}
---
id: mules.collection_wallet
description: Many of our accounts transfer to one wallet that is not known as a business
scope: counterparty
severity: high
score: 35
params: {min_accounts: 15, min_total: 20000.0, exempt_segments: [agent, merchant, biller]}
features:
  payers_24h: {entity: counterparty, agg: distinct_counterparties, direction: out, window: 24h}
  collected_24h: {entity: counterparty, agg: sum, direction: out, type: transfer, window: 24h, net: true}
when: >-
  features.payers_24h >= params.min_accounts && features.collected_24h >= params.min_total
  && txn.direction == "out" && txn.type == "transfer"
  && !(counterparty.identifier in lists.known_businesses)
  && !(counterparty.segment in params.exempt_segments)
tests:
  - name: Fifteen accounts pay one wallet
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", counterparty: wallet, amount: 1500}
    records:
      - {repeat: 15, every: 20m, hit: last}
  - name: Fourteen accounts pay it
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", counterparty: wallet, amount: 1500}
    records:
      - {repeat: 14, every: 20m}
  - name: Fifteen accounts pay a known business
    lists: {known_businesses: [school]}
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", counterparty: school, amount: 1500}
    records:
      - {repeat: 15, every: 20m}
  - name: Fifteen accounts pay a biller
    counterparty: {segment: biller}
    defaults: {customer_external_id: "c-{n}", account_external_id: "a-{n}", counterparty: water, amount: 1500}
    records:
      - {repeat: 15, every: 20m}
---
id: mules.pass_through
description: Nearly all of a large sum leaves an account within two hours of arriving
scope: account
severity: high
score: 45
params: {min_received: 10000.0, min_share: 0.9, exempt_segments: [agent, merchant, biller]}
features:
  received_2h: {entity: account, agg: sum, direction: in, window: 2h, net: true}
  sent_2h: {entity: account, agg: sum, direction: out, window: 2h, net: true}
  deposited_2h: {entity: account, agg: sum, direction: in, type: cash_in, window: 2h, net: true}
# Cash that is paid in, and drawn out again with no agent or other party, has passed to nobody.
when: >-
  features.received_2h >= params.min_received && txn.direction == "out" && txn.type != "cash_in"
  && (txn.type == "cash_out" && !txn.has_counterparty
  ? features.received_2h - features.deposited_2h >= params.min_received : true)
  && features.sent_2h >= features.received_2h * double(params.min_share)
  && !(customer.segment in params.exempt_segments)
tests:
  - name: In, then out in two parts
    records:
      - {direction: in, amount: 12000}
      - {at: 20m, amount: 6000}
      - {at: 40m, amount: 5500, type: cash_out, hit: true}
  - name: Most of it stays
    records:
      - {direction: in, amount: 12000}
      - {at: 20m, amount: 10000}
  - name: It leaves three hours later
    records:
      - {direction: in, amount: 12000}
      - {at: 3h, amount: 12000}
  - name: A shopkeeper banks the takings and draws the wages
    records:
      - {direction: in, type: cash_in, amount: 12000}
      - {at: 5m, type: cash_out, amount: 15000}
  - name: Cash goes in at one agent and out at another
    records:
      - {direction: in, type: cash_in, amount: 12000, counterparty: agent-1}
      - {at: 30m, type: cash_out, amount: 11900, counterparty: agent-2, hit: true}
  - name: An agent passes float to another
    customer: {segment: agent}
    records:
      - {direction: in, amount: 12000}
      - {at: 20m, amount: 12000}
  - name: What came in by mistake was reversed
    records:
      - {external_id: p, direction: in, amount: 12000}
      - {at: 10m, status: reversal, reverses: p, amount: 12000}
      - {at: 20m, amount: 11000, features: {received_2h: 0}}
---
id: mules.dormant_account
description: A large payment on an account that has had none for 90 days
scope: account
score: 30
params: {min_amount: 5000.0, min_age_days: 90.0, exempt_segments: [agent, merchant, biller]}
features:
  earlier_90d: {entity: account, agg: count, window: 90d, exclude_current: true}
when: >-
  txn.amount >= params.min_amount && features.earlier_90d == 0
  && txn.has_account && account.age_days >= params.min_age_days
  && !(customer.segment in params.exempt_segments)
tests:
  - name: A large credit after four quiet months
    account: {age_days: 700}
    records:
      - {amount: 50}
      - {at: 120d, direction: in, amount: 8000, hit: true}
  - name: The same credit after 80 days
    account: {age_days: 700}
    records:
      - {amount: 50}
      - {at: 80d, direction: in, amount: 8000}
  - name: A new account is not dormant
    account: {age_days: 2}
    records:
      - {direction: in, amount: 8000}
  - name: A school's fees start again
    customer: {segment: biller}
    account: {age_days: 700}
    records:
      - {direction: in, amount: 8000}
---
id: mules.new_account
description: An imported account takes in a large total in its first month
scope: account
score: 30
params: {max_age_days: 30.0, min_received: 20000.0, exempt_segments: [agent, merchant, biller]}
features:
  received_30d: {entity: account, agg: sum, direction: in, window: 30d, rounding: up, net: true}
when: >-
  features.received_30d >= params.min_received && txn.direction == "in"
  && !account.is_placeholder && account.age_days <= params.max_age_days
  && !(customer.segment in params.exempt_segments)
tests:
  - name: 21,000 in the first week
    account: {age_days: 3}
    records:
      - {direction: in, amount: 7000, repeat: 3, every: 1d, hit: last}
  - name: The account is past its first month by then
    account: {age_days: 29}
    records:
      - {direction: in, amount: 7000, repeat: 3, every: 1d}
  - name: An account that was never imported has no known age
    records:
      - {direction: in, amount: 7000, repeat: 3, every: 1d}
  - name: A new agent's first week
    customer: {segment: agent}
    account: {age_days: 3}
    records:
      - {direction: in, amount: 7000, repeat: 3, every: 1d}
---
id: mules.forwarding
description: Again and again, an account passes on the transfers that it gets, less a cut
scope: account
severity: high
score: 40
params: {min_rounds: 3, min_amount: 1000.0, min_share: 0.8, max_share: 0.97, exempt_segments: [agent, merchant, biller]}
features:
  receipts_7d: &receipts
    entity: account
    agg: count
    direction: in
    type: transfer
    window: 7d
    net: true
    where: txn.type == "transfer" && txn.amount >= params.min_amount
  forwards_7d: {<<: *receipts, direction: out}
  received_7d: {<<: *receipts, agg: sum}
  sent_7d: {<<: *receipts, agg: sum, direction: out}
  received_24h: {<<: *receipts, agg: sum, window: 24h}
  sent_24h: {<<: *receipts, agg: sum, direction: out, window: 24h}
# A week's totals can fall in the band by chance, so the last day's must too. Keeping under 3% may be only fees.
when: >-
  features.forwards_7d >= params.min_rounds && features.receipts_7d >= params.min_rounds
  && features.sent_7d >= features.received_7d * double(params.min_share)
  && features.sent_7d <= features.received_7d * double(params.max_share)
  && features.sent_24h >= features.received_24h * double(params.min_share)
  && features.sent_24h <= features.received_24h * double(params.max_share)
  && txn.direction == "out" && txn.type == "transfer" && txn.amount >= params.min_amount
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Three transfers are each passed on, less a tenth
    records:
      - {direction: in, amount: 3000}
      - {at: 3h, amount: 2700}
      - {at: 2d, direction: in, amount: 5000}
      - {at: 2d1h, amount: 4500}
      - {at: 3d, amount: 40}
      - {at: 4d, direction: in, amount: 2000}
      - {at: 4d5h, amount: 1800, hit: true}
  - name: Two are passed on
    records:
      - {direction: in, amount: 3000, repeat: 2, every: 1h}
      - {at: 3h, amount: 2700, repeat: 2, every: 1h}
  - name: All is passed on but the fees
    records:
      - {direction: in, amount: 3000, repeat: 3, every: 1h}
      - {at: 3h, amount: 2970, repeat: 3, every: 1h}
  - name: A third is kept
    records:
      - {direction: in, amount: 3000, repeat: 3, every: 1h}
      - {at: 3h, amount: 2000, repeat: 3, every: 1h}
  - name: What came early in the week is spent later
    records:
      - {direction: in, amount: 3000, repeat: 3, every: 1h}
      - {at: 2d, amount: 2700, repeat: 3, every: 1d}
  - name: A merchant pays suppliers out of its sales
    customer: {segment: merchant}
    records:
      - {direction: in, amount: 3000, repeat: 3, every: 1h}
      - {at: 3h, amount: 2700, repeat: 3, every: 1h}
---
id: mules.shared_identity
description: Several customers who move money were registered with one identity document
severity: high
score: 35
params:
  min_customers: 4
  min_amount: 200.0
  placeholders: ["0", "-", NA, N/A, NONE, "NULL", UNKNOWN]
  exempt_segments: [agent, merchant, biller]
features:
  customers_30d:
    by: customer.attributes.id_number
    agg: distinct_customers
    window: 30d
    where: txn.amount >= params.min_amount
when: >-
  features.customers_30d >= params.min_customers && txn.amount >= params.min_amount
  && has(customer.attributes.id_number)
  && !(string(customer.attributes.id_number).trim().upperAscii() in params.placeholders)
  && !(customer.segment in params.exempt_segments)
tests:
  - name: Four wallets on one card
    customer: {attributes: {id_number: GHA-000000001-1}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4, every: 3d, hit: last}
  - name: Three wallets, one of them used twice
    customer: {attributes: {id_number: GHA-000000001-1}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 3, every: 3d}
      - {amount: 500, features: {customers_30d: 3}}
  - name: A parent registered the family's phones, which buy airtime
    customer: {attributes: {id_number: GHA-000000001-1}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", type: airtime, amount: 20, repeat: 5}
  - name: No document is recorded
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4}
  - name: A placeholder stands for the missing documents
    customer: {attributes: {id_number: N/A}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4}
  - name: The placeholder is in lower case
    customer: {attributes: {id_number: unknown}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4}
  - name: The placeholder is the number 0
    customer: {attributes: {id_number: 0}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4}
  - name: A shop's four tills are in its owner's name
    customer: {segment: merchant, attributes: {id_number: GHA-000000001-1}}
    records:
      - {customer_external_id: "c-{n}", account_external_id: "a-{n}", amount: 500, repeat: 4}
