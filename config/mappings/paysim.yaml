# PaySim mobile money: sender and receiver, with the hour as a step number that starts at 1.
date_format: hours since 2024-12-31T23:00
ours: both
fields:
  occurred_at: step
  sender: nameOrig
  sender_account: nameOrig
  receiver: nameDest
  receiver_account: nameDest
  # As the sender sees it: a cash-in is money that comes to whoever asked for it.
  direction:
    column: type
    values: {CASH_IN: in}
    otherwise: out
  channel: {value: momo}
  sender_attributes.balance_before: {column: oldbalanceOrg, type: number}
  sender_attributes.balance: {column: newbalanceOrig, type: number}
