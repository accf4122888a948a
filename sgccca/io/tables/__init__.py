"""CSV and Parquet tables, as people save them."""

from sgccca.io.tables.reader import read_chunks, read_table
from sgccca.io.tables.table import Table
from sgccca.io.tables.writer import table_writer, write_table

__all__ = ["Table", "read_chunks", "read_table", "table_writer", "write_table"]
