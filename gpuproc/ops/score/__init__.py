"""score: how far predicted disparities are from the truth."""
