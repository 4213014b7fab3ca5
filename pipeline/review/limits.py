"""The review's limits that no configuration changes. docs/review.md states each of them."""

MIB = 1024 * 1024

# Past this, the review is refused before any file is read.
CHANGED_FILES = 50_000

# Past one of these, the rest is listed as not reviewed.
DIFF_BYTES = 32 * MIB
SARIF_BYTES = 64 * MIB

# Past one of these, the report says how much it left out. The gate still counts the gravest.
BATCH_FINDINGS = 1_000
LIST_BYTES = 5 * MIB

TITLE_CHARS = 120
BODY_CHARS = 1_500
QUOTE_CHARS = 300
