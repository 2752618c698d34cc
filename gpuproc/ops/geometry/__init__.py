"""What the steps that move pixels share."""
