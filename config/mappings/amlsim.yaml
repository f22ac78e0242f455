# IBM AMLSim: each row is a transfer, so it becomes the sender's `out` and the receiver's `in`.
# The file has no IDs and no currency, and its time is a day number that starts at 1.
date_format: days since 2024-12-31
ours: both
fields:
  occurred_at: time
  sender: sourceNodeId
  sender_account: sourceNodeId
  receiver: targetNodeId
  receiver_account: targetNodeId
  type: {value: transfer}
  amount: value
