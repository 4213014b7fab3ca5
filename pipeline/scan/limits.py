"""The scan's limits. docs/scan.md states each of them."""

MIB = 1024 * 1024

# Past one of these, the file is skipped and listed.
FILE_BYTES = 8 * MIB
NESTING = 200
PARSE_SECONDS = 60

# Past one of these, the scan is refused before any file is parsed.
REPOSITORIES = 500
FILES = 100_000
SOURCE_BYTES = 1024 * MIB

# Past this, an index is not kept, and the next scan or review works it out again.
INDEX_BYTES = 128 * MIB

# Past one of these, the report says how much it left out. Totals and gates still count everything.
LISTED_GROUPS = 5_000
LISTED_MEMBERS = 30_000
LISTED_SKIPS = 10_000
LISTED_UNREAD = 1_000
LISTED_DIFFERENCES = 8
EXCERPT_MEMBERS = 3
EXCERPT_LINES = 150
EXCERPT_BYTES = 4 * MIB
GROUP_BYTES = 7 * MIB
SKIP_BYTES = 2 * MIB
