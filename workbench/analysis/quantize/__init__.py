"""`wb.quantize`: an int8 model from a float one.

Its statistics are in `analysis/calibration.py` and `analysis/histogram.py`, where users' pickles look for them.
"""
