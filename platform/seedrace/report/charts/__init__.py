"""The geometry of the report's charts, which the templates draw.

Positions are percentages of a chart's width and height, so a chart stretches and its text does not.
"""
