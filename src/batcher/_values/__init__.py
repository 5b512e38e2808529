"""What users pass: checks of arguments, conversion to arrays, nesting and seeds."""
