"""`per`: a table with one row for each hour, day, week or month."""
