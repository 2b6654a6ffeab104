"""The search for races: heap states, the calls to make in each, and a quick look at each way."""
