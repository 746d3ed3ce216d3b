"""The application for labelling a person's own texts: answers, sheets, reports, the terminal and the page."""
