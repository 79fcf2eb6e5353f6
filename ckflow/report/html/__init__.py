"""The report: one HTML file. Figures and verdicts are made in Python, and web/ filters and draws them."""
