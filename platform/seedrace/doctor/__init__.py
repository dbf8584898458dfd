"""The checks of `seedrace doctor`. `nodes` and `sweep` send them to a cluster; the rest need no Ray."""
