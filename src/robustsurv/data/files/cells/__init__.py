"""The cells under a header, before any of them is read as a number, a level or a date."""
