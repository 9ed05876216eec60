"""The limits of size and nesting at which a trace file is refused. docs/files.md states them."""

RECORD_SIZE = 256 << 20  # of what is held at once: a JSON record, a line, a CSV row or a protobuf request
OPEN_LISTS = 64  # the lists that may be open around a JSON record
COLUMNS = 200  # of a large JSON table that is stored by column, since each is an open file
PREFIXES = 32  # the records on one line that may each follow a logger's prefix
PARQUET_BYTES = 2 << 30  # of a file, and of one row group once it is decompressed
# Compressed data may grow by this factor, after a first allowance. gzip reaches 1,032 at most.
GROWTH, FREE_GROWTH_BYTES = 5000, 64 << 20
