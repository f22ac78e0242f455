"""Where everything is in a journal's bytes. docs/explanation/feature-store.md takes one row apart.

Offsets and sizes are in words of 64 bits, little-endian. Redis holds these bytes, so only the sections
marked "in memory" may ever change. setup.py gives the names to Cython, which compiles them as literals.
"""

WORD_BYTES = 8
DIGEST_WORDS = 2
HALF = 32  # bits, for a word that holds two numbers

# A row: one record in one journal.
ROW_TRAITS = 0  # see below
ROW_WHEN = 1  # the other party's low 32 bits, then the time in seconds
ROW_AMOUNT = 2  # minor units, then the other party's high 14 bits
ROW_WORDS = 3
ROW_BYTES = ROW_WORDS * WORD_BYTES
AMOUNT_BITS = 50
PARTY_BITS = 46

# Its traits, from the lowest bit: direction (2 bits), status (2), local hour (5), a flag (1), type, channel.
DIRECTION_MASK = 0b0011
STATUS_SHIFT = 2
STATUS_MASK = 0b1100
FLOW_MASK = DIRECTION_MASK | STATUS_MASK
HOUR_SHIFT = 4
HOUR_BITS = 5
HOUR_MASK = 0b11111 << HOUR_SHIFT
TYPE_SHIFT = 10
CHANNEL_SHIFT = 37
LABEL_BITS = 27  # of the hash of a type or a channel
LABEL_MASK = (1 << LABEL_BITS) - 1
EVENT = 3  # the direction of an account event
PLACEHOLDER = 3 << STATUS_SHIFT  # the status of a record that does not meet its journal's `where`

# With the flag, a row is an adjustment: it has the time and traits of a payment's row, and a kind as status.
# A withdrawal has that row's amount and party too. The others have, in place of a party, its amount plus one,
# or 0 if the row comes straight after them.
ADJUSTS = 1 << 9
KIND_MASK = ADJUSTS | STATUS_MASK
NET_OUT = ADJUSTS | 1 << STATUS_SHIFT  # takes one payment, of its amount, out of net features
NET_IN = ADJUSTS | 2 << STATUS_SHIFT  # puts one in
WITHDRAWAL = ADJUSTS | 3 << STATUS_SHIFT  # takes the row out of every feature
SETS_PROFILE = ADJUSTS  # on an event, the flag says that it has a payment's profile inputs before its type

# A journal for `of` keeps no hours, and has these in their place. Its amounts are digits, in millionths.
ZEROS_SHIFT = HOUR_SHIFT  # how many zeros follow the digits (3 bits)
ZEROS_MASK = 0b111
NEGATIVE = 8 << HOUR_SHIFT
UNREADABLE = HOUR_MASK  # an hour that no day has: `of` gave nothing that could be measured
# A journal for `recent` has in place of a party the time's ms, then a hash of the ID.
# There, an unreadable row stands for those up to its time that were dropped.
MS_SHIFT = 36

# A tail row wraps a row. Its profile inputs follow if it is a customer's, then its turn if it has one.
TAIL_MARKER = 0  # tells this record in this journal from any other
TAIL_STAMP = 1  # its length (7 bits), whether it has a turn (1), the writer's lease (24), the clock (32)
TAIL_ROW = 2
TAIL_WORDS = TAIL_ROW + ROW_WORDS
TAIL_BYTES = TAIL_WORDS * WORD_BYTES
LENGTH_MASK = 0x7F
HAS_TURN = 0x80
LEASE_SHIFT = 8
LEASE_MASK = 0xFFFFFF

# Profile inputs, from the start of the tail row.
INPUT_TIME_MS = TAIL_WORDS
INPUT_EVENT_TYPE = 6  # an event has only this more: its type, as text padded with zeros
INPUT_DEVICE = 6
INPUT_COUNTRY = 7
INPUT_NETWORK = 8
INPUT_LATITUDE = 9  # this and the next are doubles, and absent if there is no location
INPUT_LONGITUDE = 10
INPUT_WORDS = 11  # an event that sets the profile has them all, with NaN for no location

# The turn of a row that was appended from a backlog: three times in ms.
TURN_PLACE = 0  # where it belongs in the order of reading
TURN_ARRIVED = 1  # when its record reached Kafka
TURN_OPEN = 2  # until when a record that reaches Kafka may still be placed before it
TURN_WORDS = 3

# A base is this header, its rows, an entry for each page, and then the profile if it is a customer's.
BASE_VERSION = 0  # how often it was written
BASE_SIZE = 1  # how many rows (32 bits), the entity's clock (32)
BASE_PAGES = 2  # how many (32 bits), and how many words the rows take if they are packed, or else 0 (32)
BASE_WORDS = 3
PAGE_ID = 0  # its start in seconds (32 bits), its slot (32): twice its resolution, plus one for parties
PAGE_HASH = 1
PAGE_WORDS = 2

# Packed rows are a word for their form, a word for each, and then a list of the words that they refer to.
# The form has the widths for traits, party and time (8 bits each), and the earliest time in its high half.
# From its lowest bit a row has: its time since then, its hour, where its other traits and its party are
# in the list, a flag, and its amount. With the flag, the amount is in the list too.
FORM_WIDTH_MASK = 0x3F
FORM_PARTY_SHIFT = 8
FORM_TIME_SHIFT = 16

# A page of amounts is one cell for each bucket and traits. The last four are doubles.
CELL_TRAITS = 0
CELL_WHEN = 1  # the count (32 bits), the bucket's start (32)
CELL_TOTAL = 2
CELL_LEAST = 3
CELL_MOST = 4
CELL_SQUARES = 5  # of the deviations from the mean
CELL_WORDS = 6

# A page of parties is groups. Each is one word, then that many parties or, if it says none, a sketch.
GROUP_SIZE_MASK = 0xFFFF
GROUP_FLOW_SHIFT = 16  # direction and status; the bucket's start is in the high half
EXACT_UP_TO = 2048
SKETCH_BITS = 14
SKETCH_BYTES = 1 << SKETCH_BITS

# A profile is this header, what was seen, and then the latest time of each event type in MessagePack.
PROFILE_LENGTH = 0  # without the event types
PROFILE_CLOCK = 1
PROFILE_PAYMENT = 2  # the latest. This and a location's time are in ms plus one, so that 0 means never
PROFILE_LOCATION = 3  # the latest: its time, and then two doubles
PROFILE_EARLIER_LOCATION = 6
PROFILE_WORDS = 9
LATITUDE = 1
LONGITUDE = 2
SEEN_KEY = 0  # the day last seen (16 bits), the hash (46), what sort of thing it is (2)
SEEN_FIRST_MS = 1
SEEN_WORDS = 2
DAY_BITS = 16
DAY_MASK = (1 << DAY_BITS) - 1

# In memory: a batch keeps its rows in one buffer, each after these words.
POSTED_NEXT = 0  # where its journal's next one is, or 0
POSTED_RECORD = 1  # the number of its posting
POSTED_IS_NEW = 2  # it is to be appended
POSTED_WORDS = 3

# In memory: the index has an entry for each tail row, and one more for where the tail ends.
INDEX_START = 0
INDEX_CLOCK = 1  # the entity's, at that row
INDEX_IS_OURS = 2  # this batch wrote it
INDEX_WORDS = 3

# In memory: the table has the base's rows and then the tail's, unpacked for the loops that add them up.
TABLE_TIME = 0
TABLE_TRAITS = 1
TABLE_AMOUNT = 2
TABLE_PARTY = 3
TABLE_NEWEST = 4  # the latest time up to this row
TABLE_WORDS = 5
DISTINCT_SLOTS = 2 * EXACT_UP_TO  # of the hash set for exact distinct counts
