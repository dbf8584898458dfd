"""Other tuners, on the candidates and the compute that a budget gets. They are not seedrace's dependencies.

Each sees a param as its rank from 0 to 1, as the budget's model does, and trains one seed of a config.
Each runs one trial at a time, so it knows more when it chooses than a sweep on 4 workers does.
"""
