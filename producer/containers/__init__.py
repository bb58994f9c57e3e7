"""What holds a dataset: folders, archives, workbooks, Parquet and spaCy's own files. A library opens each."""
