"""Live experiments that compare two policies.

`plan.py` scores experimental designs in the simulator, and `analysis.py` estimates the treatment effect from
the log of a real switchback experiment.
"""
