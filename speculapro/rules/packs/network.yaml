id: network.round_trip
description: Money leaves a party and comes back to it through others, at much the same amount
severity: high
score: 60
schedule: 1h
lookback: 7d
params: {min_amount: 1000.0, keeps: 0.8, max_hops: 8}
pattern:
  shape: cycle
  min_hops: 3
  max_hops: params.max_hops
  within: 96h
  keeps: params.keeps
  min_amount: params.min_amount
  skip_segments: [agent, merchant, biller]
tests:
  - name: Four wallets pass 5,000 round, less a little each time
    records:
      - {at: 0h, customer_external_id: a, counterparty: {customer_external_id: b}, amount: 5000}
      - {at: 2h, customer_external_id: b, counterparty: {customer_external_id: c}, amount: 4900}
      - {at: 1d, customer_external_id: c, counterparty: {customer_external_id: d}, amount: 4800}
      - {at: 2d, customer_external_id: d, counterparty: {customer_external_id: a}, amount: 4700, hit: true}
  - name: One of the three is at another bank
    records:
      - {at: 0h, customer_external_id: a, counterparty: outsider, amount: 5000}
      - {at: 1h, customer_external_id: b, direction: in, counterparty: outsider, amount: 5000}
      - {at: 2h, customer_external_id: b, counterparty: {customer_external_id: a}, amount: 4900, hit: true}
  - name: A loan that is paid back is no ring
    records:
      - {at: 0h, customer_external_id: a, counterparty: {customer_external_id: b}, amount: 5000}
      - {at: 2d, customer_external_id: b, counterparty: {customer_external_id: a}, amount: 5000}
  - name: Nor are unrelated amounts, or a payment that was reversed
    records:
      - {at: 0h, customer_external_id: a, counterparty: {customer_external_id: b}, amount: 5000}
      - {at: 1h, customer_external_id: b, counterparty: {customer_external_id: c}, amount: 1500}
      - {at: 2h, customer_external_id: b, counterparty: {customer_external_id: c}, amount: 5000, external_id: p}
      - {at: 3h, customer_external_id: b, status: reversal, reverses: p, amount: 5000}
      - {at: 4h, customer_external_id: c, counterparty: {customer_external_id: a}, amount: 5000}
---
id: network.layering_chain
description: Much the same amount is passed from party to party, four times or more within two days
severity: high
score: 50
schedule: 1h
lookback: 7d
params: {min_amount: 2000.0, keeps: 0.9, min_hops: 4}
pattern:
  shape: chain
  min_hops: params.min_hops
  max_hops: 12
  within: 48h
  keeps: params.keeps
  min_amount: params.min_amount
  skip_segments: [agent, merchant, biller]
tests:
  - name: Five hops are one chain, and not also the four at its end
    records:
      - {at: 0h, customer_external_id: a, counterparty: {customer_external_id: b}, amount: 9000}
      - {at: 1h, customer_external_id: b, counterparty: {customer_external_id: c}, amount: 8800}
      - {at: 2h, customer_external_id: c, counterparty: {customer_external_id: d}, amount: 8600}
      - {at: 3h, customer_external_id: d, counterparty: {customer_external_id: e}, amount: 8400}
      - {at: 4h, customer_external_id: e, counterparty: abroad, amount: 8200, hit: true}
  - name: Money that goes through an agent's float is someone else's when it comes out
    customers: {c: {segment: agent}}
    records:
      - {at: 0h, customer_external_id: a, counterparty: {customer_external_id: b}, amount: 9000}
      - {at: 1h, customer_external_id: b, counterparty: {customer_external_id: c}, amount: 9000}
      - {at: 2h, customer_external_id: c, counterparty: {customer_external_id: d}, amount: 9000}
      - {at: 3h, customer_external_id: d, counterparty: {customer_external_id: e}, amount: 9000}
---
id: network.gather_scatter
description: Many parties pay one, who soon pays most of it out to several others
severity: high
score: 50
schedule: 1h
lookback: 7d
params: {min_amount: 500.0, keeps: 0.8, min_in: 5, min_out: 3}
pattern:
  shape: gather_scatter
  min_in: params.min_in
  min_out: params.min_out
  within: 96h
  keeps: params.keeps
  min_amount: params.min_amount
  skip_segments: [agent, merchant, biller]
tests:
  - name: Five pay in 10,000, and 9,000 goes out to three
    records:
      - {direction: in, counterparty: "payer-{n}", amount: 2000, repeat: 5, every: 1h}
      - {at: 1d, counterparty: "payee-{n}", amount: 3000, repeat: 3, hit: last}
  - name: A collection that is mostly kept does not hit
    records:
      - {direction: in, counterparty: "payer-{n}", amount: 2000, repeat: 5, every: 1h}
      - {at: 1d, counterparty: "payee-{n}", amount: 1000, repeat: 3}
  - name: Nor does a merchant who pays its suppliers
    customer: {segment: merchant}
    records:
      - {direction: in, counterparty: "payer-{n}", amount: 2000, repeat: 5, every: 1h}
      - {at: 1d, counterparty: "payee-{n}", amount: 3000, repeat: 3}
---
id: network.scatter_gather
description: One party pays several, who each pass most of it on to the same other party
severity: high
score: 60
schedule: 1h
lookback: 7d
params: {min_amount: 500.0, keeps: 0.8, min_middle: 3}
pattern:
  shape: scatter_gather
  min_middle: params.min_middle
  within: 96h
  keeps: params.keeps
  min_amount: params.min_amount
  skip_segments: [agent, merchant, biller]
tests:
  - name: Three go-betweens each keep a twentieth
    records:
      - {counterparty: {customer_external_id: "m-{n}"}, amount: 4000, repeat: 3}
      - {at: 5h, customer_external_id: "m-{n}", counterparty: collector, amount: 3800, repeat: 3, hit: last}
  - name: Staff who spend part of their wages at one shop do not hit
    records:
      - {counterparty: {customer_external_id: "m-{n}"}, amount: 4000, repeat: 3}
      - {at: 5h, customer_external_id: "m-{n}", counterparty: shop, amount: 900, repeat: 3}
