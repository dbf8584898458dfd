"""From a sweep file to a validated, resolved sweep."""
