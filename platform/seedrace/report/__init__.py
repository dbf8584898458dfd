"""Results for people: the terminal, the HTML report and spreadsheets."""
