"""`--figures`: figures and a table that fit a paper's column as they are."""
