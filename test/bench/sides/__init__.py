"""What is timed: our compiler and its peers, one a module."""
