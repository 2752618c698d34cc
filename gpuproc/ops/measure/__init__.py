"""What the steps that measure pixels share."""
