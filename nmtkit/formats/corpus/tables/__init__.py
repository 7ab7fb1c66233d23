"""Reading tables: delimited text, spreadsheets and Parquet."""
