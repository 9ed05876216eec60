"""Compares two populations of trials that have no case in common.

`facts` reduces each trial to a few facts, once. `engine` counts them on each side, a part at a time, and
names what moved. `reports` renders the result.
"""
