"""Models over HTTP: parse, call, answer.

`app.create_app` builds the application and `running.serve` runs it. Both need the extra `serve`.
"""
