"""The providers' APIs: their routes, their counts of tokens and their errors. None does any I/O."""
