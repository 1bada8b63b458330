"""Pictures and self-contained HTML pages. They draw what the jobs computed, and compute nothing."""
