"""Ways to get the numbers of `nn/scan.py` faster, behind the one interface in `base.py`."""
