"""Is the reward right? Its parts, its judge, and what cheats would earn."""
