"""Language models: loading, the prefix tree and sampling."""
