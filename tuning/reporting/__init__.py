"""Tables, figures and report.html. All of it follows from the records of studies."""
