"""Limits on input and on the size of a verdict. docs/formats.md states them for users."""

MIB = 1 << 20

LINE_BYTES = 256 * MIB
DOCUMENT_BYTES = 1024 * MIB  # a JSON or CSV file, which is parsed whole
SETTINGS_BYTES = 4 * MIB  # a policy or a trainer's config.yaml
TENSOR_BYTES = 4096 * MIB
PARQUET_ROWS = 1_000_000
HEAD_BYTES = 64 << 10  # what is read of a file of unknown name, to tell what it is
LOG_HEAD_BYTES = 8 * MIB  # of a log, which can run long before its first step
NESTING = 100
GZIP_FREE_BYTES = 64 * MIB  # the ratio applies only beyond this
GZIP_RATIO = 400
BAD_RECORDS = 1000

SAMPLES_IN_FINDING = 100
FINDINGS_OF_A_RULE = 50
CITATIONS = 8
MESSAGE_CHARACTERS = 1000
QUOTES = 3
QUOTE_CHARACTERS = 280
EXCERPT_CHARACTERS = 2000  # of a prompt or a completion in the report
PLOTS, PLOTTED_VALUES = 3000, 300_000
SAMPLED_STEPS = 40
