"""Stores and manages the runs of dal.py, and sums up their results.

command, planning, settings       from the flags to a run for each combination of their values
runner, workers, duration         share the runs among processes, and say how long they will take
data, folders, simulation         one run: its corpus, its folder, and its rounds under `protocols`
metrics                           what is measured in a round
names, tested, gains              which runs are compared, on which texts, and how
report, uncertainty               what the runs show
"""
