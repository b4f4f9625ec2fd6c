"""What the planner reads and writes: its memory, its roles, and the formats of an action."""
