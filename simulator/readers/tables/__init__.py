"""Format-independent table input and output: file formats, header detection and value parsing."""
