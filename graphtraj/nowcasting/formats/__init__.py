"""One reader for each kind of radar file. Each lists a file's frames without reading them."""
