"""What `scripts/results` runs: the parts that each make one measured table of the manual."""
