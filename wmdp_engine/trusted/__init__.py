"""All that a bound rests on."""
