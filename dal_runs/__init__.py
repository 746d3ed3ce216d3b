"""Stores and manages the runs of dal.py, and sums up their results.

One command goes through these, in this order:

    command           from dal.py's `main` to the flags
    settings          check them, and lay them over the preset
    planning          a run for each combination of their values
    runner            sees the runs through; `duration` says how long that will take
    data, folders     the corpus with its vectors, and each run's folder
    workers           share the runs among processes
    simulation        one run: its method and `protocols` go into dal.py's `measured`, and its rows are stored
    report            print the rounds and the summary

`uncertainty` measures the stored models afterwards, for plot.py.
"""
