"""`make bench`: our speed beside each baseline, in one run. Needs Linux, h2load and two cores."""
