# No network.
network: off
