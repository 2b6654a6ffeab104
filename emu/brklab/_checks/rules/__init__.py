"""The rules, by topic. Each looks at the heap and one call, and yields what is wrong."""
