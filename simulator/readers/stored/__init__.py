"""The Parquet format of imported orders, and the import summary that is stored in its footer."""
