"""One file per defence. A defence supplies only the robust loss of a batch."""
