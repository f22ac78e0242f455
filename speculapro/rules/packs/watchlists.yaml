# Countries and parties that you have listed. No list ships with these rules, and none is legal advice.
id: watchlists.listed_country
description: A transaction in a country on the high_risk_countries list
severity: high
action: review
score: 50
realtime: true
params: {min_amount: 0.0}
when: txn.country in lists.high_risk_countries && txn.amount >= params.min_amount
tests:
  - name: A listed country
    lists: {high_risk_countries: [KP]}
    records:
      - {country: KP, hit: true}
  - name: Another country, and none
    lists: {high_risk_countries: [KP]}
    records:
      - {country: KR}
      - {at: 1h}
---
id: watchlists.listed_counterparty
description: A transaction with a counterparty whose identifier is on the blocked_counterparties list
scope: counterparty
severity: critical
action: block
score: 100
realtime: true
params: {min_amount: 0.0}
set_by_law: [min_amount]
when: counterparty.identifier in lists.blocked_counterparties && txn.amount >= params.min_amount
tests:
  - name: Money to and from a listed number
    lists: {blocked_counterparties: ["+233240000089"]}
    records:
      - {counterparty: "+233240000089", hit: true}
      - {at: 1h, direction: in, counterparty: "+233240000089", hit: true}
  - name: The next number, and no counterparty
    lists: {blocked_counterparties: ["+233240000089"]}
    records:
      - {counterparty: "+233240000090"}
      - {at: 1h}
---
id: watchlists.sanctioned_party
description: The customer, the account or the counterparty is designated as sanctioned
severity: critical
action: block
score: 100
realtime: true
params: {designation: sanctioned}
set_by_law: [designation]
when: >-
  params.designation in customer.designations || params.designation in account.designations
  || params.designation in counterparty.designations
tests:
  - name: A sanctioned customer
    customer: {designations: [sanctioned]}
    records:
      - {hit: true}
  - name: A sanctioned counterparty
    counterparty: {designations: [sanctioned]}
    records:
      - {counterparty: trader, hit: true}
  - name: Another designation
    customer: {designations: [pep]}
    records:
      - {counterparty: trader}
  - name: Being an agent is no cover
    customer: {segment: agent, designations: [sanctioned]}
    records:
      - {hit: true}
---
id: watchlists.high_risk_customer
description: A politically exposed or high-risk customer moves a large total within a week
score: 30
params: {min_total: 20000.0, designation: pep, risk_ratings: [high]}
features:
  moved_7d: {entity: customer, agg: sum, window: 7d, net: true}
when: >-
  features.moved_7d >= params.min_total
  && (params.designation in customer.designations || customer.risk_rating in params.risk_ratings)
tests:
  - name: A politically exposed customer moves 20,000
    customer: {designations: [pep]}
    records:
      - {amount: 10000, repeat: 2, every: 2d, hit: last}
  - name: A high-risk customer moves 20,000
    customer: {risk_rating: high}
    records:
      - {amount: 20000, hit: true}
  - name: A medium-risk customer moves 20,000
    customer: {risk_rating: medium}
    records:
      - {amount: 20000}
---
id: watchlists.repeated_country
description: A customer keeps sending money to one country on the high_risk_countries list
severity: high
score: 40
params: {min_payments: 3, min_total: 2000.0, home_country: GH}
# A `where` cannot read a list, so it leaves out only the home country, which has nearly all the payments.
features:
  payments_30d: &payments
    by: [customer.external_id, txn.country]
    agg: count
    window: 30d
    net: true
    where: txn.direction == "out" && txn.country != params.home_country
  sent_30d: {<<: *payments, agg: sum}
when: >-
  features.payments_30d >= params.min_payments && features.sent_30d >= params.min_total
  && txn.country in lists.high_risk_countries && txn.direction == "out"
tests:
  - name: Three payments to a listed country in three weeks
    lists: {high_risk_countries: [KP]}
    records:
      - {country: KP, amount: 700, repeat: 3, every: 10d, hit: last}
  - name: Only one of three foreign payments is to it
    lists: {high_risk_countries: [KP]}
    records:
      - {country: NG, amount: 700, repeat: 2, every: 1d}
      - {at: 2d, country: KP, amount: 700, features: {payments_30d: 1}}
  - name: The country is not listed
    lists: {high_risk_countries: [KP]}
    records:
      - {country: NG, amount: 700, repeat: 3, every: 10d}
  - name: One payment a month
    lists: {high_risk_countries: [KP]}
    records:
      - {country: KP, amount: 2000, repeat: 3, every: 30d}
  - name: Three small payments
    lists: {high_risk_countries: [KP]}
    records:
      - {country: KP, amount: 600, repeat: 3, every: 1d}
