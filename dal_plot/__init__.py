"""Turns run folders and benchmark results into figures and tables.

command                                       from the flags to one of the four programs
curves, tables, author                        1. learning curves and gains
selection, uncertainty, benchmarks            2 to 4
stored_runs, curves_csv, points               what is read
panels, means                                 how it is grouped and compared
captions, drawing, output                     how it is shown
"""
