"""One check a folder: evidence and policy in, findings out. A check opens no file and knows no format."""
