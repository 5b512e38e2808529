"""What the command line changes in every suite. `None` leaves the choice to the suite."""

rounds = None  # set by --rounds
workload = None  # set by --workload
