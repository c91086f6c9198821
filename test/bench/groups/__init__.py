"""The groups of cases, one a module. Each has a function `cases(options)`."""
