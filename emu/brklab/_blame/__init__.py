"""Finding the line to blame for a finding, and quoting it."""
