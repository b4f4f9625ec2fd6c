"""Back ends that reach the network. All are off unless configured."""
