"""An operation that test_new_operation.py adds to a copy of the package."""
