"""Running the lessons, to store what they show."""
