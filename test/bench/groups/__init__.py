"""The groups of cases, one a module. case.py says what each must have."""
