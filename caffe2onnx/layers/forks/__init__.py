"""The layers of the rarer forks, in one module for each fork or family."""
