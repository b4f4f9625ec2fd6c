"""What every stage relies on: the plan of jobs, their outputs, and what they share."""
