"""From frames, arrays and table files to the numbers that trees split on."""
