"""The built-in metrics. Each module registers its own by giving a `Metric` subclass a `name`."""
