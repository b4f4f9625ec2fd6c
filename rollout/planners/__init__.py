"""Whatever picks the next action: a local model, a server, a script or the controller."""
