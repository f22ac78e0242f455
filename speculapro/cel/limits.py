"""The bounds that keep any condition from stalling a worker. docs/reference/cel.md lists them for users."""

MAX_CHARS = 8192
MAX_DEPTH = 64
MAX_PARAM_VALUES = 20_000  # over every mention of a parameter in one condition
MAX_PARAM_DEPTH = 8
MAX_PATTERN_SIZE = 10_000  # instructions of the compiled RE2 program
MAX_STEPS = 20_000  # for one evaluation; a step is about one operator
MAX_INPUT_BYTES = 1024  # of one value in a hit, as JSON
MAX_INPUTS_BYTES = 16 * 1024  # of all of a hit's inputs
MAX_PRECISION = 100  # decimal places that format gives
TIME_FUNCTION_STEPS = 10
FORMAT_STEPS = 10  # for each clause, and each item of a list or map that it writes
CHARS_PER_STEP = 32
